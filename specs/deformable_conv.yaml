name: DeformableConv
doc: |
  A convolution whose taps each move by a learned offset, and read the map bilinearly with zero padding. The layouts
  are those of ONNX's `DeformConv`, with one group of weights.
types:
  T: [float32, float64]
inputs:
  x: T[N, G*C, H, W]
  weight: T[O, G*C, KH, KW]
  offsets: {type: "T[N, G*KH*KW*2, OH, OW]", doc: "`(y, x)` in pixels, for each tap of each group of channels."}
  bias: {type: "T[O]", default: 0}
  mask: {type: "T[N, G*KH*KW, OH, OW]", default: 1, doc: Multiplies each sample.}
attributes:
  stride: {type: int, min: 1, default: 1}
  pad: {type: int, min: 0, default: 0}
  dilation: {type: int, min: 1, default: 1}
  offset_groups: {type: int, min: 1, default: 1}
dims:
  G: offset_groups
  OH: (H + 2 * pad - dilation * (KH - 1) - 1) // stride + 1
  OW: (W + 2 * pad - dilation * (KW - 1) - 1) // stride + 1
  Down: 2
  Across: 2
outputs:
  y: T[N, O, OH, OW]
compute: |
  def corners(position, Side):
      pixel = floor(position) + index(Side)
      return cast(pixel, int32), 1 - abs(position - pixel)

  row_offset, column_offset = unstack(offsets, 2)
  row, row_share = corners(index(OH) * stride + index(KH) * dilation - pad + row_offset, Down)
  column, column_share = corners(index(OW) * stride + index(KW) * dilation - pad + column_offset, Across)
  sample = sum(take(x, H=row, W=column, fill=0) * (row_share * column_share * mask), Down, Across)
  y = sum(sample * weight, G, C, KH, KW) + bias
examples:
  - inputs: {x: [[[[1, 2], [3, 4]]]], weight: [[[[10]]]], offsets: [[[[0, 0], [0, 0.5]], [[0.5, 0], [0, 0]]]]}
    outputs: {y: [[[[15, 20], [30, 20]]]]}
reference: oracles.py:deformable_conv
