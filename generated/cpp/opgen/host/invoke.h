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
  bool is_cuda = false;
  State state;
  LocalArena<256> arena;
  // The shapes of the first call, which most nodes see every time. It is set once, so reading it needs no lock.
  mutable std::atomic<Solution*> first_solution{nullptr};

  // Also runs the op's `prepare`.
  void start(const Definition& definition, int signature, const Attribute* values, bool on_cuda);
};

// In `outputs`, only `present` is set on entry. If it is null, every output is made, and as many as a `count` says.
void invoke(const Node& node, Host& host, Tensor* inputs, int input_count, Tensor* outputs, int output_count,
            Arena& arena);

// Runs a stage of the node's gradient. `inputs` start with the op's own, and the caller vouches for all the others.
void invoke_stage(const Node& node, Kernel stage, Host& host, Tensor* inputs, int input_count, Tensor* outputs,
                  Arena& arena);

}  // namespace opgen
