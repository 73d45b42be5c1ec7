// Cuts loops into tasks for the host's threads. The cuts depend on sizes alone, never on the number of threads.
#pragma once

#include "opgen/call.h"
#include "opgen/target.h"

namespace opgen {

// A loop's size, and how many indices must stay together on one thread.
struct Extent {
  int64_t size;
  int64_t step = 1;
  // How many elements each index reads that the enclosing loop will read again.
  int64_t reused = 0;
  // The nanoseconds before it in a step of the enclosing loop, which each part of it takes again.
  double before = 0;

  OPGEN_INLINE int64_t steps() const { return (size + step - 1) / step; }
};

struct Range {
  int64_t begin, end;
};

// A power of two, so that the usual thread counts divide it, unless there are too few steps.
int64_t task_count(double nanoseconds, int64_t steps);
// The first of a task's steps.
int64_t task_start(int64_t task, int64_t tasks, int64_t steps);

// Runs a nest over one range for each of its loops, outermost first.
using NestRunner = void (*)(const void* nest, const Range* loops);

// Covers a nest that has no empty loop.
void share_nest(const Call& call, Span<Extent> extents, double nanoseconds, NestRunner run, const void* nest);

}  // namespace opgen
