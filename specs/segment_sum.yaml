name: SegmentSum
doc: |
  Adds up the rows of `data` that share an id. Ids may come in any order. The result has one row more than the highest
  id, and a row that no id names is 0. A negative id is an error, and so is a result too large to allocate.
types:
  T: [float32, float64]
  I: [int64, int32]
inputs:
  data: T[N, *Row]
  ids:
    type: I[N]
    range: [0, N]
dims: {Segments: dynamic}
outputs:
  sums: T[Segments, *Row]
cpp: |
  I lowest = 0, highest = -1, descents = 0;
  for (int64_t i = 0; i < N; ++i) lowest = std::min(lowest, ids(i)), highest = std::max(highest, ids(i));
  for (int64_t i = 1; i < N; ++i) descents |= ids(i) < ids(i - 1);
  for (int64_t i = 0; (lowest < 0 || int64_t{highest} == INT64_MAX) && i < N; ++i) {
    const int64_t id = ids(i);
    OPGEN_CHECK(id >= 0 && id < INT64_MAX, "id ", id, ", at position ", i, ", is not a row number");
  }
  const int64_t segments = int64_t{highest} + 1;
  std::vector<int64_t> shape = data.shape();
  shape[0] = segments;
  sums.allocate(shape);
  if (sums.size() == 0) return;

  // Each task owns a block of segments, so that threads never share a sum and the order of adding is fixed.
  int shift = 0;
  while (segments >> shift > (N + segments) * Row / 65536 || segments >> shift >= 64) ++shift;
  const int64_t blocks = ((segments - 1) >> shift) + 1;
  std::vector<int64_t> starts(blocks + 2), order(descents ? N : 0);
  if (descents) {
    for (const int64_t id : ids) ++starts[(id >> shift) + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t i = 0; i < N; ++i) order[starts[(int64_t{ids(i)} >> shift) + 1]++] = i;
  } else {
    for (int64_t block = 1; block <= blocks; ++block) {
      const auto is_earlier = [&](int64_t id) { return id >> shift < block; };
      starts[block] = std::partition_point(ids.begin(), ids.end(), is_earlier) - ids.begin();
    }
  }

  parallel_for(blocks, [&](int64_t begin, int64_t end) {
    std::fill(sums.data() + (begin << shift) * Row, sums.data() + std::min(end << shift, segments) * Row, T{0});
    for (int64_t k = starts[begin]; k < starts[end];) {
      const int64_t i = descents ? order[k] : k;
      T* __restrict const sum = sums.data() + ids(i) * Row;
      const T* __restrict const row = data.data() + i * Row;
      // Four rows of one segment at a time save three trips of the sum through memory.
      if (!descents && k + 4 <= starts[end] && ids(i + 3) == ids(i)) {
        for (int64_t j = 0; j < Row; ++j) sum[j] = sum[j] + row[j] + row[Row + j] + row[2 * Row + j] + row[3 * Row + j];
        k += 4;
      } else {
        for (int64_t j = 0; j < Row; ++j) sum[j] += row[j];
        k += 1;
      }
    }
  });
torch: {backward: SegmentSumGrad}
examples:
  - inputs: {data: [[1, 2], [10, 20], [100, 200]], ids: [2, 0, 2]}
    outputs: {sums: [[10, 20], [0, 0], [101, 202]]}
reference: oracles.py:segment_sum
---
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
