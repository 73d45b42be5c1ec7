name: BilinearResize
inputs:
  x: float32[N, C, H, W]
attributes:
  OH: int
  OW: int
outputs:
  y: float32[N, C, OH, OW]
compute: |
  row = maximum((index(OH) + 0.5) * (H / OH) - 0.5, 0)
  column = maximum((index(OW) + 0.5) * (W / OW) - 0.5, 0)
  top, left = cast(row, int64), cast(column, int64)
  bottom, right = minimum(top + 1, H - 1), minimum(left + 1, W - 1)
  down, across = row - top, column - left
  upper = take(x, H=top, W=left) * (1 - across) + take(x, H=top, W=right) * across
  lower = take(x, H=bottom, W=left) * (1 - across) + take(x, H=bottom, W=right) * across
  y = upper * (1 - down) + lower * down
---
name: RotatedRoiAlign
inputs:
  x: float32[C, H, W]
  boxes: float32[R, 5]
attributes:
  bins: int
  samples: int
dims: {PH: bins, PW: bins, SH: samples, SW: samples, Down: 2, Across: 2}
outputs:
  y: float32[R, C, PH, PW]
compute: |
  middle_column, middle_row, width, height, angle = unstack(boxes, 5)
  u = ((index(PW) + (index(SW) + 0.5) / SW) / PW - 0.5) * width
  v = ((index(PH) + (index(SH) + 0.5) / SH) / PH - 0.5) * height
  column = middle_column + u * cos(angle) - v * sin(angle)
  row = middle_row + u * sin(angle) + v * cos(angle)
  corner_column, corner_row = floor(column) + index(Across), floor(row) + index(Down)
  share = (1 - abs(column - corner_column)) * (1 - abs(row - corner_row))
  corner = take(x, H=cast(corner_row, int32), W=cast(corner_column, int32), fill=0)
  y = sum(corner * share, SH, SW, Down, Across) / (SH * SW)
---
name: PlainDeformableConv
inputs:
  x: float32[N, C, H, W]
  w: float32[O, C, KH, KW]
  offsets: float32[N, KH*KW*2, H, W]
dims: {Down: 2, Across: 2}
outputs:
  y: float32[N, O, H, W]
compute: |
  row_offset, column_offset = unstack(offsets, 2)
  row = index(H) + index(KH) - KH // 2 + row_offset
  column = index(W) + index(KW) - KW // 2 + column_offset
  corner_column, corner_row = floor(column) + index(Across), floor(row) + index(Down)
  share = (1 - abs(column - corner_column)) * (1 - abs(row - corner_row))
  corner = take(x, H=cast(corner_row, int32), W=cast(corner_column, int32), fill=0)
  y = sum(sum(corner * share, Down, Across) * w, C, KH, KW)
---
name: PixelShuffle
inputs:
  x: float32[N, C*R*S, H, W]
attributes:
  factor: {type: int, min: 1}
dims: {R: factor, S: factor}
outputs:
  y: float32[N, C, H*R, W*S]
compute: |
  y = x
---
name: WindowPartition
inputs:
  x: float32[N, H*R, W*S, C]
attributes:
  window: {type: int, min: 1}
dims: {R: window, S: window}
outputs:
  y: float32[N*H*W, R*S, C]
compute: |
  y = x
