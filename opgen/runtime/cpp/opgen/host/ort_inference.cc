// Shape inference for ONNX Runtime, on its C API: the C++ wrapper loses symbolic sizes.
#include <algorithm>
#include <atomic>
#include <vector>

#include "opgen/host/attributes.h"
#include "opgen/host/errors.h"
#include "opgen/host/ort.h"
#include "opgen/message.h"

namespace opgen::ort {
namespace {

class InferenceAttributes final : public AttributeSource {
 public:
  explicit InferenceAttributes(const OrtShapeInferContext* context) : context_(context) {}

  bool read(int, const AttributeType& type, Attribute& value, Arena& arena) override {
    // No size can depend on a tensor attribute, and inference cannot read one.
    if (type.kind == AttributeKind::tensor) return true;
    const OrtOpAttr* attribute = nullptr;
    if (!succeeded(api->ShapeInferContext_GetAttribute(context_, type.name, &attribute)) || !attribute) return false;
    const auto read_number = [&](OrtOpAttrType kind, auto& number) {
      size_t bytes = 0;
      if (!succeeded(api->ReadOpAttr(attribute, kind, &number, sizeof number, &bytes))) {
        fail_attribute_type(type, "another type");
      }
    };
    switch (type.kind) {
      case AttributeKind::integer: read_number(ORT_OP_ATTR_INT, value.integer); break;
      case AttributeKind::real: read_number(ORT_OP_ATTR_FLOAT, value.real); break;
      case AttributeKind::integers: value.integers = read_list<int64_t>(attribute, ORT_OP_ATTR_INTS, arena); break;
      case AttributeKind::reals: value.reals = read_list<float>(attribute, ORT_OP_ATTR_FLOATS, arena); break;
      case AttributeKind::texts:
        value.texts = split_texts(read_list<char>(attribute, ORT_OP_ATTR_STRINGS, arena), arena);
        break;
      default: value.text = read_list<char>(attribute, ORT_OP_ATTR_STRING, arena).data();
    }
    return true;
  }

 private:
  // With a zero after the end, since only some runtimes terminate a string.
  template <class T>
  static Span<T> read_list(const OrtOpAttr* attribute, OrtOpAttrType type, Arena& arena) {
    size_t bytes = 0;
    T probe{};
    succeeded(api->ReadOpAttr(attribute, type, &probe, 0, &bytes));
    const size_t length = bytes / sizeof(T);
    T* const items = arena.take<T>(length + 1);
    std::fill_n(items, length + 1, T{});
    if (length) check(api->ReadOpAttr(attribute, type, items, bytes, &bytes));
    return {items, static_cast<int64_t>(length)};
  }

  const OrtShapeInferContext* context_;
};

class Inference {
 public:
  Inference(const Definition& op, OrtShapeInferContext* context) : op_(op), context_(context) {}

  void run() {
    size_t given = 0;
    check(api->ShapeInferContext_GetInputCount(context_, &given));
    inputs_.resize(std::max(given, op_.inputs.size()));
    dtypes_.resize(inputs_.size());
    bool has_ranks = true;
    for (size_t index = 0; index < given; ++index) has_ranks &= read_input(index);
    InferenceAttributes source(context_);
    const Attribute* const attributes = read_attributes(op_, source, arena_);
    const auto fits = [&](const List<DType>& signature) {
      for (size_t index = 0; index < op_.inputs.size(); ++index) {
        if (dtypes_[index] != DType::undefined && dtypes_[index] != nth(signature, index)) return false;
      }
      return is_chosen(op_, signature, attributes);
    };
    const List<DType>* signature = std::find_if(op_.signatures.begin(), op_.signatures.end(), fits);
    if (signature == op_.signatures.end() || !has_ranks) return;
    const ShapeRule rule(op_, attributes, inputs_.data(), static_cast<int>(inputs_.size()), arena_);
    const int counted = rule.count_outputs(kUnknown);
    for (int index = 0; index != counted; ++index) {
      const int declared = std::min(index, count(op_.outputs) - 1);
      const TensorType& type = nth(op_.outputs, declared);
      if (type.presence == Presence::optional) continue;
      if (!may_write(index) || rule.has_dynamic_rank(type)) {
        if (type.presence == Presence::variadic) break;
        continue;
      }
      if (!write_output(index, nth(*signature, count(op_.inputs) + declared), rule.shape_of(type))) break;
    }
  }

 private:
  // There is no way to ask how many outputs a node lists. Setting one more aborts the process before 1.32. Since then
  // it fails, which ends the inference.
  bool may_write(int index) const {
    if (index == 0 || is_at_least(newer_api.runtime, 32)) return true;
    for (int later = index; later < count(op_.outputs); ++later) {
      const Presence presence = nth(op_.outputs, later).presence;
      if (presence == Presence::variadic || (presence == Presence::required && !is_chosen_output(op_, later)))
        return true;
    }
    return false;
  }

  // False if the input's rank is unknown and its type does not settle it.
  bool read_input(size_t index) {
    const TensorType& type = nth(op_.inputs, std::min(index, op_.inputs.size() - 1));
    OrtTensorTypeAndShapeInfo* borrowed = nullptr;
    ONNXTensorElementDataType dtype{};
    if (succeeded(api->ShapeInferContext_GetInputTypeShape(context_, index, &borrowed)) && borrowed) {
      check(api->GetTensorElementType(borrowed, &dtype));
    }
    if (dtype == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED) return type.presence == Presence::optional;
    dtypes_[index] = static_cast<DType>(dtype);
    size_t rank = 0;
    check(api->GetDimensionsCount(borrowed, &rank));
    if (rank == 0) {
      // An unknown rank looks exactly like a scalar, and so does an input named "".
      const auto is_group = [](const Item& item) { return item.group != kNone; };
      if (std::any_of(type.items.begin(), type.items.end(), is_group)) return false;
      int64_t* const sizes = arena_.take<int64_t>(type.items.size());
      std::fill_n(sizes, type.items.size(), kUnknown);
      inputs_[index] = {type.presence != Presence::optional, nullptr, {sizes, count(type.items)}};
      return true;
    }
    int64_t* const sizes = arena_.take<int64_t>(rank);
    std::vector<const char*> names(rank);
    check(api->GetDimensions(borrowed, sizes, rank));
    check(api->GetSymbolicDimensions(borrowed, names.data(), rank));
    for (size_t axis = 0; axis < rank; ++axis) {
      if (sizes[axis] < 0) sizes[axis] = names[axis] && *names[axis] ? symbol(names[axis]) : kUnknown;
    }
    inputs_[index] = {true, nullptr, {sizes, static_cast<int64_t>(rank)}};
    return true;
  }

  int64_t symbol(const char* name) {
    auto found = std::find(symbols_.begin(), symbols_.end(), name);
    if (found == symbols_.end()) found = symbols_.insert(found, name);
    return kUnknown - 1 - (found - symbols_.begin());
  }

  // Unknown sizes that shared a name, or had none, would be given one buffer.
  static std::string fresh_name() {
    static std::atomic<uint64_t> counter{0};
    return joined(registry.name, "_unknown_", counter++);
  }

  bool write_output(int index, DType dtype, Shape shape) const {
    std::vector<int64_t> sizes;
    std::vector<std::string> names;
    for (const int64_t size : shape) {
      sizes.push_back(std::max(size, kUnknown));
      names.push_back(size >= 0 ? "" : size == kUnknown ? fresh_name() : symbols_[kUnknown - 1 - size]);
    }
    std::vector<const char*> pointers;
    for (const std::string& name : names) pointers.push_back(name.c_str());
    OrtTensorTypeAndShapeInfo* raw = nullptr;
    check(api->CreateTensorTypeAndShapeInfo(&raw));
    const Owned<OrtTensorTypeAndShapeInfo> info(raw);
    check(api->SetTensorElementType(raw, static_cast<ONNXTensorElementDataType>(dtype)));
    check(api->SetDimensions(raw, sizes.data(), sizes.size()));
    check(api->SetSymbolicDimensions(raw, pointers.data(), pointers.size()));
    return succeeded(api->ShapeInferContext_SetOutputTypeShape(context_, index, raw));
  }

  const Definition& op_;
  OrtShapeInferContext* context_;
  LocalArena<1024> arena_;
  std::vector<Tensor> inputs_;
  std::vector<DType> dtypes_;
  std::vector<std::string> symbols_;
};

// A kernel reads a list of strings as an empty list of any type. Only here can the two be told apart.
void refuse_string_lists(const Definition& op, const OrtShapeInferContext* context) {
  for (const AttributeType& type : op.attributes) {
    const OrtOpAttr* attribute = nullptr;
    if (type.kind != AttributeKind::integers && type.kind != AttributeKind::reals) continue;
    if (!succeeded(api->ShapeInferContext_GetAttribute(context, type.name, &attribute)) || !attribute) continue;
    size_t bytes = 0;
    char probe = 0;
    succeeded(api->ReadOpAttr(attribute, ORT_OP_ATTR_STRINGS, &probe, 0, &bytes));
    if (bytes) fail(op.name, ": attribute '", type.name, "' must have type ", name_of(type.kind), ", but got strings");
  }
}

}  // namespace

void infer_shapes(const Definition& op, OrtShapeInferContext* context) {
  refuse_string_lists(op, context);
  try {
    Inference(op, context).run();
  } catch (...) {
    // An output that gets no dtype fails the load, with no word of the cause.
    for (int index = 0; index < count(op.outputs); ++index) {
      if (is_chosen_output(op, index)) fail_with(current_error(op.name));
    }
    // Failing here would refuse a model whose faulty node is in a branch that never runs.
  }
}

}  // namespace opgen::ort
