name: CausalConv1d
doc: |
  Convolves each channel with its own `K` weights, as before the scan of a Mamba block. Each step sees itself and the
  `K - 1` steps before it, which are 0 before the start.
types:
  T: [float32, float64, float16]
inputs:
  x: T[N, C, L]
  weight: {type: "T[C, K]", doc: The last is for the step itself.}
  bias: {type: "T[C]", default: 0}
attributes:
  activation: {type: string, default: none, choices: [none, silu]}
outputs:
  y: T[N, C, L]
compute: |
  total = sum(take(x, L=index(L) + index(K) - (K - 1), fill=0) * weight, K) + bias
  y = silu(total) if activation == "silu" else total
examples:
  - inputs: {x: [[[1, 2, 3]]], weight: [[10, 1]]}
    outputs: {y: [[[1, 12, 23]]]}
reference: oracles.py:causal_conv1d
