// Stands in for CUDA's header of this name, so that a C++ compiler can build kernels for the emulator.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>
#include <functional>
#include <utility>

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time, on the thread that launched it.
#define __shared__ thread_local
// So that each launch has exactly the bytes that it asked for, and a sanitizer sees an access past them.
#define opgen_shared_memory (*opgen_emulated_shared_memory)

struct dim3 {
  constexpr dim3(unsigned own_x = 1, unsigned own_y = 1, unsigned own_z = 1) : x(own_x), y(own_y), z(own_z) {}

  unsigned x, y, z;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

enum cudaError_t { cudaSuccess, cudaErrorLaunchFailure };
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault };
enum cudaStreamCaptureMode { cudaStreamCaptureModeRelaxed };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone };
constexpr unsigned cudaHostAllocPortable = 1, cudaHostAllocMapped = 2;
using cudaStream_t = struct CUstream_st*;

extern "C" {
extern thread_local unsigned char opgen_shared_memory[];
}

namespace emulator {

cudaError_t launch(dim3 blocks, dim3 threads, size_t shared_bytes, cudaStream_t stream,
                   const std::function<void()>& run);

// Waits for the whole block, which must be at the same `line`. Returns how many gave true.
int meet_in_block(bool vote, int line);

// Waits for the lanes of `mask`. Returns what the lane `source` gave, or the bits of those that gave any, for -1.
uint64_t meet_in_warp(unsigned mask, uint64_t value, int source);

int own_lane();

template <class T>
T from_lane(unsigned mask, T value, int source) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = meet_in_warp(mask, bits, source);
  memcpy(&value, &bits, sizeof value);
  return value;
}

// What `kernel<<<...>>>` is rewritten to.
template <class Kernel>
auto launcher(Kernel kernel, dim3 blocks, dim3 threads, size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  return [=](auto... arguments) { launch(blocks, threads, shared_bytes, stream, [&] { kernel(arguments...); }); };
}

template <class... Parameters, size_t... Positions>
void call_with(void (*kernel)(Parameters...), [[maybe_unused]] void** arguments, std::index_sequence<Positions...>) {
  kernel(*static_cast<Parameters*>(arguments[Positions])...);
}

// A thread runs until it waits, so nothing comes between the read and the write.
template <class T, class Change>
T changed(T* address, Change change) {
  const T before = *address;
  *address = change(before);
  return before;
}

}  // namespace emulator

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  const auto run = [&] { emulator::call_with(kernel, arguments, std::index_sequence_for<Parameters...>()); };
  return emulator::launch(blocks, threads, shared_bytes, stream, run);
}

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t);
cudaError_t cudaStreamSynchronize(cudaStream_t);
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);

inline cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }

inline cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t = nullptr) {
  if (bytes) memset(memory, byte, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t = nullptr) {
  if (bytes) memcpy(to, from, bytes);
  return cudaSuccess;
}

inline void __syncthreads(int line = __builtin_LINE()) { emulator::meet_in_block(false, line); }
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) { return emulator::meet_in_block(vote, line) > 0; }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) { return emulator::meet_in_block(vote, line); }
inline void __syncwarp(unsigned mask = ~0u) { emulator::meet_in_warp(mask, 0, -1); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emulator::meet_in_warp(mask, vote != 0, -1); }
inline void __threadfence() {}
inline void __threadfence_system() {}

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  return emulator::from_lane(mask, value, source & 31);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  const int lane = emulator::own_lane();
  return emulator::from_lane(mask, value, (lane ^ distance) < 32 ? lane ^ distance : lane);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  const int lane = emulator::own_lane();
  return emulator::from_lane(mask, value, lane + distance < 32 ? lane + distance : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = emulator::own_lane();
  return emulator::from_lane(mask, value, lane >= distance ? lane - distance : lane);
}

#define OPGEN_ATOMIC(name, expression)                                    \
  template <class T>                                                      \
  T name(T* address, std::common_type_t<T> value) {                       \
    return emulator::changed(address, [&](T old) { return expression; }); \
  }

OPGEN_ATOMIC(atomicAdd, old + value)
OPGEN_ATOMIC(atomicMax, old > value ? old : value)
OPGEN_ATOMIC(atomicMin, old < value ? old : value)
OPGEN_ATOMIC(atomicOr, old | value)
OPGEN_ATOMIC(atomicExch, (static_cast<void>(old), value))
#undef OPGEN_ATOMIC

template <class T>
T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
  return emulator::changed(address, [&](T old) { return old == expected ? value : old; });
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
