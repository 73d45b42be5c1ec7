// The host's side of a kernel: scratch memory, and the shape of each launch, which follows from the sizes alone.
#pragma once

#include <initializer_list>

#include "opgen/cuda/faults.cuh"
#include "opgen/cuda/products.cuh"
#include "opgen/kernel/support.h"

namespace opgen::cuda {

// Fails the call if they are too many to allocate.
int64_t bytes_of(size_t element, std::initializer_list<int64_t> sizes);

// What one launch has to do.
class Work {
 public:
  explicit Work(std::initializer_list<int64_t> extents);

  // A team shares loops of these lengths. Its threads are neighbours, or else those of neighbouring teams are.
  Work& along(std::initializer_list<int64_t> lengths);
  Work& across(std::initializer_list<int64_t> lengths);
  // Where the lengths are multiples of `lanes`, packs may run along the last axis of the items, or along those loops.
  Work& with_items_in_packs(int lanes, int64_t length);
  Work& with_loops_in_packs(int lanes, std::initializer_list<int64_t> lengths);
  Work& in_tiles(int64_t rows, int64_t columns);
  // One of each team's buffers.
  Work& with_buffer(size_t element, std::initializer_list<int64_t> sizes);

 private:
  friend class Device;

  int64_t items_ = 1, longest_ = 0, bytes_per_team_ = 0;
  int item_lanes_ = 1, loop_lanes_ = 1;
  bool is_interleaved_ = false, is_tiled_ = false, has_whole_packs_ = true;
};

struct Launch {
  Grid grid;
  unsigned blocks, threads;
  size_t shared_bytes;
};

template <class... Parameters, class... Arguments>
void start(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, size_t shared_bytes, cudaStream_t stream,
           const Arguments&... arguments) {
  const auto with_own_types = [&](Parameters... values) {
    void* addresses[] = {&values..., nullptr};
    check(cudaLaunchKernel(kernel, blocks, threads, addresses, shared_bytes, stream));
  };
  with_own_types(static_cast<Parameters>(arguments)...);
}

class Device {
 public:
  explicit Device(const Call& call) : call_(call) {}

  // The numbers of elements in the tensors, and the lengths of the loops.
  void will_count_to(std::initializer_list<int64_t> counts);

  cudaStream_t stream() const { return call_.host.stream->handle(); }
  Faults faults() const;
  Locator locator(const Broadcast& broadcast, int input) const;

  // It lasts for the work of this call.
  template <class T>
  T* buffer(std::initializer_list<int64_t> sizes) {
    const int64_t bytes = bytes_of(sizeof(T), sizes);
    is_small_ &= is_small(bytes / static_cast<int64_t>(sizeof(T)));
    return static_cast<T*>(call_.host.device_memory(greater<size_t>(bytes, 1)));
  }

  template <class T>
  DeviceList<T> upload(Span<T> list) {
    T* const copy = buffer<T>({list.size()});
    upload_bytes(copy, list.data(), list.size() * sizeof(T));
    return {copy, list.size()};
  }

  // `quick` has 32-bit offsets and whole packs. It runs if the sizes and the addresses allow those.
  template <class Quick, class General, class... Arguments>
  void launch(Quick quick, General general, const Work& work, const Arguments&... arguments) {
    if (work.items_ == 0) return;
    const bool is_quick = is_small_ && is_small(work.items_) && is_small(work.bytes_per_team_) &&
                          work.has_whole_packs_ && (suits(work, arguments) && ...);
    const Launch it = laid_out(work, is_quick);
    if (is_quick) {
      start(quick, it.blocks, it.threads, it.shared_bytes, stream(), it.grid, arguments...);
    } else {
      start(general, it.blocks, it.threads, it.shared_bytes, stream(), it.grid, arguments...);
    }
  }

 private:
  static bool is_small(int64_t count);

  template <class Argument>
  static bool suits(const Work& work, const Argument& argument) {
    if constexpr (std::is_pointer_v<Argument>) {
      return work.item_lanes_ * work.loop_lanes_ == 1 || reinterpret_cast<uintptr_t>(argument) % kWidestAccess == 0;
    } else if constexpr (std::is_same_v<Argument, int64_t>) {
      return is_small(argument < 0 ? ~argument : argument);
    } else {
      return true;
    }
  }

  Launch laid_out(const Work& work, bool is_quick);
  void upload_bytes(void* copy, const void* bytes, size_t count) const;

  const Call& call_;
  bool is_small_ = true;
};

}  // namespace opgen::cuda
