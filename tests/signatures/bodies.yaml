name: SplitRows
attributes:
  pieces: {type: int, default: 2}
dims:
  K: dynamic
inputs:
  x: float32[N, D]
outputs:
  lengths: int64[pieces]
  parts: {type: "float32[K, D]", variadic: true, count: pieces}
cpp: |
  for (int64_t k = 0; k < parts.size(); ++k) {
    const int64_t first = N * k / pieces;
    lengths[k] = N * (k + 1) / pieces - first;
    parts[k].allocate({lengths[k], D});
    std::copy_n(x.data() + first * D, lengths[k] * D, parts[k].data());
  }
reference: oracles.py:split_rows
torch: {backward: JoinRows}
examples:
  - inputs: {x: [[1], [2], [3]]}
    outputs: {parts: [[[1]], [[2], [3]]]}
---
name: JoinRows
dims:
  K: dynamic
inputs:
  x: float32[N, D]
  grad_parts: {type: "float32[K, D]", variadic: true}
outputs:
  grad_x: float32[N, D]
cpp: |
  int64_t done = 0;
  for (const auto& part : grad_parts) {
    const int64_t length = std::min(part.size(), grad_x.size() - done);
    std::copy_n(part.data(), length, grad_x.data() + done);
    done += length;
  }
  std::fill(grad_x.begin() + done, grad_x.end(), 0.0f);
---
name: AddAll
attributes:
  count: {type: int, default: 2}
inputs:
  xs: {type: "float32[N]", variadic: true}
outputs:
  y: float32[N]
cpp: |
  std::fill(y.begin(), y.end(), 0.0f);
  for (const auto& x : xs) std::transform(x.begin(), x.end(), y.begin(), y.begin(), std::plus<>());
torch: {backward: AddAllGrad}
---
name: AddAllGrad
attributes:
  count: {type: int, default: 2}
inputs:
  grad_y: float32[N]
outputs:
  grad_xs: {type: "float32[N]", variadic: true, count: count}
cpp: |
  for (auto& each : grad_xs) std::copy(grad_y.begin(), grad_y.end(), each.begin());
---
name: Unstack
inputs:
  x: float32[N, D]
outputs:
  rows: {type: "float32[D]", variadic: true, count: N}
cpp: |
  for (int64_t n = 0; n < N; ++n) std::copy_n(x.data() + n * D, D, rows[n].data());
torch: {replaces: aten::unbind.int}
---
name: Deal
doc: Deals the elements out to as many outputs as the node lists.
types:
  T: [int4, float8e5m2, string]
dims:
  K: dynamic
inputs:
  x: T[N]
outputs:
  hands: {type: "T[K]", variadic: true}
cpp: |
  int64_t first = 0;
  for (auto& hand : hands) {
    hand.allocate({(N - first + hands.size() - 1) / hands.size()});
    for (int64_t k = 0; k < hand.size(); ++k) hand[k] = x[first + k * hands.size()];
    ++first;
  }
reference: oracles.py:deal
---
name: DropWords
attributes:
  words: {type: strings, default: [the, a]}
dims:
  K: dynamic
inputs:
  text: string[N]
outputs:
  kept: string[K]
cpp: |
  std::vector<std::string_view> found;
  for (const auto word : text) {
    if (std::find(words.begin(), words.end(), word) == words.end()) found.push_back(word);
  }
  kept.allocate({found.size()});
  std::copy(found.begin(), found.end(), kept.begin());
examples:
  - inputs: {text: [a, naïve, cat, ""]}
    attributes: {words: [naïve, ""]}
    outputs: {kept: [a, cat]}
---
name: LookUp
doc: The length of each word, from a table that is built once. It also tells how many tables were made, and are alive.
attributes:
  words: {type: strings, default: [one, three]}
  missing: {type: int, default: -1}
inputs:
  ids: {type: "int64[N]", range: [-1, 3]}
outputs:
  lengths: int64[N]
  tables: int64[2]
include: [table.h]
sources: [table.cc]
prepare: |
  OPGEN_CHECK(!words.empty(), "there are no words");
  return Table(words.begin(), words.end());
cpp: |
  for (int64_t n = 0; n < N; ++n) lengths[n] = state.length(ids[n], missing);
  tables[0] = tables_made();
  tables[1] = tables_alive();
---
name: Checksum
inputs:
  bytes: uint8[N]
outputs:
  sums: int64[2]
include: [checksum.h]
cpp: |
  sums[0] = checksum(bytes.data(), N);
  sums[1] = adler32(1, N ? bytes.data() : nullptr, static_cast<unsigned>(N));
reference: oracles.py:checksum
---
name: Spectrum
inputs:
  x: float32[B, N]
dims:
  F: N // 2 + 1
attributes:
  dim: {type: ints, default: [1], choices: [1, -1], length: 1}
outputs:
  y: float32[B, F, 2]
cpp: |
  for (int64_t b = 0; b < B; ++b) {
    for (int64_t f = 0; f < F; ++f) {
      double real = 0, imaginary = 0;
      for (int64_t n = 0; n < N; ++n) {
        const double angle = -2 * std::acos(-1.0) * static_cast<double>(f * n % N) / static_cast<double>(N);
        real += x(b, n) * std::cos(angle), imaginary += x(b, n) * std::sin(angle);
      }
      y(b, f, 0) = static_cast<float>(real), y(b, f, 1) = static_cast<float>(imaginary);
    }
  }
torch: {replaces: aten::fft_rfftn}
---
name: ScalarFloat8
types:
  T: [float8e4m3fn, float8e5m2]
inputs:
  x: float32[N]
  narrow: T[M]
outputs:
  rounded: T[N]
  wide: float32[M]
cpp: |
  std::copy(x.begin(), x.end(), rounded.begin());
  std::copy(narrow.begin(), narrow.end(), wide.begin());
