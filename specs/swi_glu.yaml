name: SwiGlu
doc: Splits the last axis in half, and gates the second half by the SiLU of the first.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: T[..., 2*H]
outputs:
  y: T[..., H]
compute: |
  gate, up = unstack(x, 2)
  y = gate * sigmoid(gate) * up
examples:
  - inputs: {x: [[0, 1, 5, 2]]}
    outputs: {y: [[0, 1.462117]]}
reference: oracles.py:swi_glu
