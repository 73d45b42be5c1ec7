name: AddLayerNorm
doc: Adds a residual to `x`, and layer-normalises the sum over its last axis.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: T[..., D]
  residual: T[..., D]
  weight: T[D]
  bias: {type: "T[D]", default: 0}
attributes:
  epsilon: {type: float, default: 1e-5, min: 0}
outputs:
  y: T[..., D]
  total:
    type: T[..., D]
    optional: true
    doc: "`x + residual`, the residual of the next block."
compute: |
  total = x + residual
  centred = total - mean(total, D)
  y = centred * rsqrt(mean(centred * centred, D) + epsilon) * weight + bias
examples:
  - inputs: {x: [[1, 2]], residual: [[0, 3]], weight: [1, 2]}
    attributes: {epsilon: 0}
    outputs: {y: [[-1, 2]], total: [[1, 5]]}
reference: oracles.py:add_layer_norm
