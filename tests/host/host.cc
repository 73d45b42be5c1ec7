// host LIBRARY [LIBONNXRUNTIME] < calls > results
//
// Makes each call on two threads: in ONNX Runtime if one is named, and otherwise through the library's C interface.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <functional>
#include <iostream>
#include <list>
#include <memory>

#include "calls.h"
#include "system.h"

namespace {

constexpr int kThreads = 2;
// A hostile id can ask for any amount.
constexpr double kMostBytes = 1 << 28;

template <class Function>
Function* symbol(const char* library, const char* name) {
  void* const found = find_symbol(library, name);
  if (!found) throw std::runtime_error(std::string("cannot find ") + name + ": " + loader_error());
  return reinterpret_cast<Function*>(found);
}

void check(const char* error) {
  if (error) throw std::runtime_error(error);
}

class CInterface {
 public:
  explicit CInterface(const char* library) : library_(library) {}

  std::vector<Tensor> operator()(const Call& call) const {
    std::list<std::vector<std::string_view>> views;
    std::vector<int64_t> attributes, inputs{kThreads, static_cast<int64_t>(call.inputs.size())};
    const auto pack = [&](const Tensor& tensor, std::vector<int64_t>& words) {
      if (!tensor.dtype) return words.push_back(-1);
      const void* data = tensor.bytes.data();
      if (tensor.dtype == kString) data = views.emplace_back(tensor.strings.begin(), tensor.strings.end()).data();
      words.insert(words.end(), {static_cast<int64_t>(tensor.shape.size()), reinterpret_cast<intptr_t>(data)});
      words.insert(words.end(), tensor.shape.begin(), tensor.shape.end());
    };
    for (const Tensor& tensor : call.attributes) pack(tensor, attributes);
    for (const Tensor& tensor : call.inputs) pack(tensor, inputs);

    using Make = const char*(const char*, int, int, const int64_t*, void**);
    using Run = const char*(void*, const int64_t*, decltype(&allocate), void*);
    void* node = nullptr;
    check(symbol<Make>(library_, "opgen_make_node")(call.op.c_str(), call.signature, 0, attributes.data(), &node));
    const std::unique_ptr<void, void (*)(void*)> owner(node, symbol<void(void*)>(library_, "opgen_free_node"));
    Outputs outputs{call, std::vector<Tensor>(call.output_dtypes.size())};
    check(symbol<Run>(library_, "opgen_run")(node, inputs.data(), allocate, &outputs));
    return outputs.tensors;
  }

 private:
  struct Outputs {
    const Call& call;
    std::vector<Tensor> tensors;
  };

  static intptr_t allocate(void* context, int index, int64_t rank, const int64_t* shape) {
    auto& [call, tensors] = *static_cast<Outputs*>(context);
    Tensor& tensor = tensors[index] = {call.output_dtypes[index], {shape, shape + rank}, {}, {}};
    double count = 1;
    for (const int64_t size : tensor.shape) count *= size;
    if (count * call.output_item_bits[index] / 8 > kMostBytes) return -1;
    if (tensor.dtype == kString) {
      tensor.strings.resize(count);
      return reinterpret_cast<intptr_t>(tensor.strings.data());
    }
    // Not zeros, which an element that was never written could pass for.
    tensor.bytes.assign((count * call.output_item_bits[index] + 7) / 8, 0x5a);
    return reinterpret_cast<intptr_t>(tensor.bytes.data());
  }

  const char* library_;
};

class Runtime {
 public:
  explicit Runtime(const char* library) {
    options_.SetIntraOpNumThreads(kThreads).AddConfigEntry("session.intra_op.allow_spinning", "0");
    // Each output is then a block of its own, which a sanitizer can guard.
    options_.DisableCpuMemArena().DisableMemPattern().RegisterCustomOpsLibrary(std::filesystem::path(library).c_str());
  }

  std::vector<Tensor> operator()(Call& call) {
    if (call.model != model_) {
      session_ = Ort::Session(environment_, call.model.data(), call.model.size(), options_);
      model_ = call.model;
    }
    Ort::IoBinding binding(session_);
    for (size_t index = 0; index < call.inputs.size(); ++index) {
      if (call.inputs[index].dtype)
        binding.BindInput(("input" + std::to_string(index)).c_str(), value_of(call.inputs[index]));
    }
    for (size_t index = 0; index < session_.GetOutputCount(); ++index) {
      binding.BindOutput(session_.GetOutputNameAllocated(index, allocator_).get(), memory_);
    }
    session_.Run({}, binding);
    std::vector<Tensor> outputs;
    for (const Ort::Value& value : binding.GetOutputValues()) {
      const auto info = value.GetTensorTypeAndShapeInfo();
      const size_t count = info.GetElementCount(), bytes = (count * call.output_item_bits[outputs.size()] + 7) / 8;
      Tensor& tensor = outputs.emplace_back(Tensor{info.GetElementType(), info.GetShape(), {}, {}});
      if (tensor.dtype != kString)
        tensor.bytes.assign(value.GetTensorData<char>(), value.GetTensorData<char>() + bytes);
      for (size_t i = 0; tensor.dtype == kString && i < count; ++i)
        tensor.strings.push_back(value.GetStringTensorElement(i));
    }
    return outputs;
  }

 private:
  Ort::Value value_of(Tensor& tensor) {
    const auto dtype = static_cast<ONNXTensorElementDataType>(tensor.dtype);
    auto& [_, shape, bytes, strings] = tensor;
    if (dtype != kString)
      return Ort::Value::CreateTensor(memory_, bytes.data(), bytes.size(), shape.data(), shape.size(), dtype);
    Ort::Value value = Ort::Value::CreateTensor(allocator_, shape.data(), shape.size(), dtype);
    for (size_t i = 0; i < strings.size(); ++i) {
      std::copy(strings[i].begin(), strings[i].end(), value.GetResizedStringTensorElementBuffer(i, strings[i].size()));
    }
    return value;
  }

  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL};
  Ort::AllocatorWithDefaultOptions allocator_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  Ort::SessionOptions options_;
  Ort::Session session_{nullptr};
  std::string model_;
};

// Each result is flushed, so that a crash can be traced to its call.
template <class Runner>
void serve(Runner&& run) {
  for (Call call; std::cin.peek() != EOF; call = {}) {
    read_all(std::cin, call.op, call.model, call.signature, call.attributes, call.inputs, call.output_dtypes,
             call.output_item_bits);
    std::string error;
    std::vector<Tensor> outputs;
    try {
      outputs = run(call);
    } catch (const std::exception& caught) {
      error = caught.what();
    }
    write(std::cout, error);
    write(std::cout, outputs);
    std::cout.flush();
  }
}

}  // namespace

int main(int count, char** arguments) {
  use_binary_streams();
  std::ios::sync_with_stdio(false);
  const char* isa = nullptr;
  check(symbol<const char*(const char**)>(arguments[1], "opgen_isa")(&isa));
  write(std::cout, std::string(isa));
  if (count == 2) {
    serve(CInterface(arguments[1]));
  } else {
    Ort::InitApi(symbol<const OrtApiBase*()>(arguments[2], "OrtGetApiBase")()->GetApi(17));
    serve(Runtime(arguments[1]));
  }
}
