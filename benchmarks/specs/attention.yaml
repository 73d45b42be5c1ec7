name: CausalAttention
inputs:
  q: float32[B, H, Q, D]
  k: float32[B, H, K, D]
  v: float32[B, H, K, E]
outputs:
  y: float32[B, H, Q, E]
compute: |
  scores = where(index(K) <= index(Q) + (K - Q), sum(q * k, D) * rsqrt(D), -inf)
  weights = exp(scores - max(scores, K))
  y = sum(weights * v, K) / sum(weights, K)
---
name: PaddedAttention
inputs:
  q: float32[B, H, Q, D]
  k: float32[B, H, K, D]
  v: float32[B, H, K, E]
  keep: bool[B, K]
outputs:
  y: float32[B, H, Q, E]
compute: |
  scores = where(keep, sum(q * k, D) / sqrt(D), -inf)
  weights = exp(scores - max(scores, K))
  y = sum(weights / sum(weights, K) * v, K)
---
name: PlainGroupedAttention
inputs:
  q: float32[B, H*G, Q, D]
  k: float32[B, H, K, D]
  v: float32[B, H, K, E]
outputs:
  y: float32[B, H*G, Q, E]
compute: |
  scores = sum(q * rsqrt(D) * k, D)
  weights = exp(scores - max(scores, K))
  y = sum(weights * v, K) * (1 / sum(weights, K))
