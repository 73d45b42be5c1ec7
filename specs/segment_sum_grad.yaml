name: SegmentSumGrad
doc: The gradient of `SegmentSum`. Each row of the data gets that of its segment.
types:
  T: [float32, float64]
  I: [int64, int32]
inputs:
  grad_sums: T[Segments, *Row]
  ids: {type: "I[N]", range: [0, Segments - 1]}
outputs:
  grad_data: T[N, *Row]
compute: |
  grad_data = take(grad_sums, Segments=ids)
examples:
  - inputs: {grad_sums: [[1, 2], [10, 20], [100, 200]], ids: [2, 0, 2]}
    outputs: {grad_data: [[100, 200], [1, 2], [100, 200]]}
reference: oracles.py:segment_sum_grad
