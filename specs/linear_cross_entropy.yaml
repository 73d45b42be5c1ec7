name: LinearCrossEntropy
doc: |
  `CrossEntropy` of a linear layer's output. The kernel never stores the logits whole.
types:
  T: [float32, float64, float16, bfloat16]
inputs:
  x: T[..., D]
  weight: {type: "T[V, D]", doc: "As `torch.nn.Linear` has it."}
  target: {type: "int64[...]", range: [0, V - 1]}
attributes:
  ignore_index: {type: int, default: -100, doc: "A row with this target has a loss of 0, and a zero gradient."}
outputs:
  loss: T[...]
compute: |
  is_ignored = target == ignore_index
  logits = sum(x * weight, D)
  # The class, checked. Its logit comes from the same product as the others, so the loss is never negative.
  chosen = take(index(V), V=where(is_ignored, 0, target))
  loss = where(is_ignored, 0, logsumexp(logits, V) - sum(where(index(V) == chosen, logits, 0), V))
examples:
  - inputs: {x: [[1, 2], [3, 4]], weight: [[2, 0], [0, 1]], target: [1, -100]}
    outputs: {loss: [0.6931472, 0]}
reference: oracles.py:linear_cross_entropy
