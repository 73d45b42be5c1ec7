name: StoredReduction
inputs: {x: "int32[N, D]"}
outputs: {y: "int64[N]"}
compute: |
  rows = sum(x, D)
  y = rows + sum(rows * rows, N)
---
name: AnyAlongVectors
inputs: {x: "float32[N, D]"}
outputs: {some: "bool[N]", every: "bool[N]"}
compute: |
  some = any(x > 0, D)
  every = all(x < 1, D)
---
name: EmptyOutputs
inputs: {x: "int8[N, D]", uint8_t: "int32[M]"}
outputs: {y: "uint8[N, D]", repeated: "int32[D, M]"}
compute: |
  y = x + max(x, N, D) + argmin(x, D)
  repeated = uint8_t
---
name: TimesWideIntegers
inputs: {x: "float32[R, K]", w: "int64[K, C]", turned: "int64[C, K]"}
outputs: {y: "float32[R, C]", z: "float32[R, C]"}
compute: |
  y = sum(x * w, K)
  z = sum(x * turned, K)
---
name: SortedAndStored
inputs: {x: "float32[N, D]", scale: "float32[]"}
outputs: {order: "int64[N, D]", scaled: "float32[N, D]"}
compute: |
  scaled = x / scale
  order = argsort(scaled, D)
