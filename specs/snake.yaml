name: Snake
doc: The periodic activation of neural audio codecs, `x + sin(alpha * x)^2 / alpha`.
types:
  T: [float32, float64, float16]
inputs:
  x: T[N, C, ...]
  alpha:
    type: T[C]
    range: [0.1, 2]
    doc: The frequency of each channel. At 0 the result is `x`, which is its limit.
outputs:
  y: T[N, C, ...]
compute: |
  wave = sin(alpha * x)
  y = x + wave * wave * where(alpha == 0, 0, 1 / alpha)
examples:
  - inputs: {x: [[[0, 1], [1, 2]]], alpha: [1, 0.5]}
    outputs: {y: [[[0, 1.708073], [1.459698, 3.416147]]]}
reference: oracles.py:snake
