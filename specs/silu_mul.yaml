name: SiluMul
doc: Gates one projection by the SiLU of another. `SwiGlu` takes the two as halves of one tensor.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  gate: T[...]
  up: T[...]
outputs:
  y: T[...]
compute: |
  y = silu(gate) * up
examples:
  - inputs: {gate: [0, 1], up: [5, 2]}
    outputs: {y: [0, 1.4621172]}
reference: oracles.py:silu_mul
