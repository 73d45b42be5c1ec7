# Layers and losses that people write kernels for in order to train.
name: GeGlu
inputs:
  gate: float32[..., D]
  up: float32[..., D]
outputs:
  y: float32[..., D]
compute: |
  y = 0.5 * gate * (1 + tanh(0.7978845608 * (gate + 0.044715 * gate ** 3))) * up
---
name: DynamicTanh
inputs:
  x: float32[..., D]
  alpha: float32[]
  weight: float32[D]
  bias: float32[D]
outputs:
  y: float32[..., D]
compute: |
  y = tanh(alpha * x) * weight + bias
---
name: ModulatedNorm
inputs:
  x: float32[B, L, D]
  shift: float32[B, D]
  scale: float32[B, D]
outputs:
  y: float32[B, L, D]
compute: |
  y = (x - mean(x, D)) * rsqrt(var(x, D) + 1e-6) * (1 + scale) + shift
---
name: BatchNormRelu
inputs:
  x: float32[N, C, H, W]
  weight: float32[C]
  bias: float32[C]
outputs:
  y: float32[N, C, H, W]
compute: |
  y = relu((x - mean(x, N, H, W)) * rsqrt(var(x, N, H, W) + 1e-5) * weight + bias)
---
name: ResponseNorm
inputs:
  x: float32[N, H, W, C]
  gamma: float32[C]
  beta: float32[C]
outputs:
  y: float32[N, H, W, C]
compute: |
  energy = sqrt(sum(x * x, H, W))
  y = gamma * (x * (energy / (mean(energy, C) + 1e-6))) + beta + x
---
name: MaskedSoftmax
inputs:
  x: float32[B, H, Q, K]
  keep: bool[B, K]
outputs:
  y: float32[B, H, Q, K]
compute: |
  y = softmax(where(keep, x * 0.125, -inf), K)
---
name: Distillation
inputs:
  student: float32[N, V]
  teacher: float32[N, V]
outputs:
  loss: float32[N]
compute: |
  wanted = log_softmax(teacher / 2, V)
  loss = sum(exp(wanted) * (wanted - log_softmax(student / 2, V)), V)
---
name: FocalLoss
inputs:
  logits: float32[N, C]
  target: int64[N]
outputs:
  loss: float32[]
compute: |
  signed = where(index(C) == target, logits, -logits)
  loss = sum(sigmoid(-signed) ** 2 * softplus(-signed), N, C)
---
name: ContrastiveLoss
inputs:
  a: float32[N, D]
  b: float32[M, D]
outputs:
  loss: float32[N]
compute: |
  logits = sum(a * rsqrt(sum(a * a, D)) * (b * rsqrt(sum(b * b, D))), D) / 0.07
  loss = logsumexp(logits, M) - sum(where(index(M) == index(N), logits, 0), M)
---
name: LowRankLinear
inputs:
  x: float32[N, I]
  down: float32[R, I]
  up: float32[O, R]
  base: float32[N, O]
outputs:
  y: float32[N, O]
compute: |
  y = base + 2 * sum(sum(x * down, I) * up, R)
---
name: GatedRecurrence
inputs:
  x: float32[B, L, D]
  gate: float32[B, L, D]
outputs:
  y: float32[B, L, D]
compute: |
  share = sigmoid(gate)
  y = scan(1 - share, share * x, L, initial=0)
---
name: Embeddings
inputs:
  ids: int64[B, L]
  words: float32[V, D]
  places: float32[L, D]
outputs:
  y: float32[B, L, D]
compute: |
  y = take(words, V=ids) * sqrt(D) + places
---
name: TransposedConv
inputs:
  x: float32[N, C, H, W]
  w: float32[C, O, KH, KW]
attributes:
  stride: {type: int, min: 1}
  pad: {type: int, min: 0}
dims:
  OH: (H - 1) * stride + KH - 2 * pad
  OW: (W - 1) * stride + KW - 2 * pad
outputs:
  y: float32[N, O, OH, OW]
compute: |
  row, column = index(H) * stride + index(KH) - pad, index(W) * stride + index(KW) - pad
  y = scatter_sum(sum(x * w, C), H, W, KH, KW, OH=row, OW=column, drop=True)
---
name: FeedForward
inputs:
  x: float32[..., D]
  up: float32[F, D]
  bias: float32[F]
  down: float32[E, F]
outputs:
  y: float32[..., E]
compute: |
  y = sum(gelu(sum(x * up, D) + bias) * down, F)
---
name: KernelAttention
inputs:
  q: float32[B, Q, D]
  k: float32[B, K, D]
  v: float32[B, K, E]
outputs:
  y: float32[B, Q, E]
compute: |
  memory = sum(relu(k) * v, K)
  y = sum(relu(q) * memory, D) / (sum(relu(q) * sum(relu(k), K), D) + 1e-6)
---
name: Similarity
inputs:
  a: float32[C, H, W]
  b: float32[C, H, W]
dims: {P: H - 6, Q: W - 6, I: 7, J: 7}
outputs:
  y: float32[]
compute: |
  row, column = index(P) + index(I), index(Q) + index(J)
  u, v = take(a, H=row, W=column), take(b, H=row, W=column)
  mean_u, mean_v = mean(u, I, J), mean(v, I, J)
  squares = mean_u * mean_u + mean_v * mean_v
  variances, covariance = mean(u * u, I, J) + mean(v * v, I, J) - squares, mean(u * v, I, J) - mean_u * mean_v
  y = mean((2 * mean_u * mean_v + 1e-4) * (2 * covariance + 9e-4) / ((squares + 1e-4) * (variances + 9e-4)), C, P, Q)
---
name: BandedAttention
inputs:
  q: float32[A, L, D]
  k: float32[A, L, D]
  v: float32[A, L, D]
dims: {K: 64}
outputs:
  y: float32[A, L, D]
compute: |
  at = index(L) - index(K)
  scores = where(at >= 0, sum(q * take(k, L=at, fill=0), D) * 0.125, -inf)
  y = sum(softmax(scores, K) * take(v, L=at, fill=0), K)
---
name: NeighbourAttention
inputs: {q: "float32[N, H, D]", k: "float32[M, H, D]", v: "float32[M, H, D]", near: "int64[N, K]"}
outputs: {y: "float32[N, H, D]"}
compute: y = sum(softmax(sum(q * take(k, M=near), D) * 0.125, K) * take(v, M=near), K)
---
name: AdditiveAttention
inputs: {q: "float32[B, L, D]", k: "float32[B, M, D]", w: "float32[D]", v: "float32[B, M, E]"}
outputs: {y: "float32[B, L, E]"}
compute: y = sum(softmax(sum(tanh(q + k) * w, D), M) * v, M)
---
name: LateInteraction
inputs: {q: "float32[B, L, D]", d: "float32[C, M, D]"}
outputs: {y: "float32[B, C]"}
compute: y = sum(max(sum(q * d, D), M), L)
---
name: GatedFeedForward
inputs: {x: "float32[N, D]", gate: "float32[I, D]", up: "float32[I, D]", down: "float32[O, I]"}
outputs: {y: "float32[N, O]"}
compute: |
  h = sum(x * gate, D)
  y = sum(h * sigmoid(h) * sum(x * up, D) * down, I)
---
name: GatedExperts
inputs:
  x: float32[N, D]
  gate: float32[E, F, D]
  up: float32[E, F, D]
  down: float32[E, G, F]
  chosen: int64[N, K]
  share: float32[N, K]
outputs: {y: "float32[N, G]"}
compute: |
  h = sum(x * take(gate, E=chosen), D)
  y = sum(share * sum(h * sigmoid(h) * sum(x * take(up, E=chosen), D) * take(down, E=chosen), F), K)
---
name: RadialBasis
inputs: {x: "float32[N, I]", c: "float32[O, I, G]"}
outputs: {y: "float32[N, O]"}
compute: y = sum(exp(-((x - index(G) * 0.5 + 2) ** 2)) * c, I, G)
---
name: GroupNormLast
inputs: {x: "float32[N, H, W, G, C]", weight: "float32[G, C]"}
outputs: {y: "float32[N, H, W, G, C]"}
compute: |
  d = x - mean(x, H, W, C)
  y = d * rsqrt(mean(d * d, H, W, C) + 1e-6) * weight
---
name: MaxPoolLast
inputs: {x: "float32[N, H, W, C]"}
dims: {R: 3, S: 3, P: (H + 1) // 2, Q: (W + 1) // 2}
outputs: {y: "float32[N, P, Q, C]"}
compute: y = max(take(x, H=2 * index(P) + index(R) - 1, W=2 * index(Q) + index(S) - 1, fill=-inf), R, S)
