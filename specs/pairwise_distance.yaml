name: PairwiseDistance
doc: The distance from every row of `a` to every row of `b`, without the cancellation of the matrix-product form.
types:
  T: [float32, float64]
inputs:
  a: T[N, D]
  b: T[M, D]
attributes:
  p: {type: int, default: 2, choices: [1, 2], doc: "1 for the Manhattan distance, 2 for the Euclidean."}
outputs:
  y: T[N, M]
compute: |
  difference = a - b
  squared = sum(difference * difference, D)
  # The `where` gives equal rows a gradient of 0, where that of `sqrt` is infinite.
  y = sum(abs(difference), D) if p == 1 else where(squared == 0, 0, sqrt(squared))
examples:
  - inputs: {a: [[0, 0]], b: [[3, 4], [0, 0]]}
    outputs: {y: [[5, 0]]}
  - inputs: {a: [[0, 0]], b: [[3, 4], [0, 0]]}
    attributes: {p: 1}
    outputs: {y: [[7, 0]]}
reference: oracles.py:pairwise_distance
