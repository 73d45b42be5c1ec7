name: LayerNorm2d
doc: Layer normalisation over the channels of each pixel, for images stored channels first.
types:
  T: [float32, float64, float16]
inputs:
  x: T[N, C, H, W]
  weight: T[C]
  bias: {type: "T[C]", default: 0}
attributes:
  epsilon: {type: float, default: 1e-6, min: 0}
outputs:
  y: T[N, C, H, W]
compute: |
  centred = x - mean(x, C)
  y = centred * rsqrt(mean(centred * centred, C) + epsilon) * weight + bias
examples:
  - inputs: {x: [[[[1, 4]], [[3, 0]]]], weight: [1, 2], bias: [0, 1]}
    attributes: {epsilon: 0}
    outputs: {y: [[[[-1, 1]], [[3, -1]]]]}
reference: oracles.py:layer_norm2d
