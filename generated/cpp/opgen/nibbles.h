// Tensors of 4-bit integers are packed two to a byte. Kernels see a byte for each element, except where they ask for
// the pairs.
#pragma once

#include "opgen/call.h"

namespace opgen {

// A tensor of a call, by its position. The last of a variadic op's stands for all that follow.
struct Nibbles {
  int position;
  bool is_signed;
};

struct Unpacking {
  std::initializer_list<Nibbles> inputs, outputs;
  // If it is not null, the kernel gets half of this size after the op's own sizes.
  const int64_t* halved = nullptr;
};

// Runs the kernel on unpacked copies of those inputs, and packs what it leaves in those outputs.
void run_unpacked(const Call& call, Kernel kernel, const Unpacking& plan);

}  // namespace opgen
