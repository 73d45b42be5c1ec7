name: Angle
inputs:
  z: float32[..., 2]
outputs:
  y: float32[...]
compute: |
  real, imaginary = unstack(z, 2)
  y = atan2(imaginary, real)
torch: {replaces: aten::angle}
---
name: Wrap
inputs:
  x: float32
  period: float32[]
outputs:
  y: float32
compute: |
  y = x % period
torch: {replaces: [aten::remainder.Tensor, aten::remainder.Scalar]}
---
name: Lower
inputs:
  x: float32[N, M]
  diagonal: int64[]
outputs:
  y: float32[N, M]
compute: |
  y = where(index(M) - index(N) <= diagonal, x, 0)
torch: {replaces: aten::tril}
---
name: Roll
inputs:
  x: float32[N, M]
  shifts: int64[2]
attributes:
  dims: {type: ints, length: 2, default: [0, 1]}
require:
  - dims[0] == 0 and dims[1] == 1
outputs:
  y: float32[N, M]
compute: |
  down, right = unstack(shifts, 2)
  y = take(x, N=(index(N) - down) % N, M=(index(M) - right) % M)
torch: {replaces: aten::roll}
