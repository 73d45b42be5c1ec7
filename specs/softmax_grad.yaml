name: SoftmaxGrad
domain: com.microsoft
doc: |
  The gradient of a softmax taken over all the axes from `axis` on. ONNX Runtime's training graphs contain this op,
  but its ordinary builds have no kernel for it.
types:
  T: [float32, float64, float16]
inputs:
  dY: {type: "T[*A, *B@axis]", doc: The gradient of the softmax's result.}
  Y: {type: "T[*A, *B]", doc: The softmax's result.}
attributes:
  axis: {type: int, default: 1}
outputs:
  dX: T[*A, *B]
compute: |
  dX = Y * (dY - sum(Y * dY, B))
examples:
  - inputs: {dY: [[1, 0]], Y: [[0.25, 0.75]]}
    outputs: {dX: [[0.1875, -0.1875]]}
reference: oracles.py:softmax_grad
