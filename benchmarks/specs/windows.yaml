name: DepthwiseConv
inputs:
  x: float32[N, C, H, W]
  w: float32[C, 1, KH, KW]
  bias: float32[C]
attributes:
  stride: {type: int, default: 1, min: 1}
  pad: {type: int, default: 0, min: 0}
dims:
  OH: (H + 2 * pad - KH) // stride + 1
  OW: (W + 2 * pad - KW) // stride + 1
outputs:
  y: float32[N, C, OH, OW]
compute: |
  row = index(OH) * stride + index(KH) - pad
  column = index(OW) * stride + index(KW) - pad
  y = sum(take(x, H=row, W=column, fill=0) * w, KH, KW) + bias
---
name: CausalConv
inputs:
  x: float32[N, C, L]
  w: float32[C, 1, K]
  bias: float32[C]
outputs:
  y: float32[N, C, L]
compute: |
  y = sum(take(x, L=index(L) + index(K) - (K - 1), fill=0) * w, K) + bias
---
name: MeanPool
inputs:
  x: float32[N, C, H, W]
attributes:
  size: {type: int, min: 1}
dims: {OH: H // size, OW: W // size, KH: size, KW: size}
outputs:
  y: float32[N, C, OH, OW]
compute: |
  y = mean(take(x, H=index(OH) * size + index(KH), W=index(OW) * size + index(KW)), KH, KW)
---
name: DilatedMaximum
inputs:
  x: float32[N, C, H, W]
attributes:
  dilation: {type: int, min: 1}
dims: {KH: 5, KW: 5}
outputs:
  y: float32[N, C, H, W]
compute: |
  near = take(x, H=index(H) + (index(KH) - 2) * dilation, W=index(W) + (index(KW) - 2) * dilation, fill=-inf)
  y = max(near, KH, KW)
