# Names that Python, torch or the generated package also use.
name: Lambda
version: 3
doc: 'Quotes """, a backslash \n, and a last quote"'
inputs:
  self: float32[N]
  in: {type: "float32[N]", default: 1}
  Tensor: float32[N]
attributes:
  name: {type: float, default: 2}
  inputs: {type: int, default: 0}
  g: {type: float, default: 0}
  class: {type: bool, default: false}
  dtype: {type: int, default: 0}
  device: {type: string, default: left, choices: [left, right]}
  out: {type: ints, default: [0], length: 1}
  keyset: {type: float, default: 0}
  outputs: {type: float, default: 0}
outputs:
  return: float32[N]
compute: |
  total = self * in_ * name + Tensor + inputs + g + dtype + out[0] + keyset + outputs
  return_ = (-total if class_ else total) * (1 if device == "left" else 10)
---
name: Dict
inputs:
  dict: float32[N]
attributes:
  self: {type: float, default: 1}
  str: {type: float, default: .inf}
  Any: {type: int, default: 0}
  domain: {type: int, default: 0}
outputs:
  y: float32[N]
compute: |
  y = minimum(dict * self, str) + Any + domain
---
name: List
inputs:
  x: float32[N]
outputs:
  first: {type: "float32[N]", optional: true}
  second: float32[N]
compute: |
  first = x + 1
  second = x + 2
---
name: Tuple
attributes:
  count: {type: int, min: 0}
outputs:
  y: int64[count]
  z: bool[count]
compute: |
  y = index(count)
  z = index(count) > 0
---
name: Entropy
inputs:
  x: float64[...]
outputs:
  y: float64[...]
compute: |
  y = where(x > 0, x * log(x), 0)
---
name: Folds
inputs:
  x: float64[N, D]
outputs:
  products: float64[N]
  highest: float64[D]
  running: float64[N, D]
  decayed: float64[N, D]
compute: |
  products = prod(x, D)
  highest = max(x, N)
  running = cumsum(x, D)
  decayed = scan(0.5, x, N, initial=1)
---
name: Echo
doc: Its attributes, as numbers.
attributes:
  whole: {type: int, default: 1}
  real: {type: float, default: 0.5}
  flag: {type: bool, default: true}
  text: {type: string, default: a}
  wholes: {type: ints, default: [7]}
  reals: {type: floats, default: [8]}
  table: {type: tensor, dtype: float32, default: [[9]]}
  mask: {type: tensor, dtype: bool, default: true}
inputs:
  x: float32[]
dims: {K: dynamic}
outputs:
  y: float64[K]
cpp: |
  std::vector<double> all{x.data()[0], double(whole), real, double(flag), double(text.size())};
  all.insert(all.end(), wholes.begin(), wholes.end());
  all.insert(all.end(), reals.begin(), reals.end());
  for (const auto size : table.shape()) all.push_back(double(size));
  all.insert(all.end(), table.data(), table.data() + table.size());
  all.insert(all.end(), mask.data(), mask.data() + mask.size());
  y.allocate({int64_t(all.size())});
  std::copy(all.begin(), all.end(), y.data());
---
name: Join
inputs:
  scale: {type: "float32[]", optional: true}
  parts: {type: "float32[Each]", variadic: true}
dims: {Each: dynamic, K: dynamic}
outputs:
  joined: float32[K]
  count: {type: "int64[]", optional: true}
cpp: |
  std::vector<float> all;
  for (const auto& part : parts) all.insert(all.end(), part.data(), part.data() + part.size());
  joined.allocate({int64_t(all.size())});
  for (size_t i = 0; i < all.size(); ++i) joined(i) = all[i] * (scale ? scale.data()[0] : 1);
  if (count) count.data()[0] = parts.size();
---
name: Floor
inputs:
  x: float32[...]
  low: float32[...]
outputs:
  y: float32[...]
compute: |
  y = maximum(x, low)
torch: {replaces: "aten::clamp_min.Tensor"}
---
name: Shrink
inputs:
  x: float32[...]
attributes:
  lambd: {type: float, default: 3}
outputs:
  y: float32[...]
compute: |
  y = where(abs(x) > lambd, x, 0)
torch: {replaces: "aten::hardshrink"}
---
name: FastGelu
domain: com.microsoft
external: true
types: {T: [float32, float16]}
inputs:
  x: T[..., D]
  bias: {type: "T[D]", optional: true}
outputs:
  y: T[..., D]
---
name: Lookup
domain: test.elsewhere
version: 2
external: true
inputs:
  x: float32[N]
attributes:
  labels: strings
  limit: {type: int, optional: true}
  weights: {type: floats, default: []}
dims: {K: dynamic}
outputs:
  y: int32[N, K]
