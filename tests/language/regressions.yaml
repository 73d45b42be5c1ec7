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
---
name: TiledAfterAnotherLine
inputs: {x: "float32[A, B, 6]"}
outputs: {soft: "float32[A, B, 6]", total: "float32[A]"}
compute: |
  soft = softplus(x)
  first, _, _, _, _, _ = unstack(x + soft, 6)
  total = softplus(sum(abs(first), B))
---
name: ReversedScanReadTwice
inputs: {x: "int32[E, S, R]", w: "int32[E, S]"}
outputs: {y: "int64[R]", z: "int64[E, R]"}
compute: |
  back = take(cumsum(x, E), E=E - 1 - index(E), fill=0)
  y = sum(back, E, S)
  z = sum(back * w + y, S)
---
name: TwoMergedSums
inputs: {w: "float32[C, K, O]", g: "float32[O, W]", u: "float32[C, K, W]", v: "float32[C, K, W]"}
outputs: {y: "float32[K, W]"}
compute: |
  p = sum(w * g, O)
  y = sum(where(p > u, p, u), C) * sum(where(p > v, p, v), C)
---
name: AttentionOfNothing
inputs: {q: "float32[S, D]", k: "float32[L, D]", v: "float32[L, E]"}
outputs: {y: "float32[S, E]"}
compute: |
  y = sum(softmax(sum(q * k, D), L) * v, L)
