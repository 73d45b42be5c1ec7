name: BoxIou
doc: |
  The intersection over union of every box of `a` with every box of `b`. A box is `[x1, y1, x2, y2]`.
  Two boxes whose union has no area give 0.
types:
  T: [float32, float64]
inputs:
  a: T[N, 4]
  b: T[M, 4]
outputs:
  iou: T[N, M]
compute: |
  a_left, a_top, a_right, a_bottom = unstack(a, 4)
  b_left, b_top, b_right, b_bottom = unstack(b, 4)
  width = maximum(minimum(a_right, b_right) - maximum(a_left, b_left), 0)
  height = maximum(minimum(a_bottom, b_bottom) - maximum(a_top, b_top), 0)
  overlap = width * height
  covered = (a_right - a_left) * (a_bottom - a_top) + (b_right - b_left) * (b_bottom - b_top) - overlap
  iou = where(covered == 0, 0, overlap / covered)
examples:
  - inputs: {a: [[0, 0, 2, 2]], b: [[1, 0, 3, 2], [0, 0, 2, 2], [5, 5, 6, 6]]}
    outputs: {iou: [[0.333333, 1, 0]]}
reference: oracles.py:box_iou
