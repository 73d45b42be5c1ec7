// What a running kernel may ask of its call: threads, an output of dynamic size, and an omitted input's shape.
#include <atomic>
#include <exception>
#include <mutex>

#include "opgen/host/attributes.h"
#include "opgen/host/outputs.h"
#include "opgen/host/shape_rule.h"
#include "opgen/message.h"

namespace opgen {

void Call::run(int64_t count, Task task, const void* context) const {
  // An exception that leaves one of ONNX Runtime's workers hangs the session.
  struct Guarded {
    Task task;
    const void* context;
    mutable std::atomic<bool> has_failed{false};
    mutable std::exception_ptr error{};
  } const guarded{task, context};
  const Task guard = [](const void* pointer, int64_t index) {
    const Guarded& self = *static_cast<const Guarded*>(pointer);
    try {
      if (!self.has_failed.load(std::memory_order_relaxed)) self.task(self.context, index);
    } catch (...) {
      if (!self.has_failed.exchange(true)) self.error = std::current_exception();
    }
  };
  host.run(count, guard, &guarded);
  if (guarded.error) std::rethrow_exception(guarded.error);
}

void Call::allocate(int output, Shape shape) const {
  const TensorType& type = output_at(rule.op(), output);
  // A body may allocate from within parallel_for.
  const std::lock_guard lock(rule.mutex());
  if (!rule.is_dynamic(type)) fail("output '", type.name, "' has no dynamic size, so it is allocated already");
  if (outputs[output].shape.data()) fail("output '", output_label(rule.op(), output), "' is allocated twice");
  shape = copied(shape, arena);
  rule.accept_output(output, shape);
  if (outputs[output].present) outputs[output].data = allocate_output(host, type, output, shape);
  outputs[output].shape = shape;
}

Shape Call::shape_of_omitted(int input) const {
  const TensorType& type = nth(rule.op().inputs, input);
  if (rule.is_dynamic(type)) fail("input '", type.name, "' has a dynamic size, so its default has no shape");
  return rule.shape_of(type);
}

}  // namespace opgen
