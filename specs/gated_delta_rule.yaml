name: GatedDeltaRule
doc: |
  The linear attention of Gated DeltaNet, over `L` steps of `H` heads. Each head's state maps keys to values. A step
  lets it decay, moves what it gives for `k` towards `v`, and reads it with `q`.
  Feeding `final_state` back as `state` continues a sequence.
types:
  T: [float32, float64]
inputs:
  q: {type: "T[B, L, H, K]", doc: Already scaled.}
  k: {type: "T[B, L, H, K]", range: [-0.1, 0.1], doc: "The state stays bounded if no key is longer than 1."}
  v: T[B, L, H, V]
  log_decay: {type: "T[B, L, H]", range: [-1, 0]}
  beta: {type: "T[B, L, H]", range: [0, 1], doc: How strongly each step writes.}
  state: {type: "T[B, H, K, V]", default: 0, doc: The state before the first step.}
outputs:
  y: T[B, L, H, V]
  final_state: {type: "T[B, H, K, V]", optional: true}
compute: |
  memory = state
  for t in range(L):
      memory = memory * exp(log_decay[t])
      correction = (v[t] - sum(memory * k[t], K)) * beta[t]
      memory = memory + k[t] * correction
      y[t] = sum(memory * q[t], K)
  final_state = memory
examples:
  - inputs: {q: [[[[1]], [[2]]]], k: [[[[1]], [[1]]]], v: [[[[4]], [[8]]]], log_decay: [[[0], [0]]], beta: [[[1], [0.5]]]}
    outputs: {y: [[[[4]], [[12]]]], final_state: [[[[6]]]]}
reference: oracles.py:gated_delta_rule
