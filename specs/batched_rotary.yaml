name: BatchedRotary
doc: |
  Rotary position embedding, with tables for each row of the batch. Element `i` of a head pairs with element
  `i + D / 2`, or, if `interleaved`, each even element pairs with the next.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: {type: "T[..., N, S, D]", doc: "Queries or keys, as `[batch, heads, positions, head size]`."}
  cos: {type: "T[..., S, D]", doc: "The cosine of each element's angle. The two elements of a pair have the same one."}
  sin: {type: "T[..., S, D]", doc: Its sine.}
attributes:
  interleaved: {type: bool, default: false}
require: [D % 2 == 0]
outputs:
  y: T[..., N, S, D]
compute: |
  is_first = index(D) % 2 == 0 if interleaved else index(D) < D // 2
  apart = 1 if interleaved else D // 2
  partner = where(is_first, -take(x, D=index(D) + apart, fill=0), take(x, D=index(D) - apart, fill=0))
  y = x * cos + partner * sin
examples:
  - inputs: {x: [[[1, 2, 3, 4]]], cos: [[0, 1, 0, 1]], sin: [[1, 0, 1, 0]]}
    outputs: {y: [[[-3, 2, 1, 4]]]}
  - inputs: {x: [[[1, 2, 3, 4]]], cos: [[0, 0, 1, 1]], sin: [[1, 1, 0, 0]]}
    attributes: {interleaved: true}
    outputs: {y: [[[-2, 1, 3, 4]]]}
reference: oracles.py:batched_rotary
