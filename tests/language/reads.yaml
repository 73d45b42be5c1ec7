name: Take
inputs: {x: "float32[H, W]", i: "int64[N]", j: "int64[N]"}
attributes: {strict: bool}
outputs: {y: "float32[N]"}
compute: y = take(x, H=i, W=j) if strict else take(x, H=i, W=j, fill=-1 - index(N))
---
name: TakeComputed
inputs: {x: "float32[D]", at: "float32[N]"}
attributes: {shift: int}
outputs: {y: "float32[N]", shifted: "float32[D]", running: "float32[N]"}
compute: |
  y = take(x, D=cast(at, int64), fill=-1)
  shifted = take(x, D=index(D) + shift, fill=-1)
  running = take(cumsum(x, D), D=cast(at, int64), fill=-1)
---
name: Scan
inputs:
  a: float32[L]
  b: float32[L, C]
  state: {type: "float32[C]", default: 0}
outputs: {h: "float32[L, C]", final: "float32[C]", positives: "int64[L, C]", powers: "int64[L]"}
compute: |
  h = scan(a, b, L, initial=state)
  final = take(h, L=L - 1, fill=state)
  positives = cumsum(b > 0, L)
  powers = scan(4, 0, L, initial=1)
