// Runs an op for any host: checks the shapes, allocates the outputs, and calls the kernel that suits this CPU.
#pragma once

#include <atomic>
#include <string>

#include "opgen/host/shape_rule.h"

namespace opgen {

// The best instruction set that the CPU has and OPGEN_ISA allows. Fails if OPGEN_ISA names none.
Isa active_isa();
const char* name_of(Isa isa);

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

// What the exception being handled says, after the op's name, as valid UTF-8 with no NUL.
std::string current_error(const char* subject);

}  // namespace opgen
