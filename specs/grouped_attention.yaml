name: GroupedAttention
doc: |
  Scaled dot-product attention, in which each of `H` heads of keys and values serves `G` neighbouring heads of queries.
  The scores are never stored whole. A query that sees no key gives 0, and has a zero gradient.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  q: T[B, H*G, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
  mask: {type: "T[B, 1, Q, K]", default: 0, doc: "Added to the scores of every head. `-inf` hides a key."}
  lengths:
    type: int64[B]
    default: 9223372036854775807
    range: [0, K]
    doc: How many keys are valid, at most `K`. The rest of a preallocated cache may hold anything.
attributes:
  causal: {type: bool, default: false, doc: "The last query sees the last valid key, and each one before it a key fewer."}
  scale: {type: float, default: 0, doc: "Multiplies the scores. 0 stands for `1 / sqrt(D)`."}
outputs:
  y: T[B, H*G, Q, E]
compute: |
  valid = clip(lengths, 0, K)
  is_seen = (index(K) < valid) & (index(K) <= index(Q) + (valid - where(causal, Q, 0)))
  scores = where(is_seen, sum(q * k, D) * where(scale == 0, rsqrt(maximum(D, 1)), scale) + mask, -inf)
  peak = stop_gradient(max(scores, K, initial=-inf))
  powers = exp(scores - where(peak == -inf, 0, peak))
  total = sum(powers, K)
  y = sum(powers * where(index(K) < valid, v, 0), K) * (1 / where(total == 0, 1, total))
examples:
  - inputs: {q: [[[[0], [0]]]], k: [[[[1], [2], [3]]]], v: [[[[10], [20], [90]]]], lengths: [2]}
    attributes: {causal: true}
    outputs: {y: [[[[10], [15]]]]}
reference: oracles.py:grouped_attention
