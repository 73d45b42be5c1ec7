name: Pie
doc: The constant 3.145 in the shape of `x`. The smallest op there can be.
types:
  T: [float32, float64]
inputs:
  x: T
outputs:
  y: T
compute: |
  y = 3.145
examples:
  - inputs: {x: [[1, 2], [3, 4]]}
    outputs: {y: [[3.145, 3.145], [3.145, 3.145]]}
reference: oracles.py:pie
