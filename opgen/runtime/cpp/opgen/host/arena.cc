// Scratch memory that is too large for an arena's own storage.
#include <new>

#include "opgen/call.h"

namespace opgen {

// Each block starts with the address of the one before it, padded to keep the alignment.
constexpr size_t kBlockHeader = 64;
constexpr std::align_val_t kAlignment{kBlockHeader};

void* Arena::allocate(size_t bytes) {
  void* const block =
      bytes > SIZE_MAX / 2 ? nullptr : ::operator new(kBlockHeader + bytes + kSlack, kAlignment, std::nothrow);
  if (!block) throw std::bad_alloc();
  *static_cast<void**>(block) = blocks_;
  blocks_ = block;
  return static_cast<char*>(block) + kBlockHeader;
}

void Arena::release() {
  while (void* const block = blocks_) {
    blocks_ = *static_cast<void**>(block);
    ::operator delete(block, kAlignment);
  }
}

}  // namespace opgen
