name: NmsRotated
doc: |
  Greedy non-maximum suppression of rotated boxes. Boxes are visited from the highest score down, equal scores in
  their given order. One is kept unless its IoU with a kept box is above `iou_threshold`.

  A box with no area overlaps nothing. A NaN score, a negative size or a coordinate that is not finite is an error.
types:
  T: [float32, float64]
inputs:
  boxes:
    type: T[N, 5]
    doc: "`[x, y, width, height, angle]`: the centre, the size, and radians from the x axis towards the y axis."
  scores: T[N]
attributes:
  iou_threshold: {type: float, default: 0.5, min: 0, max: 1}
dims: {K: dynamic}
outputs:
  keep: {type: "int64[K]", doc: "The boxes that are kept, best first."}
include: [rotated_boxes.h]
cpp: |
  for (int64_t i = 0; i < N; ++i) {
    OPGEN_CHECK(!std::isnan(scores(i)), "score ", i, " is NaN");
    for (int k = 0; k < 5; ++k) OPGEN_CHECK(std::isfinite(boxes(i, k)), "box ", i, " holds ", boxes(i, k));
    const T width = boxes(i, 2), height = boxes(i, 3);
    OPGEN_CHECK(width >= 0 && height >= 0, "box ", i, " has the negative size ", width, " x ", height);
  }
  std::vector<int64_t> order(N);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return scores(a) > scores(b); });

  std::vector<RotatedBox> kept;
  for (const int64_t i : order) {
    const RotatedBox box(boxes(i, 0), boxes(i, 1), boxes(i, 2), boxes(i, 3), boxes(i, 4));
    const auto suppresses = [&](const RotatedBox& better) { return iou_exceeds(better, box, iou_threshold); };
    if (std::none_of(kept.begin(), kept.end(), suppresses)) {
      order[kept.size()] = i;
      kept.push_back(box);
    }
  }
  keep.allocate({kept.size()});
  std::copy_n(order.begin(), kept.size(), keep.data());
examples:
  - inputs:
      boxes: [[0, 0, 4, 2, 0], [0, 0, 2, 4, 1.5], [0, 0, 4, 2, 1.5], [9, 9, 1, 1, 0]]
      scores: [0.5, 0.875, 0.75, 0.25]
    outputs: {keep: [1, 2, 3]}
reference: oracles.py:nms_rotated
