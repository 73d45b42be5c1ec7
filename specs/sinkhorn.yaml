name: Sinkhorn
doc: |
  Scales `exp(scores)` towards a matrix whose rows and columns each add up to 1. A round normalises the rows and then
  the columns. It works on logarithms, so that large scores do not overflow.
types:
  T: [float32, float64]
inputs:
  scores: T[..., N, M]
attributes:
  rounds: {type: int, min: 0, default: 20}
outputs:
  y: T[..., N, M]
compute: |
  row, column = 0.0, 0.0
  for _ in range(rounds):
      row = logsumexp(scores - column, M)
      column = logsumexp(scores - row, N)
  y = exp(scores - row - column)
examples:
  - inputs: {scores: [[0, 0], [0, 1.3862944]]}
    outputs: {y: [[0.6666667, 0.3333333], [0.3333333, 0.6666667]]}
reference: oracles.py:sinkhorn
