name: CrossEntropy
doc: |
  The loss of each row of logits against its class. A class outside the row is an error, unless it is `ignore_index`.
  For torch's mean, divide the sum of the losses by the number of rows that are not ignored.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  logits: T[..., V]
  target: {type: "int64[...]", range: [0, V - 1]}
attributes:
  ignore_index: {type: int, default: -100, doc: "A row with this target has a loss of 0, and a zero gradient."}
outputs:
  loss: T[...]
compute: |
  is_ignored = target == ignore_index
  loss = where(is_ignored, 0, logsumexp(logits, V) - take(logits, V=where(is_ignored, 0, target)))
examples:
  - inputs: {logits: [[1, 1], [2, 3]], target: [0, -100]}
    outputs: {loss: [0.6931472, 0]}
reference: oracles.py:cross_entropy
