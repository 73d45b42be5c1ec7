name: Precision
types: {T: [float16, float64]}
inputs: {x: "T[N]", big: "float32[]"}
outputs: {kept: "float32[N]", third: "T[N]", as_computed: "float32[N]", as_stored: "float32[N]"}
compute: |
  kept = (x + big) - big
  third = x / 3
  as_computed = third
  as_stored = cast(third, T)
---
name: WidenedByCast
inputs: {x: "float32[N]"}
attributes:
  tenth: {type: float, default: 0.1}
outputs: {kept: "float32[N]", gap: "float32[N]"}
compute: |
  kept = (cast(x, float64) + 1e9) - 1e9
  gap = tenth - 0.1
---
name: Promotion
inputs: {flag: "bool[N]", i: "int8[N]"}
outputs: {twice: "int64[N]", square: "int64[N]", wrapped: "uint8[N]", half: "float32[N]", count: "int64[]", share: "float32[]"}
compute: |
  twice = flag + flag
  square = i * i
  wrapped = square - 2
  half = i / 2
  count = sum(flag, N)
  share = mean(flag, N)
---
name: Casts
inputs: {x: "float32[N]", i: "int64[N]"}
outputs: {small: "int8[N]", unsigned: "uint32[N]", wide: "int64[N]", truth: "bool[N]", short: "int16[N]", brain: "float32[N]"}
compute: |
  small = cast(x, int8)
  unsigned = cast(x, uint32)
  wide = cast(x, int64)
  truth = cast(x, bool)
  short = cast(i, int16)
  brain = cast(i, bfloat16)
---
name: Division
types: {T: [int64, float32]}
inputs: {a: "T[N]", b: "T[N]"}
outputs: {quotient: "T[N]", rest: "T[N]"}
compute: |
  quotient = a // b
  rest = a % b
---
name: Overflow
inputs: {a: "int64[N]", b: "int32[N]"}
outputs: {power: "int64[N]", next: "int64[N]", size: "int64[N]", square: "int64[N]"}
compute: |
  power = a ** b
  next = a + 1
  size = abs(a)
  square = b * b
---
name: Pointwise
inputs: {x: "float32[N]", y: "float32[N]"}
outputs: {rounded: "float32[N]", low: "float32[N]", high: "float32[N]", clipped: "float32[N]", safe: "float32[N]", between: "bool[N]"}
compute: |
  rounded = round(x)
  low = minimum(x, y)
  high = maximum(x, y)
  clipped = clip(x, y, 2)
  safe = where(isnan(x) | ~(y != 0), -1, x / y)
  between = 0 < x <= 2.5
---
name: Extremes
inputs: {x: "float32[N, D]"}
outputs: {high: "float32[N]", low: "float32[N]", first_high: "int64[N]", first_low: "int64[N]"}
compute: |
  high = max(x, D)
  low = min(x, D)
  first_high = argmax(x, D)
  first_low = argmin(x, D)
---
name: Totals
inputs: {x: "int64[N, D]"}
outputs: {total: "int64[N]", product: "int64[N]", average: "float32[N]", some: "bool[N]", every: "bool[N]"}
compute: |
  total = sum(x, D)
  product = prod(x, D)
  average = mean(x, D)
  some = any(x > 2, D)
  every = all(x > 2, D)
---
name: Needs
inputs: {a: "int64[N]", b: "int64[N]", rows: "int64[M]"}
attributes:
  mode: {type: string, default: plain, choices: [plain, divide, where]}
outputs:
  y: int64[M, N]
  rest: {type: "int64[N]", optional: true}
  size: int64[]
compute: |
  unused = a // 0
  y = a // b if mode == "divide" else where(b != 0, a // b, 0) if mode == "where" else a
  rest = a % b
  size = M
