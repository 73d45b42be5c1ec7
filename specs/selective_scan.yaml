name: SelectiveScan
doc: |
  Mamba's selective state-space recurrence, over `L` steps of `C` channels with a state of `S` values each.
  Feeding `final_state` back as `state` continues a sequence.
types:
  T: [float32, float64]
inputs:
  u: T[N, L, C]
  delta: {type: "T[N, L, C]", range: [0, 0.5], doc: "The step sizes, after their softplus."}
  A: {type: "T[C, S]", range: [-2, 0], doc: The decay rates.}
  B: {type: "T[N, L, S]", doc: How each step writes to the state.}
  C_out: {type: "T[N, L, S]", doc: How each step reads the state.}
  D: {type: "T[C]", default: 0, doc: "The skip connection from `u`."}
  state: {type: "T[N, C, S]", default: 0, doc: The state before the first step.}
outputs:
  y: T[N, L, C]
  final_state: {type: "T[N, C, S]", optional: true}
compute: |
  h = scan(exp(delta * A), delta * u * B, L, initial=state)
  y = sum(h * C_out, S) + D * u
  final_state = take(h, L=L - 1, fill=state)
examples:
  - inputs: {u: [[[1], [2]]], delta: [[[1], [1]]], A: [[-1]], B: [[[1], [1]]], C_out: [[[1], [2]]]}
    outputs: {y: [[[1], [4.735759]]], final_state: [[[2.367879]]]}
reference: oracles.py:selective_scan
