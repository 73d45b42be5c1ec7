name: SearchSorted
doc: |
  Where each of `values` would go in its row of `sorted_rows` to keep that row in order. NaN sorts last.

  If a row is not in ascending order, each result is some position from 0 to `N`.
types:
  T: [float32, float64, int32, int64]
inputs:
  sorted_rows: {type: "T[*Rows, N]", doc: One row or a batch of them.}
  values: {type: "T[*Rows, *Each]", doc: "Any shape for one row; for a batch, it starts with the batch's axes."}
attributes:
  right: {type: bool, default: false, doc: "Go after equal elements, not before them."}
  side: {type: string, default: left, choices: [left, right], doc: "`right` is another way to say `right: true`."}
outputs:
  positions: int64[*Rows, *Each]
include: [search_sorted.h]
cpp: |
  const bool after = right || side == "right";
  parallel_for(values.size(), 4096, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t row = begin / Each, count = std::min(end, (row + 1) * Each) - begin;
      const auto search = after ? search_row<true, T> : search_row<false, T>;
      search(sorted_rows.data() + row * N, N, values.data() + begin, count, positions.data() + begin);
      begin += count;
    }
  });
cuda: |
  const bool after = right || side == "right";
  gpu.for_each(values.size(), [=] __device__(int64_t i) {
    const T* const row = sorted_rows.data() + i / Each * N;
    if (after) {
      search_together<true, 1>(row, N, &values[i], &positions[i]);
    } else {
      search_together<false, 1>(row, N, &values[i], &positions[i]);
    }
  });
torch: {replaces: "aten::searchsorted.Tensor"}
examples:
  - inputs: {sorted_rows: [1, 3, 3, 7], values: [0, 3, 9]}
    outputs: {positions: [0, 1, 4]}
  - inputs: {sorted_rows: [[1, 3], [2, 4]], values: [[3], [3]]}
    attributes: {right: true}
    outputs: {positions: [[2], [1]]}
reference: oracles.py:search_sorted
