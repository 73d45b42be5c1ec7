name: SegmentSum
doc: |
  Adds up the rows of `data` that share an id. Ids may come in any order. The result has one row more than the highest
  id, and a row that no id names is 0. A negative id is an error.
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
    OPGEN_CHECK(ids(i) >= 0 && int64_t{ids(i)} + 1 > 0, "id ", ids(i), ", at position ", i, ", is not a row number");
    segments = std::max(segments, int64_t{ids(i)} + 1);
  }
  std::vector<int64_t> shape = data.shape();
  shape[0] = segments;
  sums.allocate(shape);
  if (sums.size() == 0) return;

  // A counting sort gathers each segment's rows, so that threads never share a sum and the order of adding is fixed.
  std::vector<int64_t> starts(segments + 2), rows(N);
  for (int64_t i = 0; i < N; ++i) ++starts[int64_t{ids(i)} + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int64_t i = 0; i < N; ++i) rows[starts[int64_t{ids(i)} + 1]++] = i;

  const int64_t segments_per_task = 1 + 65536 / (Row * (1 + N / segments));
  parallel_for(segments, segments_per_task, [&](int64_t begin, int64_t end) {
    for (int64_t segment = begin; segment < end; ++segment) {
      T* __restrict const sum = sums.data() + segment * Row;
      std::fill_n(sum, Row, T{0});
      for (int64_t k = starts[segment]; k < starts[segment + 1]; ++k) {
        const T* __restrict const row = data.data() + rows[k] * Row;
        for (int64_t j = 0; j < Row; ++j) sum[j] += row[j];
      }
    }
  });
examples:
  - inputs: {data: [[1, 2], [10, 20], [100, 200]], ids: [2, 0, 2]}
    outputs: {sums: [[10, 20], [0, 0], [101, 202]]}
reference: oracles.py:segment_sum
