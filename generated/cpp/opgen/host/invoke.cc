#include "opgen/host/invoke.h"

#include <memory>

#include "opgen/host/isa.h"
#include "opgen/host/outputs.h"
#include "opgen/host/solution.h"
#include "opgen/message.h"

namespace opgen {

void Node::choose(const Definition& definition, int signature) {
  op = &definition;
  dtypes = nth(definition.signatures, signature).begin();
  kernel = definition.kernels[static_cast<int>(active_isa())][signature];
}

Node::~Node() { delete first_solution.load(); }

// Null if this call has other shapes than the first valid one had.
static Solution* known_solution(const Node& node, Tensor* inputs, int input_count) {
  Solution* solution = node.first_solution.load(std::memory_order_acquire);
  if (!solution) {
    auto made = std::make_unique<Solution>(node, inputs, input_count);
    if (node.first_solution.compare_exchange_strong(solution, made.get())) solution = made.release();
  }
  return solution->adopt(inputs, input_count) ? solution : nullptr;
}

// `shapes` are those of the outputs, if they are known already.
OPGEN_INLINE static void run_kernel(const Node& node, Host& host, ShapeRule& rule, const Shape* shapes,
                                    Span<Tensor> inputs, Tensor* outputs, Arena& arena) {
  const Definition& op = *node.op;
  bool has_work = !op.is_math;
  for (int index = 0; index < count(op.outputs); ++index) {
    const TensorType& type = nth(op.outputs, index);
    if (!op.is_math && rule.is_dynamic(type)) continue;
    const Shape shape = outputs[index].shape = shapes ? shapes[index] : rule.shape_of(type);
    if (!outputs[index].present) continue;
    has_work |= volume(shape) > 0;
    outputs[index].data = allocate_output(host, type, index, shape);
  }
  if (has_work) node.kernel({host, rule, arena, inputs, outputs, node.attributes, rule.sizes()});
}

void invoke(const Node& node, Host& host, Tensor* inputs, int input_count, Tensor* outputs, Arena& arena) {
  const Definition& op = *node.op;
  if (Solution* const known =
          op.is_math && input_count == count(op.inputs) ? known_solution(node, inputs, input_count) : nullptr) {
    return run_kernel(node, host, known->rule, known->outputs, {inputs, input_count}, outputs, arena);
  }
  ShapeRule rule(op, node.attributes, inputs, input_count, arena);
  run_kernel(node, host, rule, nullptr, {inputs, input_count}, outputs, arena);
  for (int index = 0; index < count(op.outputs); ++index) {
    if (outputs[index].present && !outputs[index].shape.data()) {
      fail("output '", nth(op.outputs, index).name, "' has a dynamic size, but the body did not call allocate on it");
    }
  }
}

}  // namespace opgen
