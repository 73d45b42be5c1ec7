name: MatrixProduct
inputs:
  a: float32[N, K]
  b: float32[K, M]
outputs:
  y: float32[N, M]
compute: |
  y = sum(a * b, K)
---
name: DenseGelu
inputs:
  x: float32[..., K]
  w: float32[K, M]
  bias: float32[M]
outputs:
  y: float32[..., M]
compute: |
  h = sum(x * w, K) + bias
  y = 0.5 * h * (1 + erf(h * sqrt(0.5)))
---
name: LinearGelu
inputs:
  x: float32[..., K]
  w: float32[M, K]
  bias: float32[M]
outputs:
  y: float32[..., M]
compute: |
  h = sum(x * w, K) + bias
  y = 0.5 * h * (1 + erf(h * sqrt(0.5)))
---
name: LinearOfBytes
inputs:
  x: float32[N, G*J]
  w: uint8[M, G, J]
  scales: float32[M, G]
outputs:
  y: float32[N, M]
compute: |
  y = sum(x * ((w - 128) * scales), G, J)
---
name: LinearOfNibbles
inputs:
  x: float32[N, G*J*2]
  w: uint8[M, G, J]
  scales: float32[M, G]
outputs:
  y: float32[N, M]
compute: |
  weights = (stack(w % 16, w // 16) - 8) * scales
  y = sum(x * weights, G, J, 2)
---
name: LinearOfInt4
inputs:
  x: float32[N, G*J]
  w: int4[M, G, J]
  scales: float32[M, G]
outputs:
  y: float32[N, M]
compute: |
  y = sum(x * (w * scales), G, J)
---
name: NearestCentroid
inputs:
  x: float32[N, D]
  centroids: float32[M, D]
outputs:
  nearest: int64[N]
compute: |
  nearest = argmin(sum((x - centroids) ** 2, D), M)
