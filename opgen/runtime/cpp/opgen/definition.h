// An op as constant data. One generated definition drives its checks, allocation, inference and registration.
#pragma once

#include "opgen/formula.h"

namespace opgen {

// In a definition, the items of a braced list live as long as the definition.
template <class T>
using List = std::initializer_list<T>;

constexpr int kNone = -1;

// A named size, by its place among the op's sizes, or a fixed one.
struct Factor {
  int size;
  int64_t fixed = 0;
};

constexpr Factor fixed_factor(int64_t size) { return {kNone, size}; }

// One item of a tensor's type: a stored axis with its factors, or a group of axes.
struct Item {
  const char* text;
  List<Factor> factors;
  int group = kNone;
  // The attribute that says where it starts.
  int at = kNone;
};

struct Formula {
  const char* text = nullptr;
  List<int> sizes = {};
  List<int> attributes = {};
  int64_t (*evaluate)(const int64_t* sizes, const Attribute* attributes) = nullptr;
};

enum class Presence { required, optional, variadic };

struct TensorType {
  const char* name;
  const char* text;
  Presence presence;
  List<Item> items;
  // Of a variadic output's tensors, unless the node decides.
  Formula count = {};
};

// `alias` is a formula that only names another size, and so can pass on a symbol.
enum class Origin { input, attribute, formula, alias, dynamic, broadcast, equal_batch };

struct Size {
  const char* name;
  Origin origin;
  Formula formula = {};
};

// Reads or checks one axis of an input or, with no input, evaluates the formula of the size `item`.
struct Step {
  int input;
  int item;
};

enum class AttributeKind { integer, real, text, integers, reals, tensor, texts };

struct AttributeType {
  const char* name;
  AttributeKind kind;
  // Null if the attribute is required.
  Attribute (*fallback)();
  // What `accepts` asks of the value, or of each item of a list.
  const char* expected = nullptr;
  bool (*accepts)(const Attribute&) = nullptr;
  int64_t length = kNone;
  DType dtype = DType::undefined;
  // For a `dtype` attribute, the place in each signature that it must equal.
  int chooses = kNone;
};

enum class Isa { baseline, avx2, avx512 };

struct Definition {
  const char* name;
  const char* domain;
  int version;
  // A second name, if ONNX Runtime can take the first for one of its own ops.
  const char* alias;
  List<TensorType> inputs;
  List<TensorType> outputs;
  List<AttributeType> attributes;
  List<Size> sizes;
  // The required inputs, in the order in which their groups can be told apart.
  List<int> placing;
  List<Step> steps;
  List<Formula> requirements;
  // For each type combination, the dtypes of the inputs, of the outputs, and of the `dtype` attributes.
  List<List<DType>> signatures;
  // For each instruction set, a kernel for each signature.
  const Kernel* kernels[3];
  // Math has nothing to do when no output has elements. A C++ body runs all the same.
  bool is_math;
  // Laid out as `kernels`, if the op has a `prepare`.
  const Prepare* prepares[3] = {};
};

struct Registry {
  const char* name;
  List<const Definition*> ops;
};

extern const Registry registry;

// An op's derived gradient. Each stage is a kernel that takes the op's inputs and sizes, and then tensors of its own.
struct Gradient {
  const char* op;
  List<int> signatures;
  const char* plan;
  int stages;
  // For each instruction set, the stages of each of `signatures`.
  const Kernel* kernels[3];
};

extern const List<Gradient> gradients;

// The CUDA kernels of an op, or the stages of its gradient for some signatures. They are laid out as the CPU's are.
struct CudaKernels {
  const char* op;
  const Kernel* kernels;
  const Prepare* prepares = nullptr;
  List<int> signatures = {};
};

extern const List<CudaKernels> cuda_ops, cuda_gradients;

}  // namespace opgen

#define OPGEN_DECLARE_TABLE(Function, table)            \
  namespace opgen {                                     \
  namespace baseline { extern const Function table[]; } \
  namespace avx2 { extern const Function table[]; }     \
  namespace avx512 { extern const Function table[]; }   \
  }

#define OPGEN_DECLARE_KERNELS(table) OPGEN_DECLARE_TABLE(Kernel, table)

#if defined(OPGEN_HAS_BASELINE) && !defined(OPGEN_ONLY_CUDA)
#define OPGEN_BASELINE_KERNELS(table) baseline::table
#else
#define OPGEN_BASELINE_KERNELS(table) nullptr
#endif
#ifdef OPGEN_HAS_AVX2
#define OPGEN_AVX2_KERNELS(table) avx2::table
#else
#define OPGEN_AVX2_KERNELS(table) nullptr
#endif
#ifdef OPGEN_HAS_AVX512
#define OPGEN_AVX512_KERNELS(table) avx512::table
#else
#define OPGEN_AVX512_KERNELS(table) nullptr
#endif
#define OPGEN_KERNELS(table) {OPGEN_BASELINE_KERNELS(table), OPGEN_AVX2_KERNELS(table), OPGEN_AVX512_KERNELS(table)}
