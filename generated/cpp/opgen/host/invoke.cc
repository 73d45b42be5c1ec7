#include "opgen/host/invoke.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <stdexcept>

#ifdef OPGEN_HAS_AVX2
#include <cpuid.h>
#endif

#include "opgen/globals.h"
#include "opgen/host/attributes.h"
#include "opgen/message.h"

namespace opgen {

namespace {

constexpr size_t kBlockHeader = 64;

Isa best_isa() {
#if defined(OPGEN_EMULATE_AVX512)
  return Isa::avx512;
#elif defined(OPGEN_HAS_AVX2)
  __builtin_cpu_init();
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c)) return Isa::baseline;
#ifdef OPGEN_HAS_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    return Isa::avx512;
  }
#endif
  return Isa::avx2;
#else
  return Isa::baseline;
#endif
}

Isa choose_isa() {
  const char* const cap = std::getenv("OPGEN_ISA");
  if (!cap || !*cap) return best_isa();
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (std::string_view(cap) == name_of(isa)) return std::min(isa, best_isa());
  }
  fail("OPGEN_ISA must be baseline, avx2 or avx512, but is '", cap, "'");
}

// Hosts hand messages on as C strings, and Python decodes them strictly.
std::string printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size();) {
    const auto byte = [&](size_t k) { return i + k < text.size() ? static_cast<unsigned char>(text[i + k]) : 0u; };
    const unsigned lead = byte(0), second = byte(1);
    const size_t length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    bool is_valid = lead != 0 && (lead < 0x80 || (lead >= 0xc2 && lead <= 0xf4));
    for (size_t k = 1; k < length; ++k) is_valid &= (byte(k) & 0xc0) == 0x80;
    is_valid &= !(lead == 0xe0 && second < 0xa0) && !(lead == 0xed && second >= 0xa0);
    is_valid &= !(lead == 0xf0 && second < 0x90) && !(lead == 0xf4 && second >= 0x90);
    constexpr char kDigits[] = "0123456789abcdef";
    result +=
        is_valid ? std::string(text.substr(i, length)) : std::string{'\\', 'x', kDigits[lead >> 4], kDigits[lead & 15]};
    i += is_valid ? length : 1;
  }
  return result;
}

void* allocate_output(Host& host, const TensorType& type, int output, Shape shape) {
  try {
    return host.allocate(output, shape);
  } catch (const std::exception& error) {
    fail("cannot allocate output '", type.name, "', of shape ", shape, ": ", error.what());
  }
}

}  // namespace

void fail_with(std::string_view message) { throw std::invalid_argument(printable(message)); }

void fail_item(const char* list, int64_t position, int64_t length) {
  fail("attribute '", list, "' must have an item ", position, ", but has length ", length);
}

std::string current_error(const char* subject) {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return joined(subject, ": out of memory");
  } catch (const std::exception& error) {
    return printable(joined(subject, ": ", error.what()));
  } catch (...) {
    return joined(subject, ": the kernel threw something that is not a std::exception");
  }
}

const char* name_of(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

void construct(const DeferredGlobals& globals) {
  for (const Hook* each = globals.destructors; *each; ++each) std::atexit(*each);
  for (const Hook* each = globals.constructors; *each; ++each) (*each)();
}

Isa active_isa() {
  static const Isa isa = [] {
    const Isa chosen = choose_isa();
    construct_globals(chosen);
    return chosen;
  }();
  return isa;
}

void* Arena::allocate(size_t bytes) {
  void* block = nullptr;
  if (bytes > SIZE_MAX / 2 || posix_memalign(&block, kBlockHeader, kBlockHeader + bytes) != 0) throw std::bad_alloc();
  *static_cast<void**>(block) = blocks_;
  blocks_ = block;
  return static_cast<char*>(block) + kBlockHeader;
}

void Arena::release() {
  while (void* const block = blocks_) {
    blocks_ = *static_cast<void**>(block);
    std::free(block);
  }
}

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
  const TensorType& type = nth(rule.op().outputs, output);
  // A body may allocate from within parallel_for.
  const std::lock_guard lock(rule.mutex());
  if (!rule.is_dynamic(type)) fail("output '", type.name, "' has no dynamic size, so it is allocated already");
  if (outputs[output].shape.data()) fail("output '", type.name, "' is allocated twice");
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

void Node::choose(const Definition& definition, int signature) {
  op = &definition;
  dtypes = nth(definition.signatures, signature).begin();
  kernel = definition.kernels[static_cast<int>(active_isa())][signature];
}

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
