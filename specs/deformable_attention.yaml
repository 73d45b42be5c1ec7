name: DeformableAttention
doc: |
  Multi-scale deformable attention. Each query and head samples `P` points on each of `L` feature maps, bilinearly,
  and adds them up by weight. Sampling is that of `grid_sample` with zero padding and `align_corners=False`.
types:
  T: [float32, float64]
inputs:
  value: {type: "T[B, S, M, D]", doc: "The pixels of every level, row by row, for `M` heads of size `D`."}
  shapes: {type: "int64[L, 2]", doc: The height and width of each level.}
  starts: {type: "int64[L]", doc: "Where each level starts along `S`. A pixel that falls outside `S` reads as 0."}
  locations: {type: "T[B, Q, M, L, P, 2]", range: [0, 1], doc: "`(x, y)`, from 0 to 1 across the level."}
  weights: T[B, Q, M, L, P]
dims:
  Down: 2
  Across: 2
outputs:
  y: T[B, Q, M*D]
compute: |
  height, width = unstack(shapes, 2)
  u, v = unstack(locations, 2)
  column = u * width - 0.5
  row = v * height - 0.5
  corner_column = floor(column) + index(Across)
  corner_row = floor(row) + index(Down)
  column_share = where(index(Across) == 0, 1 - (column - floor(column)), column - floor(column))
  row_share = where(index(Down) == 0, 1 - (row - floor(row)), row - floor(row))
  inside = (corner_column >= 0) & (corner_column < width) & (corner_row >= 0) & (corner_row < height)
  pixel = where(inside, starts + cast(corner_row, int32) * width + cast(corner_column, int32), -1)
  y = sum(take(value, S=pixel, fill=0) * (weights * row_share * column_share), L, P, Down, Across)
examples:
  - inputs:
      value: [[[[1]], [[2]], [[3]], [[4]]]]
      shapes: [[2, 2]]
      starts: [0]
      locations: [[[[[[0.5, 0.5], [0.25, 0.25]]]]]]
      weights: [[[[[1, 10]]]]]
    outputs: {y: [[[12.5]]]}
reference: oracles.py:deformable_attention
