name: Tables
doc: Reads what the constructors of its header's globals have left.
inputs: {at: "int64[]"}
outputs: {y: "int64[6]"}
include: [tables.h]
cpp: |
  const int64_t values[] = {kSet, kSquares[at()], kEarly.last, kLate, Cubes<int64_t>::table[at()], bit_length(at())};
  std::copy_n(values, 6, y.data());
---
name: Shared
doc: Its header adds to `std`, so its functions and globals are one for all instruction sets.
inputs: {at: "int64[]"}
outputs: {y: "int64[2]"}
include: [inline.h]
cpp: |
  y(0) = kMultiples[at()];
  y(1) = multiples(at(), 7).back();
---
name: StrictBody
inputs: {x: "float64[N]"}
outputs: {y: "float64[N]"}
cpp: |
  for (int64_t i = 0; i < N; ++i) y(i) = std::isnan(x(i)) ? -1 : x(i) < 1 ? x(i) / 10 : (x(i) + 1e16) - 1e16 + 0.1;
---
name: StrictMath
inputs: {x: "float64[N]"}
outputs: {y: "float64[N]"}
compute: |
  y = where(x != x, -1, where(x < 1, x / 10, (x + 1e16) - 1e16 + 0.1))
