// Spares a call the checks of its shapes, when an earlier call had the same ones.
#pragma once

#include "opgen/host/attributes.h"
#include "opgen/host/invoke.h"
#include "opgen/host/shape_rule.h"

namespace opgen {

// A math op's shape rule, solved for one set of input shapes. A math kernel only reads its rule.
struct Solution {
  Solution(const Node& node, const Tensor* given, int input_count)
      : inputs(shapes_only(given, input_count, arena)),
        rule(*node.op, node.attributes, inputs, input_count, arena),
        outputs(arena.take<Shape>(node.op->outputs.size())) {
    for (int index = 0; index < count(node.op->outputs); ++index) {
      outputs[index] = rule.shape_of(nth(node.op->outputs, index));
    }
  }

  static Tensor* shapes_only(const Tensor* given, int input_count, Arena& arena) {
    Tensor* const copy = arena.take<Tensor>(input_count);
    for (int index = 0; index < input_count; ++index) {
      copy[index] = {given[index].present, nullptr, copied(given[index].shape, arena)};
    }
    return copy;
  }

  // If these inputs have the solved shapes, they get the solved `batch` too.
  bool adopt(Tensor* given, int input_count) const {
    for (int index = 0; index < input_count; ++index) {
      const Tensor& solved = inputs[index];
      if (given[index].present != solved.present || given[index].shape.size() != solved.shape.size()) return false;
      for (int64_t axis = 0; axis < solved.shape.size(); ++axis) {
        if (given[index].shape[axis] != solved.shape[axis]) return false;
      }
    }
    for (int index = 0; index < input_count; ++index) given[index].batch = inputs[index].batch;
    return true;
  }

  LocalArena<512> arena;
  Tensor* inputs;
  ShapeRule rule;
  Shape* outputs;
};

}  // namespace opgen
