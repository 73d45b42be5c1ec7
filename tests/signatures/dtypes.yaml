name: Quantize
types:
  U: [int8, uint8, int4, uint4, float8e4m3fn, float8e5m2]
attributes:
  to: {type: dtype, of: U, default: int8}
inputs:
  x: float32[..., D]
  scale: {type: "float32[]", range: [0.05, 2]}
outputs:
  peak: float32[...]
  y: U[..., D]
compute: |
  peak = sum(abs(x), D)
  y = cast(round(x / scale), to)
reference: oracles.py:quantize
examples:
  - inputs: {x: [1, -300, 2.4], scale: 1}
    outputs: {y: [1, -128, 2]}
  - inputs: {x: [1, -300, 9], scale: 1}
    attributes: {to: int4}
    outputs: {y: [1, -8, 7]}
---
name: RoundThrough
types:
  U: [float16, float8e4m3fn]
attributes:
  like: {type: dtype, of: U}
inputs:
  x: float32[N]
outputs:
  y: float32[N]
compute: |
  y = cast(x, U) * x
---
name: Shift
doc: An attribute chooses the type variable of two inputs as well.
types:
  U: [int8, uint8]
attributes:
  to: {type: dtype, of: U, default: int8}
inputs:
  x: U[N]
  zero: {type: "U[]", default: 0}
outputs:
  y: U[N]
compute: |
  y = cast(x - zero, U)
---
name: ToFloat8
types:
  U: [float8e4m3fn, float8e5m2]
attributes:
  to: {type: dtype, of: U}
inputs:
  x: float32
outputs:
  rounded: U
  saturated: U
compute: |
  rounded = x
  saturated = cast(x, U)
---
name: ScaleFloat8
types:
  T: [float8e4m3fn, float8e5m2]
inputs:
  x: T[N]
  scale: {type: "float32[]", default: 1}
outputs:
  y: float32[N]
compute: |
  y = x * scale
reference: oracles.py:scale_float8
---
name: LinearOfInt4
types:
  W: [int4, uint4]
inputs:
  x: float32[N, G*J]
  w: W[M, G, J]
  scales: float32[M, G]
outputs:
  y: float32[N, M]
compute: |
  y = sum(x * (w * scales), G, J)
reference: oracles.py:linear_of_int4
---
name: RowsOfInt4
inputs:
  table: int4[V, D]
  zero: uint4[V]
  ids: {type: "int64[N]", range: [0, V - 1]}
outputs:
  y: int4[N, D]
compute: |
  y = take(table - zero, V=ids) + index(D)
reference: oracles.py:rows_of_int4
