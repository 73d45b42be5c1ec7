name: Rotary
doc: Rotary position embedding in the half-split layout, in which element `i` of a head pairs with element `i + H`.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: {type: "T[..., S, 2*H]", doc: "Queries or keys, as `[batch, heads, positions, head size]`."}
  cos: {type: "T[S, H]", doc: The cosine of each position's angles.}
  sin: {type: "T[S, H]", doc: Their sine.}
outputs:
  y: T[..., S, 2*H]
compute: |
  first, second = unstack(x, 2)
  y = stack(first * cos - second * sin, second * cos + first * sin)
examples:
  - inputs: {x: [[1, 2], [3, 4]], cos: [[1], [0]], sin: [[0], [1]]}
    outputs: {y: [[1, 2], [-4, 3]]}
reference: oracles.py:rotary
