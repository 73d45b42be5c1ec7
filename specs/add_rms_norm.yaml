name: AddRmsNorm
doc: Adds a residual to `x`, scales each row of the sum to a root mean square of one, and applies a learned gain.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: T[..., D]
  residual: T[..., D]
  weight: T[D]
attributes:
  epsilon: {type: float, default: 1e-6, min: 0}
outputs:
  y: T[..., D]
  total:
    type: T[..., D]
    doc: "`x + residual`, the residual of the next block."
compute: |
  total = x + residual
  y = total * rsqrt(mean(total * total, D) + epsilon) * weight
examples:
  - inputs: {x: [[1, 2]], residual: [[0, 5]], weight: [1, 2]}
    outputs: {y: [[0.2, 2.8]], total: [[1, 7]]}
reference: oracles.py:add_rms_norm
