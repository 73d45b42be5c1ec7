// Adapts a node's attributes, tensors and thread pool to a kernel's.
#include <algorithm>
#include <list>
#include <vector>

#include "opgen/host/attributes.h"
#include "opgen/host/cuda.h"
#include "opgen/host/errors.h"
#include "opgen/host/ort.h"
#include "opgen/host/ort_memory.h"
#include "opgen/message.h"

namespace opgen::ort {

const OrtApi* api = nullptr;
NewerApi newer_api;

void fail_status(OrtStatus* status) {
  const std::string message = api->GetErrorMessage(status);
  api->ReleaseStatus(status);
  fail_with(message);
}

namespace {

std::string_view* read_strings(const OrtValue* value, size_t count, Arena& arena) {
  size_t bytes = 0;
  check(api->GetStringTensorDataLength(value, &bytes));
  char* const text = arena.take<char>(bytes);
  size_t* const starts = arena.take<size_t>(count + 1);
  if (count) check(api->GetStringTensorContent(value, text, bytes, starts, count));
  starts[count] = bytes;
  std::string_view* const views = arena.take<std::string_view>(count);
  for (size_t i = 0; i < count; ++i) views[i] = {text + starts[i], starts[i + 1] - starts[i]};
  return views;
}

Shape copy_shape(const OrtValue* value, ONNXTensorElementDataType& dtype, Arena& arena) {
  OrtTensorTypeAndShapeInfo* raw = nullptr;
  check(api->GetTensorTypeAndShape(value, &raw));
  const Owned<OrtTensorTypeAndShapeInfo> info(raw);
  size_t rank = 0;
  check(api->GetTensorElementType(raw, &dtype));
  check(api->GetDimensionsCount(raw, &rank));
  int64_t* const sizes = arena.take<int64_t>(rank);
  check(api->GetDimensions(raw, sizes, rank));
  return {sizes, static_cast<int64_t>(rank)};
}

// It may last no longer than the value. Its data is never null, which would mean that it is unknown.
OPGEN_INLINE Shape read_shape(const OrtValue* value, ONNXTensorElementDataType& dtype, Arena& arena) {
  const auto borrow_shape = newer_api.GetTensorElementTypeAndShapeDataReference;
  if (!borrow_shape) return copy_shape(value, dtype, arena);
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  check(borrow_shape(value, &dtype, &sizes, &rank));
  return {rank ? sizes : arena.take<int64_t>(0), static_cast<int64_t>(rank)};
}

// Returns the tensor's dtype, and reads its data only if that is `expected`.
OPGEN_INLINE DType read_tensor(const OrtValue* value, DType expected, Tensor& tensor, Arena& arena) {
  ONNXTensorElementDataType dtype{};
  tensor = {true, nullptr, read_shape(value, dtype, arena)};
  if (static_cast<DType>(dtype) != expected) return static_cast<DType>(dtype);
  if (expected == DType::string) {
    tensor.data = read_strings(value, static_cast<size_t>(volume(tensor.shape)), arena);
  } else {
    check(api->GetTensorMutableData(const_cast<OrtValue*>(value), &tensor.data));
  }
  return expected;
}

// The getters tell "missing" from "another type" only by wording, and the list getters accept any type as empty.
// So every getter is tried, and the one that finds something gives the type.
class KernelAttributes final : public AttributeSource {
 public:
  explicit KernelAttributes(const OrtKernelInfo* info) : info_(info) {}

  bool read(int, const AttributeType& type, Attribute& value, Arena& arena) override {
    using Kind = AttributeKind;
    for (const Kind kind :
         {Kind::integer, Kind::real, Kind::text, Kind::integers, Kind::reals, Kind::texts, Kind::tensor}) {
      if (!read_as(kind, type, value, arena)) continue;
      if (kind != type.kind) fail_attribute_type(type, joined(name_of(kind), " ", show(kind, value)));
      return true;
    }
    size_t length = 0;
    if (!succeeded(api->KernelInfoGetAttributeArray_int64(info_, type.name, nullptr, &length)) &&
        !succeeded(api->KernelInfoGetAttributeArray_float(info_, type.name, nullptr, &length))) {
      return false;
    }
    if (!is_list_kind(type.kind)) fail_attribute_type(type, "a list or a graph");
    if (type.kind == Kind::texts && !newer_api.KernelInfoGetAttributeArray_string) {
      fail("attribute '", type.name, "' is a list of strings, which needs ONNX Runtime 1.25 or later, but this is ",
           newer_api.runtime->GetVersionString());
    }
    return true;
  }

 private:
  template <class T, class Getter>
  bool read_list(Getter get, const char* name, Span<T>& list, Arena& arena) {
    size_t length = 0;
    if (!succeeded(get(info_, name, nullptr, &length)) || length == 0) return false;
    T* const items = arena.take<T>(length);
    check(get(info_, name, items, &length));
    list = {items, static_cast<int64_t>(length)};
    return true;
  }

  bool read_as(AttributeKind kind, const AttributeType& type, Attribute& value, Arena& arena) {
    switch (kind) {
      case AttributeKind::integer:
        return succeeded(api->KernelInfoGetAttribute_int64(info_, type.name, &value.integer));
      case AttributeKind::real: return succeeded(api->KernelInfoGetAttribute_float(info_, type.name, &value.real));
      case AttributeKind::integers:
        return read_list(api->KernelInfoGetAttributeArray_int64, type.name, value.integers, arena);
      case AttributeKind::reals:
        return read_list(api->KernelInfoGetAttributeArray_float, type.name, value.reals, arena);
      case AttributeKind::tensor: return read_constant(type, value.tensor, arena);
      case AttributeKind::texts: return read_texts(type.name, value.texts, arena);
      case AttributeKind::text: break;
    }
    Span<char> terminated;
    if (!read_list(api->KernelInfoGetAttribute_string, type.name, terminated, arena)) return false;
    value.text = {terminated.data(), static_cast<size_t>(terminated.size() - 1)};
    return true;
  }

  bool read_texts(const char* name, Span<std::string_view>& texts, Arena& arena) {
    const auto get = newer_api.KernelInfoGetAttributeArray_string;
    OrtAllocator* allocator = nullptr;
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    char** items = nullptr;
    size_t length = 0;
    if (!get || !succeeded(get(info_, name, allocator, &items, &length)) || length == 0) return false;
    std::string all;
    for (size_t i = 0; i < length; ++i) {
      all.append(items[i]).push_back('\0');
      allocator->Free(allocator, items[i]);
    }
    allocator->Free(allocator, items);
    texts = split_texts(copied(Span<char>(all.data(), static_cast<int64_t>(all.size())), arena), arena);
    return true;
  }

  bool read_constant(const AttributeType& type, Tensor& tensor, Arena& arena) {
    OrtAllocator* allocator = nullptr;
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    OrtValue* raw = nullptr;
    if (!succeeded(api->KernelInfoGetAttribute_tensor(info_, type.name, allocator, &raw))) return false;
    const Owned<OrtValue> owned(raw);
    const DType dtype = read_tensor(raw, type.dtype, tensor, arena);
    if (dtype != type.dtype) fail_attribute_type(type, joined("a tensor of ", name_of(dtype)));
    tensor.shape = copied(tensor.shape, arena);
    if (dtype != DType::string) {
      const size_t bytes = static_cast<size_t>(volume(tensor.shape)) * size_of(dtype);
      char* const copy = arena.take<char, 64>(bytes);
      std::copy_n(static_cast<const char*>(tensor.data), bytes, copy);
      tensor.data = copy;
    }
    return true;
  }

  const OrtKernelInfo* info_;
};

class OrtHost final : public Host {
 public:
  OrtHost(const Node& node, const NodeKernel::Constants& constants, OrtKernelContext* context)
      : node_(node), constants_(constants), context_(context) {}

  Packings* packings_of(int input) override {
    return static_cast<size_t>(input) < constants_.size() ? constants_[input].get() : nullptr;
  }

  template <class Run>
  void serve_on_cuda(OrtAllocator* allocator, const Run& run) {
    void* handle = nullptr;
    check(api->KernelContext_GetGPUComputeStream(context_, &handle));
    ProviderMemory memory(allocator, context_, handle);
    memory_ = &memory;
    on_stream(*this, {handle, kNone, Reporting::at_once}, run);
    memory_ = nullptr;
  }

  void* device_memory(size_t bytes) override { return memory_->take(bytes); }

  void* allocate(int output, Shape shape) override {
    OrtValue* value = nullptr;
    check(api->KernelContext_GetOutput(context_, output, shape.data(), shape.size(), &value));
    if (!value) fail("output '", output_label(*node_.op, output), "' is required, but is missing");
    if (node_.dtypes[count(node_.op->inputs) + lesser(output, count(node_.op->outputs) - 1)] == DType::string) {
      return strings_.emplace_back(value, volume(shape)).second.data();
    }
    void* data = nullptr;
    check(api->GetTensorMutableData(value, &data));
    return data;
  }

  void run(int64_t count, Task task, const void* context) override {
    std::pair<Task, const void*> work{task, context};
    const auto one = [](void* pointer, size_t index) {
      const auto& [function, data] = *static_cast<decltype(work)*>(pointer);
      function(data, static_cast<int64_t>(index));
    };
    check(api->KernelContext_ParallelFor(context_, one, static_cast<size_t>(count), 0, &work));
  }

  // The one way to write a string tensor that keeps an embedded NUL.
  void write_strings() {
    for (const auto& [value, strings] : strings_) {
      for (size_t i = 0; i < strings.size(); ++i) {
        char* buffer = nullptr;
        check(api->GetResizedStringTensorElementBuffer(value, i, strings[i].size(), &buffer));
        std::copy(strings[i].begin(), strings[i].end(), buffer);
      }
    }
  }

 private:
  const Node& node_;
  const NodeKernel::Constants& constants_;
  OrtKernelContext* context_;
  ProviderMemory* memory_ = nullptr;
  std::list<std::pair<OrtValue*, std::vector<std::string>>> strings_;
};

int chosen_signature(const Definition& op, const List<DType>& given, const Attribute* attributes) {
  for (int signature = 0; signature < count(op.signatures); ++signature) {
    const List<DType>& dtypes = nth(op.signatures, signature);
    if (have_same_inputs(op, given, dtypes) && is_chosen(op, dtypes, attributes)) return signature;
  }
  // So an attribute chooses the type variable of a required input, and they differ.
  for (int index = 0; index < count(op.attributes); ++index) {
    const AttributeType& type = nth(op.attributes, index);
    const DType named = static_cast<DType>(attributes[index].integer);
    const auto has_it = [&](const List<DType>& dtypes) {
      return have_same_inputs(op, given, dtypes) && nth(dtypes, type.chooses) == named;
    };
    if (type.chooses != kNone && std::none_of(op.signatures.begin(), op.signatures.end(), has_it)) {
      fail("attribute '", type.name, "' is ", name_of(named), ", but an input of its type variable is ",
           name_of(nth(given, type.chooses)));
    }
  }
  fail("no kernel has these dtypes");
}

DType declared_dtype(const OrtKernelInfo* info, size_t output) {
  OrtTypeInfo* raw = nullptr;
  check(api->KernelInfo_GetOutputTypeInfo(info, output, &raw));
  const Owned<OrtTypeInfo> owned(raw);
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  ONNXTensorElementDataType dtype{};
  check(api->CastTypeInfoToTensorInfo(raw, &tensor));
  if (tensor) check(api->GetTensorElementType(tensor, &dtype));
  return static_cast<DType>(dtype);
}

}  // namespace

bool have_same_inputs(const Definition& op, const List<DType>& one, const List<DType>& other) {
  for (int index = 0; index < count(op.inputs); ++index) {
    if (nth(op.inputs, index).presence != Presence::optional && nth(one, index) != nth(other, index)) return false;
  }
  return true;
}

bool is_chosen_output(const Definition& op, int output) {
  const List<DType>& first = nth(op.signatures, 0);
  const int place = count(op.inputs) + output;
  return std::any_of(op.signatures.begin(), op.signatures.end(), [&](const List<DType>& other) {
    return have_same_inputs(op, first, other) && nth(first, place) != nth(other, place);
  });
}

void NodeKernel::read_outputs(const Definition& op, const List<DType>& signature, const OrtKernelInfo* info) {
  size_t listed = 0;
  check(api->KernelInfo_GetOutputCount(info, &listed));
  output_count_ = std::max(static_cast<int>(listed), count(op.outputs));
  bool* const has_output = node_.arena.take<bool>(output_count_);
  for (int index = 0; index < output_count_; ++index) {
    size_t terminated_length = 0;
    if (index < static_cast<int>(listed))
      check(api->KernelInfo_GetOutputName(info, index, nullptr, &terminated_length));
    has_output[index] = terminated_length > 1;
    if (!has_output[index] && output_at(op, index).presence != Presence::optional) {
      fail("output '", output_label(op, index), "' is required, but is missing");
    }
    // The runtime allocates what the model declares, whatever the kernel is going to write.
    const DType wanted = nth(signature, count(op.inputs) + std::min(index, count(op.outputs) - 1));
    if (const DType found = has_output[index] ? declared_dtype(info, index) : wanted; found != wanted) {
      fail("output '", output_label(op, index), "' is ", name_of(wanted), ", but the model declares ", name_of(found));
    }
  }
  has_output_ = has_output;
}

void NodeKernel::bind(const Definition& op, int signature, const OrtKernelInfo* info, bool on_cuda) {
  KernelAttributes source(info);
  const Attribute* const attributes = read_attributes(op, source, node_.arena);
  signature = chosen_signature(op, nth(op.signatures, signature), attributes);
  read_outputs(op, nth(op.signatures, signature), info);
  size_t inputs = 0;
  check(api->KernelInfo_GetInputCount(info, &inputs));
  input_count_ = static_cast<int>(inputs);
  for (size_t index = 0; op.is_math && !on_cuda && index < inputs; ++index) {
    // An initializer that a feed may override is no constant.
    int is_constant = 0;
    const OrtValue* value = nullptr;
    check(api->KernelInfoGetConstantInput_tensor(info, index, &is_constant, &value));
    constants_.push_back(is_constant ? std::make_unique<Packings>() : nullptr);
  }
  if (on_cuda) {
    OrtAllocator* allocator = nullptr;
    check(newer_api.of_1_18()->KernelInfoGetAllocator(info, OrtMemTypeDefault, &allocator));
    device_allocator_.reset(allocator);
  }
  node_.start(op, signature, attributes, on_cuda);
}

OrtStatus* NodeKernel::run(OrtKernelContext* context) const noexcept {
  const Definition& op = *node_.op;
  try {
    LocalArena<2048> arena;
    const int input_count = std::max(input_count_, count(op.inputs));
    Tensor* const inputs = arena.take<Tensor>(input_count);
    for (int index = 0; index < input_count; ++index) {
      const OrtValue* value = nullptr;
      if (index < input_count_) check(api->KernelContext_GetInput(context, index, &value));
      inputs[index] = {};
      const int declared = std::min(index, count(op.inputs) - 1);
      const DType expected = node_.dtypes[declared];
      if (const DType found = value ? read_tensor(value, expected, inputs[index], arena) : expected;
          found != expected) {
        fail("input '", nth(op.inputs, declared).name, "' must be ", name_of(expected), ", but is ", name_of(found));
      }
      if (!value && index > declared) fail("input '", nth(op.inputs, declared).name, "' has a tensor missing");
    }
    Tensor* const outputs = arena.take<Tensor>(output_count_);
    for (int index = 0; index < output_count_; ++index) outputs[index] = {has_output_[index]};
    OrtHost host(node_, constants_, context);
    const auto run = [&] { invoke(node_, host, inputs, input_count, outputs, output_count_, arena); };
    kHasCuda&& node_.is_cuda ? host.serve_on_cuda(device_allocator_.get(), run) : run();
    host.write_strings();
    return nullptr;
  } catch (...) {
    return api->CreateStatus(ORT_INVALID_ARGUMENT, current_error(op.name).c_str());
  }
}

}  // namespace opgen::ort
