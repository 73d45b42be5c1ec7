name: BlockQuantize
doc: |
  Symmetric int8 quantisation in blocks along the last axis, so that `x` is close to `values * scale`.

  A block of zeros has the scale 0. A block with a NaN or an infinity has that as its scale, and the values 0.
types:
  T: [float32, float16, bfloat16]
inputs:
  x: T[..., B*block_size]
attributes:
  block_size: {type: int, default: 32, min: 1}
outputs:
  values: {type: "int8[..., B*block_size]", doc: From -127 to 127.}
  scale: {type: "T[..., B]", doc: "Each block's largest magnitude, over 127."}
compute: |
  scale = max(abs(x), block_size) / 127
  # Dividing by the stored scale keeps the error within half a step in float16 and bfloat16 too.
  values = cast(round(clip(x / cast(scale, T), -127, 127)), int8)
examples:
  - inputs: {x: [127, -10, 0.5, 254]}
    attributes: {block_size: 2}
    outputs: {values: [127, -10, 0, 127], scale: [1, 2]}
reference: oracles.py:block_quantize
