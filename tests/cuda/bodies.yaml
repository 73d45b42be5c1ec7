name: RowSums
doc: A kernel of its own, with shared memory and a launch as people write it.
inputs:
  x: float32[N, D]
  start: {type: "float32[N]", default: 1}
outputs: {y: "float32[N]"}
include: [row_sums.cuh]
cpp: |
  for (int64_t n = 0; n < N; ++n) y(n) = std::accumulate(x.data() + n * D, x.data() + (n + 1) * D, double{start(n)});
cuda: |
  if (N > 0) row_sums<float><<<N, 64, 2 * sizeof(double), gpu.stream()>>>(x.data(), start.data(), y.data(), D);
reference: oracles.py:row_sums
---
name: LookUp
doc: State, attributes of every shape, a dynamic size, scratch memory and a fault.
inputs:
  ids: {type: "int64[N]", range: [0, 2]}
attributes:
  table: {type: tensor, dtype: float32, default: [1, 2, 4]}
  steps: {type: ints, default: [10, 20], length: 2}
dims: {M: dynamic}
outputs: {y: "float32[M]"}
prepare: return 0.5f * table.size();
cpp: |
  y.allocate({2 * N});
  for (int64_t i = 0; i < 2 * N; ++i) {
    OPGEN_CHECK(ids(i / 2) >= 0 && ids(i / 2) < table.size(), "an id is outside the table");
    y(i) = table[ids(i / 2)] + steps[i % 2] + state;
  }
cuda: |
  y.allocate({2 * N});
  float* const found = gpu.scratch<float>(N);
  const int64_t* const own_steps = gpu.copy_of(steps);
  const auto faults = gpu.faults();
  const float extra = state;
  gpu.for_each(N, [=] __device__(int64_t i) {
    found[i] = faults.is_inside(ids(i), table.size(), "table") ? table[ids(i)] : 0;
  });
  gpu.for_each(2 * N, [=] __device__(int64_t i) { y(i) = found[i / 2] + own_steps[i % 2] + extra; });
examples:
  - inputs: {ids: [2, 0]}
    outputs: {y: [15.5, 25.5, 12.5, 22.5]}
---
name: OnHost
inputs: {x: "float32[N]"}
outputs: {y: "float32[N]"}
cpp: for (int64_t n = 0; n < N; ++n) y(n) = -x(n);
