name: RoiAlignRotated
doc: |
  Pools each rotated box into `height` by `width` bins, each the mean of `samples` by `samples` bilinear samples.
  A pixel's centre is at 0.5. A sample up to half a pixel outside the map reads its edge, and one further out is 0.
types:
  T: [float32, float64]
inputs:
  x: T[N, C, H, W]
  boxes:
    type: T[R, 5]
    range: [0, 4]
    doc: "`(x, y, width, height, angle)`: the centre, the size, and the radians from the x axis towards the y axis."
  images: {type: "int64[R]", default: 0, range: [0, N - 1], doc: "Where each box is along `N`."}
attributes:
  height: {type: int, min: 1, default: 7}
  width: {type: int, min: 1, default: 7}
  samples: {type: int, min: 1, default: 2}
  spatial_scale: {type: float, default: 1, doc: "From the units of `boxes` to pixels of `x`."}
dims: {PH: height, PW: width, SH: samples, SW: samples, Down: 2, Across: 2}
require: [H > 0 and W > 0]
outputs:
  y: T[R, C, PH, PW]
compute: |
  def corners(position, Size, Side):
      inside = where(position > 0, minimum(position, Size - 1), 0)
      pixel = floor(inside) + index(Side)
      share = where((position < -1) | (position > Size), 0, 1 - abs(clip(position, 0, Size - 1) - pixel))
      return minimum(cast(pixel, int32), Size - 1), share

  centre_x, centre_y, box_width, box_height, angle = unstack(boxes, 5)
  u = ((index(PW) + (index(SW) + 0.5) / SW) / PW - 0.5) * box_width
  v = ((index(PH) + (index(SH) + 0.5) / SH) / PH - 0.5) * box_height
  column, column_share = corners((centre_x + u * cos(angle) - v * sin(angle)) * spatial_scale - 0.5, W, Across)
  row, row_share = corners((centre_y + u * sin(angle) + v * cos(angle)) * spatial_scale - 0.5, H, Down)
  y = sum(take(x, N=images, H=row, W=column) * (row_share * column_share), SH, SW, Down, Across) / (SH * SW)
examples:
  - inputs: {x: [[[[1, 2], [3, 4]]]], boxes: [[1, 1, 2, 2, 1.5707964]]}
    attributes: {height: 2, width: 2, samples: 1}
    outputs: {y: [[[[2, 4], [1, 3]]]]}
reference: oracles.py:roi_align_rotated
