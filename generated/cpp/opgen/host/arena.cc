// Scratch memory that is too large for an arena's own storage.
#include <cstdlib>
#include <new>

#include "opgen/call.h"

namespace opgen {

// Each block starts with the address of the one before it, padded to keep the alignment.
constexpr size_t kBlockHeader = 64;

void* Arena::allocate(size_t bytes) {
  void* block = nullptr;
  if (bytes > SIZE_MAX / 2 || posix_memalign(&block, kBlockHeader, kBlockHeader + bytes) != 0) throw std::bad_alloc();
  *static_cast<void**>(block) = blocks_;
  blocks_ = block;
  return static_cast<char*>(block) + kBlockHeader;
}

void Arena::release() {
  while (void* const block = blocks_) {
    blocks_ = *static_cast<void**>(block);
    std::free(block);
  }
}

}  // namespace opgen
