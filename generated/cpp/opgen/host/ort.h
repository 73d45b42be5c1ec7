// What the ONNX Runtime adapters share. They use its C API, asking for a version that every supported runtime has.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <vector>

#include "opgen/host/invoke.h"
#include "opgen/host/ort_newer.h"
#include "opgen/packings.h"

namespace opgen::ort {

constexpr uint32_t kApiVersion = 17;

// Set before any op is made.
extern const OrtApi* api;
extern NewerApi newer_api;

[[noreturn]] void fail_status(OrtStatus* status);

inline void check(OrtStatus* status) {
  if (status) fail_status(status);
}

inline bool succeeded(OrtStatus* status) {
  if (status) api->ReleaseStatus(status);
  return !status;
}

struct Release {
  void operator()(OrtTensorTypeAndShapeInfo* info) const { api->ReleaseTensorTypeAndShapeInfo(info); }
  void operator()(OrtTypeInfo* info) const { api->ReleaseTypeInfo(info); }
  void operator()(OrtAllocator* allocator) const { api->ReleaseAllocator(allocator); }
  void operator()(OrtValue* value) const { api->ReleaseValue(value); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

// The kernel of one node. Runs may overlap, so it is not changed after `bind`.
class NodeKernel {
 public:
  // For each input, null unless the model fixes it.
  using Constants = std::vector<std::unique_ptr<Packings>>;

  // `signature` has the dtypes of the node's required inputs. Attributes may choose the others.
  void bind(const Definition& op, int signature, const OrtKernelInfo* info, bool on_cuda);
  OrtStatus* run(OrtKernelContext* context) const noexcept;

 private:
  void read_outputs(const Definition& op, const List<DType>& signature, const OrtKernelInfo* info);

  Node node_;
  Constants constants_;
  Owned<OrtAllocator> device_allocator_;
  int input_count_ = 0, output_count_ = 0;
  const bool* has_output_ = nullptr;
};

// Whether two signatures have the same dtypes for the required inputs.
bool have_same_inputs(const Definition& op, const List<DType>& one, const List<DType>& other);

// Whether only an attribute tells the output's dtype.
bool is_chosen_output(const Definition& op, int output);

// Sets what can be known of a node's outputs. It throws only for a fault that making and running the node would miss.
void infer_shapes(const Definition& op, OrtShapeInferContext* context);

}  // namespace opgen::ort
