name: RmsNorm
doc: Scales each row to a root mean square of one, then applies a learned gain.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: T[..., D]
  weight: T[D]
  bias:
    type: T[D]
    default: 0
    doc: Added last.
attributes:
  epsilon: {type: float, default: 1e-6, min: 0}
outputs:
  y: T[..., D]
compute: |
  y = x * rsqrt(mean(x * x, D) + epsilon) * weight + bias
examples:
  - inputs: {x: [[3, 4]], weight: [1, 2]}
    attributes: {epsilon: 0}
    outputs: {y: [[0.848528, 2.262742]]}
reference: oracles.py:rms_norm
