name: Normalise
types: {T: [float32, float16]}
inputs: {x: "T[..., D]", weight: "T[D]"}
outputs: {y: "T[..., D]"}
compute: y = x * rsqrt(mean(x * x, D) + 0.001) * weight
reference: oracles.py:normalise
---
name: Pick
inputs:
  table: float32[V, D]
  ids: {type: "int64[N]", range: [0, V - 1]}
outputs: {y: "float32[N, D]"}
compute: y = take(table, V=ids)
reference: oracles.py:pick
---
name: Total
inputs: {x: "float32[N]"}
outputs: {y: "float32[]"}
compute: y = sum(x, N)
reference: oracles.py:total
---
name: Unpack
inputs: {codes: "int4[N]"}
outputs: {halves: "int4[N]"}
compute: halves = codes // 2
---
name: Awkward
doc: Names that generated CUDA uses itself.
inputs:
  team: float32[Int, kLanes]
  kernel_run_1: float32[kLanes]
attributes:
  grid: {type: float, default: 2}
  cudaHostAllocMapped: {type: ints, default: [1, 0], length: 2}
outputs:
  device: float32[Int]
compute: |
  faults = take(kernel_run_1, kLanes=index(kLanes) + cudaHostAllocMapped[0], fill=0)
  device = sum(team * faults, kLanes) * grid
---
name: Shuffle
doc: A state that is read across, so that each step fills another buffer.
inputs: {x: "float32[N, D]"}
attributes: {rounds: {type: int, default: 3, min: 0, max: 4}}
outputs: {y: "float32[N, D]"}
compute: |
  y = x
  for t in range(rounds):
    y = take(y, D=D - 1 - index(D)) + x
