name: GroupNormSilu
doc: Group normalisation followed by SiLU, as in the blocks of diffusion models.
types:
  T: [float32, float64, float16]
inputs:
  x: T[N, groups*C, ...]
  weight: T[groups*C]
  bias: {type: "T[groups*C]", default: 0}
attributes:
  groups: {type: int, min: 1, doc: How many groups the channels form.}
  epsilon: {type: float, default: 1e-5, min: 0}
outputs:
  y: T[N, groups*C, ...]
compute: |
  centred = x - mean(x, C, ...)
  gain = weight * rsqrt(mean(centred * centred, C, ...) + epsilon)
  h = centred * gain + bias
  y = h * sigmoid(h)
examples:
  - inputs: {x: [[[1, 3], [8, 4]]], weight: [1, 2]}
    attributes: {groups: 2, epsilon: 0}
    outputs: {y: [[[-0.268941, 0.731059], [1.761594, -0.238406]]]}
reference: oracles.py:group_norm_silu
