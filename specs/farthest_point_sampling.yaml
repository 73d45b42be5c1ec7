name: FarthestPointSampling
doc: |
  Picks `samples` different points of each cloud: point 0, and then each time the point farthest from all those
  picked so far. Of equally far points, the first wins. A coordinate that is not finite is an error.
types:
  T: [float32, float64]
inputs:
  points: T[B, N, D]
attributes:
  samples: {type: int, min: 0}
require:
  - samples <= N
outputs:
  indices: int64[B, samples]
include: [farthest_points.h]
cpp: |
  if (samples == 0) return;
  const int64_t clouds_per_task = 1 + 50000 / N / samples;
  parallel_for(B, clouds_per_task, [&](int64_t begin, int64_t end) {
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      pick_farthest(points.data() + cloud * N * D, N, D, samples, &indices(cloud, 0));
    }
  });
examples:
  - inputs: {points: [[[0, 0], [1, 0], [10, 0], [4, 0]]]}
    attributes: {samples: 3}
    outputs: {indices: [[0, 2, 3]]}
reference: oracles.py:farthest_point_sampling
