name: CausalSoftmax
doc: |
  The softmax of `x * scale` over the keys, in which a query sees only itself and earlier keys.

  The queries are the last `Q` of the `K` positions, as they are with a key cache: query `q` sees the keys up to
  `q + K - Q`. A query that sees no key gives NaN.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: T[..., Q, K]
attributes:
  scale: {type: float, default: 1}
outputs:
  y: T[..., Q, K]
compute: |
  scores = where(index(K) <= index(Q) + (K - Q), x * scale, -inf)
  weights = exp(scores - max(scores, K))
  y = weights * (1 / sum(weights, K))
examples:
  - inputs: {x: [[1, 9], [0, 2]]}
    attributes: {scale: 0.5}
    outputs: {y: [[1, 0], [0.268941, 0.731059]]}
reference: oracles.py:causal_softmax
