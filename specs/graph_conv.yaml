name: GraphConv
doc: |
  One round of message passing. Each edge carries its source's features, times its weight, to its target.
  The messages are never stored. A node outside the graph is an error.
types:
  T: [float32, float64]
  I: [int64, int32]
inputs:
  x: {type: "T[N, D]", doc: The features of each node.}
  source: {type: "I[E]", range: [0, N - 1]}
  target: {type: "I[E]", range: [0, N - 1]}
  weight: {type: "T[E]", default: 1}
outputs:
  y: {type: "T[N, D]", doc: The sum of what each node receives.}
compute: |
  y = scatter_sum(take(x, N=source) * weight, E, N=target)
examples:
  - inputs: {x: [[1, 2], [10, 20], [100, 200]], source: [0, 1, 2], target: [1, 0, 1], weight: [1, 2, 3]}
    outputs: {y: [[20, 40], [301, 602], [0, 0]]}
reference: oracles.py:graph_conv
