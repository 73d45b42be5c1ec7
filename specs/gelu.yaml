name: Gelu
doc: The Gaussian error linear unit of `x + bias`.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: T[..., D]
  bias:
    type: T[D]
    default: 0
    doc: Added first.
attributes:
  approximate:
    type: string
    default: none
    choices: [none, tanh]
    doc: "`tanh` selects the tanh approximation, in place of the error function."
outputs:
  y: T[..., D]
compute: |
  h = x + bias
  exact = 0.5 * h * (1 + erf(h * sqrt(0.5)))
  # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its accuracy where h is negative.
  fast = h * sigmoid(h * (sqrt(8 / pi) + sqrt(8 / pi) * 0.044715 * (h * h)))
  y = fast if approximate == "tanh" else exact
examples:
  - inputs: {x: [-1, 0, 2]}
    outputs: {y: [-0.158655, 0, 1.9545]}
  - inputs: {x: [-1, 0, 2], bias: [0, 1, 0]}
    attributes: {approximate: tanh}
    outputs: {y: [-0.158808, 0.841192, 1.954598]}
reference: oracles.py:gelu
