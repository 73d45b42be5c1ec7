name: Gru
inputs:
  x: float32[L, B, D]
  w: float32[1, 3*H, D]
  r: float32[1, 3*H, J]
  bias: float32[1, 2*3*H]
dims: {J: H}
outputs:
  y: float32[L, 1, B, H]
compute: |
  input_bias, state_bias = unstack(bias, 2)
  h = 0.0
  for t in range(L):
      xz, xr, xn = unstack(sum(x[t] * w, D) + input_bias, 3)
      hz, hr, hn = unstack(sum(take(h, H=index(J)) * r, J) + state_bias, 3)
      keep = sigmoid(xz + hz)
      h = (1 - keep) * tanh(xn + sigmoid(xr + hr) * hn) + keep * h
      y[t] = h
---
name: GruByGates
inputs:
  x: float32[B, L, D]
  wz: float32[D, H]
  wr: float32[D, H]
  wn: float32[D, H]
  uz: float32[J, H]
  ur: float32[J, H]
  un: float32[J, H]
dims: {J: H}
outputs:
  y: float32[B, L, H]
compute: |
  def recurrent(h, u, H, J):
      return sum(take(h, H=index(J)) * u, J)

  xz, xr, xn = sum(x * wz, D), sum(x * wr, D), sum(x * wn, D)
  h = 0.0
  for t in range(L):
      keep = sigmoid(xz[t] + recurrent(h, uz, H, J))
      reset = sigmoid(xr[t] + recurrent(h, ur, H, J))
      h = (1 - keep) * tanh(xn[t] + recurrent(reset * h, un, H, J)) + keep * h
      y[t] = h
---
name: Lstm
inputs:
  x: float32[L, B, D]
  w: float32[1, 4*H, D]
  r: float32[1, 4*H, J]
dims: {J: H}
outputs:
  y: float32[L, 1, B, H]
compute: |
  h, c = 0.0, 0.0
  for t in range(L):
      write, read, keep, new = unstack(sum(x[t] * w, D) + sum(take(h, H=index(J)) * r, J), 4)
      c = sigmoid(keep) * c + sigmoid(write) * tanh(new)
      h = sigmoid(read) * tanh(c)
      y[t] = h
