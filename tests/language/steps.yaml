name: Scatters
inputs: {x: "float32[E, C]", at: "int64[E]"}
attributes: {n: {type: int, min: 0}, drop: bool}
outputs: {total: "float32[n, C]", highest: "float32[n, C]", lowest: "int64[n]"}
compute: |
  total = scatter_sum(x, E, n=at, drop=True) if drop else scatter_sum(x, E, n=at)
  highest = scatter_max(x, E, n=at, fill=-1, drop=True)
  lowest = scatter_min(index(E) + 1, E, n=at, drop=True)
---
name: Sorts
inputs: {x: "float32[N, D]"}
attributes: {k: {type: int, min: 0}}
outputs: {order: "int64[N, D]", ascending: "float32[N, D]", largest: "int64[N, k]"}
compute: |
  order = argsort(x, D)
  ascending = sort(x, N)
  largest = take(argsort(-x, D), D=index(k))
---
name: Bits
inputs: {a: "int64[N]", b: "int64[N]"}
outputs: {mixed: "int64[N, 4]", shifted: "int64[N, 2]"}
compute: |
  mixed = stack(a & b, a | b, a ^ b, ~a)
  shifted = stack(a << b, a >> b)
---
name: Running
inputs: {x: "float32[L, C]"}
outputs: {highest: "float32[L, C]", lowest: "float32[L, C]"}
compute: |
  highest = cummax(x, L)
  lowest = cummin(x, L)
---
name: Steps
inputs: {x: "float32[L, C]"}
attributes: {rounds: int, weights: floats}
outputs: {y: "float32[L, C]", last: "float32[C]", pair: "int64[2]"}
compute: |
  h, a, b = 1, 0, 1
  for t in range(L):
      for _ in range(rounds):
          h = minimum(h * 2, 9)
      h = h - x[t] * weights[t]
      a, b = b, a + b
      y[t] = h
  last = h
  pair = stack(a, b)
