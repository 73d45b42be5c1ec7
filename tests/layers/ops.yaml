name: Banded
inputs: {q: "float32[L, D]", k: "float32[L, D]", v: "float32[L, D]"}
dims: {K: 11}
outputs: {y: "float32[L, D]"}
compute: |
  at = index(L) - index(K)
  y = sum(softmax(sum(q * take(k, L=at, fill=0.25), D), K) * take(v, L=at, fill=0), K)
---
name: Neighbours
inputs: {q: "float32[N, H, D]", k: "float16[M, H, D]", near: "int64[N, R, S]"}
outputs: {y: "float32[N, H, R, S]"}
compute: y = sum(q * take(k, M=near), D)
---
name: Bag
inputs: {table: "float32[V, D]", ids: "int64[N, K]", w: "float32[N, K]"}
outputs: {y: "float32[N, D]"}
compute: y = sum(take(table, V=ids, fill=0) * w, K)
---
name: Triangle
inputs: {a: "float32[I, K, C]", b: "float32[J, K, C]"}
outputs: {y: "float32[I, J, C]"}
compute: y = sum(a * b, K)
---
name: OuterMean
inputs: {a: "float32[S, I, C]", b: "float32[S, J, E]"}
outputs: {y: "float32[I, J, C, E]"}
compute: y = mean(a * b, S)
---
name: Bilinear
inputs: {a: "float32[N, I]", b: "float32[N, J]", w: "float32[O, I, J]"}
outputs: {y: "float32[N, O]"}
compute: y = sum(a * w * b, I, J)
---
name: Gated
inputs: {x: "float32[N, D]", gate: "float32[I, D]", up: "float32[I, D]", down: "float32[O, I]"}
outputs: {y: "float32[N, O]"}
compute: y = sum(sigmoid(sum(x * gate, D)) * sum(x * up, D) * down, I)
---
name: Modulated
inputs: {x: "float32[N, C, P]", w: "float32[O, C]", s: "float32[N, C]"}
outputs: {y: "float32[N, O, P]"}
compute: |
  m = w * s
  y = sum(m * rsqrt(sum(m * m, C) + 1) * x, C)
---
name: Biased
inputs: {q: "float32[B, L, D]", k: "float32[B, M, D]", v: "float32[B, M, D]", bias: "float32[L, M]"}
outputs: {y: "float32[B, L, D]"}
compute: y = sum(softmax(sum(q * k, D) * 0.5 + bias, M) * v, M)
---
name: Sloped
inputs: {q: "float32[B, H, L, D]", k: "float32[B, H, M, D]", slope: "float32[H]"}
outputs: {y: "float32[B, H, L, D]"}
compute: y = sum(softmax(sum(q * k, D) + slope * (index(M) - index(L)), M) * k, M)
---
name: Additive
inputs: {q: "float32[B, L, D]", k: "float32[B, M, D]", w: "float32[D]", v: "float32[B, M, E]"}
outputs: {y: "float32[B, L, E]"}
compute: y = sum(softmax(sum(tanh(q + k) * w, D), M) * v, M)
---
name: LateInteraction
inputs: {q: "float32[B, L, D]", d: "float32[C, M, D]"}
outputs: {y: "float32[B, C]"}
compute: y = sum(max(sum(q * d, D), M), L)
---
name: GroupsLast
inputs: {x: "float32[N, P, G, C]", g: "float32[G, C]", b: "float32[C]"}
outputs: {y: "float32[N, P, G, C]"}
compute: |
  d = x - mean(x, P, C)
  y = d * rsqrt(mean(d * d, P, C) + 0.01) * g + b
---
name: PooledLast
inputs: {x: "float32[H, W, C]"}
dims: {R: 3, S: 3, P: (H + 1) // 2, Q: (W + 1) // 2}
outputs: {y: "float32[P, Q, C]"}
compute: y = max(take(x, H=2 * index(P) + index(R) - 1, W=2 * index(Q) + index(S) - 1, fill=-inf), R, S)
---
name: TwoChoices
inputs: {x: "float32[N, D]", up: "float32[E, F, D]", down: "float32[E, G, F]", chosen: "int64[N, K]"}
outputs: {y: "float32[N, G]"}
compute: y = sum(tanh(sum(x * take(up, E=chosen), D)) * take(down, E=chosen), F, K)
---
name: Basis
inputs: {x: "float32[N, I]", c: "float32[O, I, G]"}
outputs: {y: "float32[N, O]"}
compute: y = sum(exp(-((x - index(G) * 0.25) ** 2)) * c, I, G)
