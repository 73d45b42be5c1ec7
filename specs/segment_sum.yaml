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
  int64_t segments = 0;
  for (int64_t i = 0; i < N; ++i) {
    const int64_t id = ids(i);
    OPGEN_CHECK(id >= 0 && id < INT64_MAX, "id ", id, ", at position ", i, ", is not a row number");
    segments = std::max(segments, id + 1);
  }
  std::vector<int64_t> shape = data.shape();
  shape[0] = segments;
  sums.allocate(shape);
  if (sums.size() == 0) return;

  // Each task owns a block of segments, so that threads never share a sum and the order of adding is fixed.
  int shift = 0;
  while (segments >> shift > (N + segments) * Row / 65536 || segments >> shift >= 64) ++shift;
  const int64_t blocks = ((segments - 1) >> shift) + 1;
  std::vector<int64_t> starts(blocks + 2), rows(N);
  for (const int64_t id : ids) ++starts[(id >> shift) + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int64_t i = 0; i < N; ++i) rows[starts[(int64_t{ids(i)} >> shift) + 1]++] = i;

  parallel_for(blocks, [&](int64_t begin, int64_t end) {
    std::fill(sums.data() + (begin << shift) * Row, sums.data() + std::min(end << shift, segments) * Row, T{0});
    for (int64_t k = starts[begin]; k < starts[end]; ++k) {
      T* __restrict const sum = sums.data() + ids(rows[k]) * Row;
      const T* __restrict const row = data.data() + rows[k] * Row;
      for (int64_t j = 0; j < Row; ++j) sum[j] += row[j];
    }
  });
examples:
  - inputs: {data: [[1, 2], [10, 20], [100, 200]], ids: [2, 0, 2]}
    outputs: {sums: [[10, 20], [0, 0], [101, 202]]}
reference: oracles.py:segment_sum
