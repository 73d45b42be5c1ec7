name: TopKRouting
doc: |
  The router of a mixture of experts: a softmax over `E` experts, the `k` likeliest of them, and their weights.
  Of two experts with equal logits, the first comes first.
types:
  T: [float32, float64, float16]
inputs:
  logits: T[..., E]
attributes:
  k: {type: int, min: 1, default: 2}
  renormalise: {type: bool, default: true, doc: Whether the weights of the chosen experts add up to 1.}
dims: {K: k}
require: [k <= E]
outputs:
  weights: T[..., K]
  experts: {type: "int64[..., K]", doc: The likeliest first.}
compute: |
  experts = take(argsort(-logits, E), E=index(K))
  chosen = take(softmax(logits, E), E=experts)
  weights = chosen / sum(chosen, K) if renormalise else chosen
examples:
  - inputs: {logits: [[0, 1.0986123, -5, 0]]}
    outputs: {weights: [[0.75, 0.25]], experts: [[1, 0]]}
reference: oracles.py:top_k_routing
