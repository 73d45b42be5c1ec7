// The calls of ONNX Runtime's C API that are newer than the headers which the library is built with.
// The table only ever grows at its end, so a call's place in it is fixed. Tests hold each to a newer header or runtime.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstdio>
#include <cstring>

namespace opgen::ort {

inline bool is_at_least(const OrtApiBase* base, int least_minor) {
  int major = 0, minor = 0;
  std::sscanf(base->GetVersionString(), "%d.%d", &major, &minor);
  return major > 1 || (major == 1 && minor >= least_minor);
}

// The name, the minor release from which it is used, the place, and the parameters. Each returns a status.
#define OPGEN_NEWER_CALLS(CALL)                                                                         \
  CALL(GetTensorElementTypeAndShapeDataReference, 25, 414, const OrtValue*, ONNXTensorElementDataType*, \
       const int64_t**, size_t*)                                                                        \
  CALL(KernelInfoGetAttributeArray_string, 25, 417, const OrtKernelInfo*, const char*, OrtAllocator*, char***, size_t*)

// A call that the runtime lacks is null.
struct NewerApi {
#define OPGEN_MEMBER(name, since, place, ...) OrtStatus*(ORT_API_CALL* name)(__VA_ARGS__) = nullptr;
  OPGEN_NEWER_CALLS(OPGEN_MEMBER)
#undef OPGEN_MEMBER

  // For its version.
  const OrtApiBase* runtime = nullptr;

  // Newer than the pinned table, but the headers and every supported runtime have it.
  const OrtApi* of_1_18() const { return runtime->GetApi(18); }

  void find(const OrtApiBase* base) {
    runtime = base;
#define OPGEN_FIND(name, since, place, ...) find(base, since, place, name);
    OPGEN_NEWER_CALLS(OPGEN_FIND)
#undef OPGEN_FIND
  }

 private:
  template <class Function>
  static void find(const OrtApiBase* base, int since, size_t place, Function& function) {
    // Asking for a table that the runtime lacks would make it print a complaint.
    const OrtApi* const table = is_at_least(base, since) ? base->GetApi(since) : nullptr;
    if (table) std::memcpy(&function, reinterpret_cast<const char*>(table) + place * sizeof function, sizeof function);
  }
};

}  // namespace opgen::ort
