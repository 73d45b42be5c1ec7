// Scratch memory for a CUDA kernel, from the allocator of the provider that runs its node.
#pragma once

#include <new>
#include <vector>

#include "opgen/host/ort.h"

namespace opgen::ort {

// It is given back when the call returns. The provider's arena hands it on only to later work on the same stream.
class ProviderMemory {
 public:
  ProviderMemory(OrtAllocator* allocator, OrtKernelContext* context, void* stream)
      : allocator_(allocator), context_(context), stream_(stream) {}
  ProviderMemory(const ProviderMemory&) = delete;

  ~ProviderMemory() {
    for (void* const block : blocks_) allocator_->Free(allocator_, block);
  }

  void* take(size_t bytes) {
    blocks_.reserve(blocks_.size() + 1);
    void* block = nullptr;
    // Only this call ties the memory to the stream. Before 1.23 it crashes where there is none.
    if (stream_ || is_at_least(newer_api.runtime, 23)) {
      check(newer_api.of_1_18()->KernelContext_GetScratchBuffer(context_, allocator_->Info(allocator_), bytes, &block));
    } else {
      block = allocator_->Alloc(allocator_, bytes);
    }
    if (!block) throw std::bad_alloc();
    blocks_.push_back(block);
    return block;
  }

 private:
  OrtAllocator* allocator_;
  OrtKernelContext* context_;
  void* stream_;
  std::vector<void*> blocks_;
};

}  // namespace opgen::ort
