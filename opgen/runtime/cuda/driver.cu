#include <atomic>
#include <mutex>

#include "opgen/cuda/driver.cuh"
#include "opgen/cuda/launching.cuh"
#include "opgen/host/errors.h"
#include "opgen/message.h"

namespace opgen::cuda {
namespace {

constexpr int kThreads = 256;

unsigned blocks_for(int64_t count) { return static_cast<unsigned>(lesser<int64_t>(count / kThreads + 1, 1 << 20)); }

__global__ void unpack(const char* packed, char* bytes, int64_t count, bool is_signed) {
  for (int64_t each = int64_t{blockIdx.x} * kThreads + threadIdx.x; each < count; each += gridDim.x * kThreads) {
    const int code = packed[each / 2] >> each % 2 * 4 & 15;
    bytes[each] = static_cast<char>(is_signed ? (code ^ 8) - 8 : code);
  }
}

__global__ void pack(const char* bytes, char* packed, int64_t count) {
  for (int64_t pair = int64_t{blockIdx.x} * kThreads + threadIdx.x; 2 * pair < count; pair += gridDim.x * kThreads) {
    const int high = 2 * pair + 1 < count ? bytes[2 * pair + 1] & 15 : 0;
    packed[pair] = static_cast<char>((bytes[2 * pair] & 15) | high << 4);
  }
}

[[noreturn]] void fail_as_on_the_cpu(const FaultRecord& record) {
  switch (record.fault) {
    case Fault::index: fail_index(record.subject, record.value, record.size);
    case Fault::divisor: fail_divisor();
    case Fault::exponent: fail_exponent(record.value);
    case Fault::shift: fail_shift(record.value);
    default: fail_item(record.subject, record.value, record.size);
  }
}

// It is never freed, since a kernel may still be running when its caller has gone.
FaultRecord* new_fault_record() {
  // Allocating is otherwise refused while a graph is being captured.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode));
  void* memory = nullptr;
  // With unified addressing, which every supported device has, each device sees it at the same address.
  const cudaError_t status = cudaHostAlloc(&memory, sizeof(FaultRecord), cudaHostAllocMapped | cudaHostAllocPortable);
  cudaThreadExchangeStreamCaptureMode(&mode);
  check(status);
  return new (memory) FaultRecord{};
}

// If the record has a fault, clears it and throws.
void throw_fault(FaultRecord& record, bool is_late) {
  if (!record.is_written) return;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!record.is_written) return;
  const FaultRecord found = record;
  record.is_written = 0;
  __atomic_store_n(&record.is_taken, 0, __ATOMIC_RELEASE);
  try {
    fail_as_on_the_cpu(found);
  } catch (...) {
    if (!is_late) throw;
    fail("an earlier call on the GPU failed, and its results are wrong: ", current_error(found.op));
  }
}

// For all the calls that do not wait.
std::atomic<FaultRecord*> late_record{nullptr};

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  // Otherwise the next launch would be blamed too.
  cudaGetLastError();
  fail("CUDA reports: ", cudaGetErrorString(status));
}

Stream::Stream(Host& host, const StreamUse& use) : host_(host), use_(use) {
  if (FaultRecord* const late = late_record; late && use.reporting != Reporting::never) throw_fault(*late, true);
  if (use.device != kNone) {
    int current = 0;
    check(cudaGetDevice(&current));
    if (current != use.device) check(cudaSetDevice(use.device)), device_before_ = current;
  }
  host.stream = this;
}

Stream::~Stream() {
  host_.stream = nullptr;
  if (device_before_ != kNone) cudaSetDevice(device_before_);
}

FaultRecord* Stream::faults() {
  if (use_.reporting == Reporting::never) return nullptr;
  if (use_.reporting == Reporting::at_once && !is_capturing(handle())) {
    thread_local FaultRecord* const own = new_fault_record();
    return awaited_ = own;
  }
  static FaultRecord* const shared = late_record = new_fault_record();
  return shared;
}

void Stream::finish() const {
  if (!awaited_) return;
  check(cudaStreamSynchronize(handle()));
  throw_fault(*awaited_, false);
}

void with_stream(Host& host, const StreamUse& use, void (*run)(const void* context), const void* context) {
  Stream stream(host, use);
  run(context);
  stream.finish();
}

void unpack_nibbles(const Stream& stream, const char* packed, char* bytes, int64_t count, bool is_signed) {
  start(unpack, blocks_for(count), kThreads, 0, stream.handle(), packed, bytes, count, is_signed);
}

void pack_nibbles(const Stream& stream, const char* bytes, char* packed, int64_t count) {
  start(pack, blocks_for(count / 2), kThreads, 0, stream.handle(), bytes, packed, count);
}

}  // namespace opgen::cuda
