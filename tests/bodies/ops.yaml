name: Scope
doc: Reports what a body sees.
inputs:
  x: float32[*A, D@axis, *B]
  pairs: float32[groups*C, 2]
attributes:
  axis: {type: int, default: -1}
  groups: int
  scale: {type: float, default: 0.25}
  flag: {type: bool, default: true}
  label: {type: string, default: "a\0b"}
  pads: {type: ints, default: [1, 2], length: 2, min: 0}
  steps: {type: ints, default: []}
  gains: {type: floats, default: [0.5]}
  table: {type: tensor, dtype: int16, default: [[1, 2], [3, 4]]}
dims:
  Padded: D + pads[0] - pads[1]
  PerGroup: 12 // groups
  Count: dynamic
require:
  - C <= 100
outputs:
  seen: float64[Count]
  padded: float32[*A, Padded, *B]
cpp: |
  static_assert(std::is_same_v<decltype(D), const int64_t> && std::is_same_v<decltype(groups), const int64_t>);
  static_assert(std::is_same_v<decltype(scale), const float> && std::is_same_v<decltype(flag), const bool>);
  static_assert(std::is_same_v<decltype(label), const std::string_view>);
  static_assert(std::is_same_v<decltype(x.data()), const float*> && std::is_same_v<decltype(x(0)), const float&>);
  std::vector<double> all;
  const auto add = [&](const auto& items) { all.insert(all.end(), items.begin(), items.end()); };
  add(std::vector<int64_t>{A, D, B, C, Padded, PerGroup, axis, groups, flag, x.size(), pads[1], steps.size()});
  all.push_back(scale);
  all.push_back(pairs.size() ? pairs(groups * C - 1, 0) : 0);
  all.push_back(table(1, 0));
  add(x.shape()), add(label), add(pads), add(steps), add(gains), add(table.shape()), add(table);
  seen.allocate({all.size()});
  std::copy(all.begin(), all.end(), seen.data());
  std::fill(padded.begin(), padded.end(), scale);
---
name: Numbers
types:
  T: [float16, bfloat16, float32]
inputs:
  x: T[N]
  y: {type: "T[N]", default: 1.5}
outputs:
  results: T[6, N]
  limits: T[4]
cpp: |
  T total = 0;
  for (int64_t i = 0; i < N; ++i) {
    results(0, i) = x(i) * y(i) - 1;
    results(1, i) = std::sqrt(std::abs(x(i)));
    results(2, i) = std::max(x(i), y(i));
    results(3, i) = x(i) > 0 ? -x(i) : T(0);
    results(4, i) = total += x(i);
    results(5, i) = std::isnan(x(i)) + (std::hash<T>()(x(i)) == std::hash<T>()(y(i)));
  }
  using Limits = std::numeric_limits<T>;
  std::copy_n(std::vector<T>{Limits::lowest(), Limits::min(), Limits::epsilon(), Limits::infinity()}.begin(), 4, limits.data());
---
name: Optionals
inputs:
  x: float32[..., D]
  bias: {type: "float32[D]", optional: true}
  gain: {type: "float32[..., D]", default: 2}
dims: {K: dynamic}
outputs:
  negated: {type: "float32[..., D]", optional: true}
  y: float32[..., D]
  positives: {type: "float32[K]", optional: true}
cpp: |
  for (int64_t i = 0; i < x.size(); ++i) {
    y(i) = x(i) * gain(i) + (bias ? bias(i % D) : 0);
    if (negated) negated(i) = -x(i);
  }
  if (!positives) return;
  const auto is_positive = [](float value) { return value > 0; };
  positives.allocate({std::count_if(x.begin(), x.end(), is_positive)});
  std::copy_if(x.begin(), x.end(), positives.data(), is_positive);
---
name: Join
types:
  T: [int32, string]
inputs:
  separator: {type: "T[]"}
  parts: {type: "T[Rows, D]", variadic: true}
dims: {Rows: dynamic, Total: dynamic, Shape: dynamic}
outputs:
  joined: T[Total, D]
  first: T[*Shape]
cpp: |
  int64_t rows = parts.size() - 1;
  for (const auto& part : parts) rows += part.shape()[0];
  joined.allocate({rows, D});
  T* next = joined.data();
  for (int64_t k = 0; k < parts.size(); ++k) {
    if (k) next = std::fill_n(next, D, separator());
    next = std::copy(parts[k].begin(), parts[k].end(), next);
  }
  first.allocate(parts[0].shape());
  std::copy(parts[0].begin(), parts[0].end(), first.begin());
---
name: Affix
inputs:
  text: string
  suffix: {type: string, default: "é\0"}
attributes:
  prefixes: {type: tensor, dtype: string, default: ["", "\0"]}
outputs:
  affixed: string
cpp: |
  for (int64_t i = 0; i < text.size(); ++i) {
    affixed(i) = std::string(prefixes(i % prefixes.size())) + std::string(text(i)) + std::string(suffix(i));
  }
---
name: Visits
doc: Adds the square of its position to each element, once for every time that parallel_for visits it.
inputs:
  x: int64[N]
outputs:
  y: int64[N]
include: [shared.h]
cpp: |
  std::copy_n(x.data(), N, y.data());
  parallel_for(N, [=](int64_t begin, int64_t end) {
    parallel_for(end - begin, 3, [&](int64_t from, int64_t to) {
      for (int64_t i = begin + from; i < begin + to; ++i) y(i) += kSquares.at(i);
    });
  });
---
name: Misbehave
doc: Does the wrong thing that `how` selects, and with 0 nothing wrong.
inputs:
  how: int64[]
  x: float32[N]
  absent: {type: "float32[N]", optional: true}
dims: {K: dynamic}
outputs:
  a: float32[K, N]
  b: float32[K]
  c: float32[N]
include: [shared.h]
cpp: |
  const std::vector<std::string> owned(3, std::string(100, 'x'));
  std::copy_n(x.data(), N, c.data());
  switch (how()) {
    case 1: throw std::runtime_error("thrown");
    case 2: throw 2;
    case 3: OPGEN_CHECK(N < 0, "N is ", N, ", x ", x.shape(), ", ", int8_t{7}, ' ', 0.5, std::string_view(" \xff\0", 3));
      break;
    case 4: OPGEN_CHECK(N < 0); break;
    case 5: on_two_threads([](bool is_worker) { OPGEN_CHECK(!is_worker, "from a worker"); }); break;
    case 6: on_two_threads([](bool is_worker) { OPGEN_CHECK(is_worker, "from the caller"); }); break;
    case 7: on_two_threads([](bool) { throw std::bad_alloc(); }); break;
    case 8: return;
    case 9: a(0, 0) = 1; break;
    case 10: std::fill_n(b.data(), 5, 0); break;
    case 11: a.allocate({0, N}); break;
    case 12: on_two_threads([&](bool) { a.allocate({0, N}); }); return;
    case 13: a.allocate({1, N + 1}); break;
    case 14: a.allocate({1}); break;
    case 15: a.allocate({-1, N}); break;
    case 16: b.allocate({2}); break;
    case 17: c.allocate({N}); break;
    case 18: a.allocate({INT64_MAX, N}); break;
    case 19: c(0) = absent(0); break;
    case 20: b.allocate({int64_t{1} << 60}); break;
  }
  a.allocate({0, N});
  b.allocate({0});
