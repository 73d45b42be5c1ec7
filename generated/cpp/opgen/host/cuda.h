// What both hosts know of CUDA, in a library that is built with it or without.
#pragma once

#include <algorithm>

#include "opgen/definition.h"

#ifndef OPGEN_CUDA_PROVIDER
#define OPGEN_CUDA_PROVIDER "CUDAExecutionProvider"
#endif

namespace opgen {

// When a fault on the device fails a call: this one, which must then wait for it, or the first after it has happened.
enum class Reporting { at_once, later, never };

struct StreamUse {
  void* handle;
  // kNone for the current one.
  int device;
  Reporting reporting;
};

#ifdef OPGEN_CUDA
constexpr bool kHasCuda = true;
#else
constexpr bool kHasCuda = false;
#endif

namespace cuda {

// These are in cuda/driver.cu.
void with_stream(Host& host, const StreamUse& use, void (*run)(const void* context), const void* context);
void unpack_nibbles(const Stream& stream, const char* packed, char* bytes, int64_t count, bool is_signed);
void pack_nibbles(const Stream& stream, const char* bytes, char* packed, int64_t count);

}  // namespace cuda

// Calls `run` with the host's `stream` set.
template <class Run>
void on_stream([[maybe_unused]] Host& host, [[maybe_unused]] const StreamUse& use, [[maybe_unused]] const Run& run) {
  if constexpr (kHasCuda) {
    cuda::with_stream(host, use, [](const void* self) { (*static_cast<const Run*>(self))(); }, &run);
  }
}

// Null if the op stays on the CPU.
inline const CudaKernels* cuda_kernels_of([[maybe_unused]] std::string_view op) {
  if constexpr (kHasCuda) {
    for (const CudaKernels& each : cuda_ops) {
      if (each.op == op) return &each;
    }
  }
  return nullptr;
}

// Null if it has no such gradient.
inline const Kernel* cuda_stages_of([[maybe_unused]] const Gradient& gradient) {
  if constexpr (kHasCuda) {
    for (const CudaKernels& each : cuda_gradients) {
      const bool is_same = std::string_view(each.op) == gradient.op;
      if (is_same && *each.signatures.begin() == *gradient.signatures.begin()) return each.kernels;
    }
  }
  return nullptr;
}

}  // namespace opgen
