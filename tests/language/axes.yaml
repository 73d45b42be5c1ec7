name: Broadcasts
inputs:
  a: int32[C, ...]
  b: int32[..., D]
  c: {type: "int32[..., D]", default: 2}
outputs: {y: "int64[D, ..., C]", total: "int64[1, D]", best: "int64[]"}
compute: |
  y = a * b + c
  total = sum(c, ...)
  best = argmax(sum(y, C, D), ...)
---
name: Marked
inputs: {x: "int32[*A, D@axis, *B]", w: "int32[*B]"}
attributes: {axis: int}
outputs: {y: "int64[*B, *A]", place: "int64[*A]"}
compute: |
  y = sum(x * w, D)
  place = index(A) * B
---
name: Flatten
inputs: {x: "int32[*A, *B@axis]"}
attributes: {axis: int}
outputs: {y: "int64[*A]"}
compute: y = sum(x * index(B), B)
---
name: Products
inputs: {x: "int32[groups*C, H*2]"}
attributes: {groups: int}
outputs: {shuffled: "int32[C*groups, 2*H]", swapped: "int32[groups*C, H, 2]", three: "int64[3, H]"}
compute: |
  shuffled = x
  even, odd = unstack(x, 2)
  swapped = stack(odd, even)
  three = stack(sum(x, groups, C, 2), index(H), C) * (index(3) + 1)
---
name: Convolution
inputs: {x: "float32[H]", w: "float32[K]"}
attributes:
  pads: {type: ints, default: [0, 0], length: 2}
  stride: {type: int, default: 1, min: 1}
dims:
  OH: (H + pads[0] + pads[1] - K) // stride + 1
require:
  - K <= 5 and not stride > H
outputs: {y: "float32[OH]"}
compute: y = sum(take(x, H=index(OH) * stride + index(K) - pads[0], fill=0) * w, K)
---
name: Square
inputs: {x: "int32[N, M]"}
dims: {M: N}
outputs: {transposed: "int32[M, N]", diagonal: "int32[N]"}
compute: |
  transposed = x
  diagonal = take(x, M=index(N))
---
name: Choices
inputs: {x: "int32[N]", y: "float32[M]"}
attributes: {bits: ints, wide: bool}
outputs: {picked: "int64[N]", count: "float32[]"}
compute: |
  a = x if bits[0] == 1 else -x
  b = a + 1 if bits[1] == 1 else a
  c = b * 3 if bits[2] == 1 else b
  picked = 60 // c if bits[3] == 1 else c
  count = sum((y if wide else 3) / 2, M)
---
name: Names
types: {F: [float32]}
inputs: {cos: "F[EOF]", lambda: "F[EOF]", call: "F[errno]", "int": "F[]"}
attributes:
  class: {type: int, default: 2}
  NULL: {type: float, default: 0.5}
  g: {type: bool, default: true}
outputs: {std: "F[EOF]", sum: "F[]", t1: "int64[errno]"}
compute: |
  load = cos(cos * 0) * lambda_
  share = load * load
  M_PI = max(call, errno)
  eof = share + share * M_PI
  std = eof * class_ + NULL if g else eof
  sum = sum(std, EOF) + int_
  t1 = index(errno) + EOF
