#include "opgen/host/invoke.h"

#include <algorithm>
#include <memory>

#include "opgen/host/cuda.h"
#include "opgen/host/isa.h"
#include "opgen/host/outputs.h"
#include "opgen/host/solution.h"
#include "opgen/message.h"

namespace opgen {

void Node::start(const Definition& definition, int signature, const Attribute* values, bool on_cuda) {
  const int isa = static_cast<int>(active_isa());
  const CudaKernels own{definition.name, definition.kernels[isa], definition.prepares[isa]};
  const CudaKernels* const chosen = on_cuda ? cuda_kernels_of(definition.name) : &own;
  if (!chosen || !chosen->kernels) fail("this library has no such kernel");
  op = &definition;
  dtypes = nth(definition.signatures, signature).begin();
  kernel = chosen->kernels[signature];
  is_cuda = on_cuda;
  attributes = values;
  if (chosen->prepares) state = chosen->prepares[signature](values);
}

Node::~Node() {
  if (state.object) state.release(state.object);
  delete first_solution.load();
}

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
                                    Span<Tensor> inputs, Tensor* outputs, int output_count, Arena& arena) {
  const Definition& op = *node.op;
  if (!outputs) {
    output_count = rule.count_outputs(kUnknown);
    outputs = arena.take<Tensor>(output_count);
    std::fill_n(outputs, output_count, Tensor{true});
  } else if (!op.is_math) {
    rule.count_outputs(output_count);
  }
  bool has_work = !op.is_math;
  for (int index = 0; index < output_count; ++index) {
    const TensorType& type = output_at(op, index);
    if (!op.is_math && rule.is_dynamic(type)) continue;
    const Shape shape = outputs[index].shape = shapes ? shapes[index] : rule.shape_of(type);
    if (!outputs[index].present) continue;
    has_work |= volume(shape) > 0;
    outputs[index].data = allocate_output(host, type, index, shape);
  }
  if (!has_work) return;
  node.kernel({host, rule, arena, inputs, outputs, node.attributes, rule.sizes(), output_count, node.state.object});
  for (int index = 0; !op.is_math && index < output_count; ++index) {
    if (outputs[index].present && !outputs[index].shape.data()) {
      fail("output '", output_label(op, index), "' has a dynamic size, but the body did not call allocate on it");
    }
  }
}

void invoke(const Node& node, Host& host, Tensor* inputs, int input_count, Tensor* outputs, int output_count,
            Arena& arena) {
  const Definition& op = *node.op;
  if (Solution* const known =
          op.is_math && input_count == count(op.inputs) ? known_solution(node, inputs, input_count) : nullptr) {
    return run_kernel(node, host, known->rule, known->outputs, {inputs, input_count}, outputs, output_count, arena);
  }
  ShapeRule rule(op, node.attributes, inputs, input_count, arena);
  run_kernel(node, host, rule, nullptr, {inputs, input_count}, outputs, output_count, arena);
}

void invoke_stage(const Node& node, Kernel stage, Host& host, Tensor* inputs, int input_count, Tensor* outputs,
                  Arena& arena) {
  const auto run = [&](ShapeRule& rule) {
    stage({host, rule, arena, {inputs, input_count}, outputs, node.attributes, rule.sizes(), 0, nullptr});
  };
  const int own = count(node.op->inputs);
  if (Solution* const known = known_solution(node, inputs, own)) return run(known->rule);
  ShapeRule rule(*node.op, node.attributes, inputs, own, arena);
  run(rule);
}

}  // namespace opgen
