// A custom op whose name and types come from the session's options. It computes what no standard op does.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <type_traits>

namespace {

template <class Visit>
void with_type(ONNXTensorElementDataType type, Visit visit) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return visit(float());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return visit(uint8_t());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return visit(int8_t());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return visit(int32_t());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return visit(int64_t());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return visit(bool());
    default: throw std::invalid_argument("unsupported element type");
  }
}

struct Kernel {
  // Every element of every input counts, so a change to any of them shows.
  void Compute(OrtKernelContext* raw_context) {
    Ort::KernelContext context(raw_context);
    auto output = context.GetOutput(0, shape);
    std::vector<double> sums(output.GetTensorTypeAndShapeInfo().GetElementCount());
    for (size_t place = 0; place < context.GetInputCount(); ++place) {
      const auto input = context.GetInput(place);
      const size_t count = input.GetTensorTypeAndShapeInfo().GetElementCount();
      with_type(input.GetTensorTypeAndShapeInfo().GetElementType(), [&](auto zero) {
        const auto* data = input.GetTensorData<decltype(zero)>();
        for (size_t i = 0; i < std::max(count, sums.size()); ++i)
          sums[i % sums.size()] += (place + 1.0) * data[i % count];
      });
    }
    with_type(output.GetTensorTypeAndShapeInfo().GetElementType(), [&](auto zero) {
      using T = decltype(zero);
      const double scale = std::is_floating_point_v<T> ? 0.5 : 40;
      T* const data = output.GetTensorMutableData<T>();
      for (size_t i = 0; i < sums.size(); ++i) data[i] = static_cast<T>(scale * (2 + std::sin(sums[i])));
    });
  }

  std::vector<int64_t> shape;
};

std::vector<int64_t> numbers(const std::string& text) {
  std::istringstream stream(text);
  std::vector<int64_t> found;
  for (int64_t number; stream >> number;) found.push_back(number);
  return found;
}

struct Op : Ort::CustomOpBase<Op, Kernel> {
  explicit Op(Ort::UnownedSessionOptions& options)
      : name(options.GetConfigEntry("op.name")),
        types(numbers(options.GetConfigEntry("op.types"))),
        shape(numbers(options.GetConfigEntry("op.shape"))) {
    version = 17;
  }

  void* CreateKernel(const OrtApi&, const OrtKernelInfo*) const { return new Kernel{shape}; }
  const char* GetName() const { return name.c_str(); }
  size_t GetInputTypeCount() const { return types.size() - 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t place) const { return ONNXTensorElementDataType(types[place]); }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNXTensorElementDataType(types.back()); }

  std::string name;
  std::vector<int64_t> types;  // The inputs', then the output's.
  std::vector<int64_t> shape;
};

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* raw_options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(17));
  Ort::UnownedSessionOptions options(raw_options);
  // The runtime borrows both, and the process is short-lived.
  auto* const domain = new Ort::CustomOpDomain("any.name");
  domain->Add(new Op(options));
  options.Add(*domain);
  return nullptr;
}
