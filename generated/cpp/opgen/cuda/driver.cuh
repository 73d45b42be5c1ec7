// A call's hold on its stream, and the record through which the device reports a fault.
#pragma once

#include <cuda_runtime.h>

#include "opgen/host/cuda.h"

namespace opgen::cuda {

// Fails the call, unless CUDA reports success.
void check(cudaError_t status);

enum class Fault : int { index, divisor, exponent, shift, item };

// It lies in pinned memory, which a kernel writes and the host reads with no copy.
struct FaultRecord {
  static constexpr int kLongestSubject = 63;

  int is_taken;
  volatile int is_written;
  Fault fault;
  const char* op;
  int64_t value, size;
  char subject[kLongestSubject + 1];
};

class Stream {
 public:
  // Fails if an earlier call has left a fault.
  Stream(Host& host, const StreamUse& use);
  Stream(const Stream&) = delete;
  ~Stream();

  cudaStream_t handle() const { return static_cast<cudaStream_t>(use_.handle); }
  // For a kernel that can fail. Null if nobody is to be told.
  // It is virtual so that a library of gradients gets the record of the library that calls it.
  virtual FaultRecord* faults();
  // Waits only if that is how this call is to learn of its fault.
  void finish() const;

 private:
  Host& host_;
  StreamUse use_;
  int device_before_ = kNone;
  FaultRecord* awaited_ = nullptr;
};

}  // namespace opgen::cuda
