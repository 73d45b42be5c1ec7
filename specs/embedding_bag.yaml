name: EmbeddingBag
doc: Looks up the rows of each bag and adds them up, without storing them. An id outside the table is an error.
types:
  T: [float32, float64, float16]
  I: [int64, int32]
inputs:
  table: T[V, D]
  ids:
    type: I[B, K]
    range: [0, V - 1]
  weights:
    type: T[B, K]
    default: 1
    doc: Multiplies each row. A weight of 0 pads a short bag.
attributes:
  mode: {type: string, default: sum, choices: [sum, mean], doc: "`mean` divides by `K`. An empty bag gives 0 in both."}
outputs:
  y: T[B, D]
compute: |
  total = sum(take(table, V=ids) * weights, K)
  y = total / maximum(K, 1) if mode == "mean" else total
examples:
  - inputs: {table: [[1, 2], [10, 20], [100, 200]], ids: [[0, 2], [1, 1]]}
    outputs: {y: [[101, 202], [20, 40]]}
reference: oracles.py:embedding_bag
