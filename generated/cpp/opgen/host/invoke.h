// Runs an op for any host: checks the shapes, allocates the outputs, and calls the kernel that suits this CPU.
#pragma once

#include <atomic>

#include "opgen/host/shape_rule.h"

namespace opgen {

struct Solution;

// An op with its dtypes and attributes chosen. Calls may share it.
struct Node {
  ~Node();

  const Definition* op = nullptr;
  const DType* dtypes = nullptr;
  Kernel kernel = nullptr;
  const Attribute* attributes = nullptr;
  LocalArena<256> arena;
  // The shapes of the first call, which most nodes see every time. It is set once, so reading it needs no lock.
  mutable std::atomic<Solution*> first_solution{nullptr};

  void choose(const Definition& definition, int signature);
};

// In `outputs`, only `present` is set on entry.
void invoke(const Node& node, Host& host, Tensor* inputs, int input_count, Tensor* outputs, Arena& arena);

}  // namespace opgen
