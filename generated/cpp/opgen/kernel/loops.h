// Vector loops, and the sharing of loops between threads.
#pragma once

#include <tuple>

#include "opgen/kernel/reduce.h"

namespace opgen::OPGEN_ISA {

// The lanes in a whole step of a vector loop.
template <class F, int Vectors>
constexpr int64_t kStep = Vectors * kWidth<F>;

// Calls `body(lanes)` for steps that cover [begin, end): whole ones, and then single vectors, the last of them short.
template <class F, int Vectors, class Body, class... Accumulators>
OPGEN_INLINE void each_vector(int64_t begin, int64_t end, const Body& body, Accumulators&... accumulators) {
  constexpr int kTail = kWidth<F>, kWhole = Vectors * kTail;
  int64_t first = begin;
  if constexpr (Vectors > 1) {
    const int64_t last = end - kWhole;
    while (true) {
      const int64_t stop = sizeof...(accumulators) ? lesser(last, first + (kCarryEvery - 1) * kWhole) : last;
      for (; first <= stop; first += kWhole) body(Lanes<F, kWhole, false>{first, kWhole});
      if (!OPGEN_UNLIKELY(first <= last)) break;
      (accumulators.carry(), ...);
    }
  }
  for (; first < end; first += kTail) {
    body(Lanes<F, kTail, true>{first, static_cast<int>(lesser<int64_t>(end - first, kTail))});
    if (Vectors == 1 && OPGEN_UNLIKELY(first / kTail % kCarryEvery == kCarryEvery - 1)) (accumulators.carry(), ...);
  }
}

// For the end of each step of a loop over single indices.
template <class... Accumulators>
OPGEN_INLINE void carry_at(int64_t index, Accumulators&... accumulators) {
  if (OPGEN_UNLIKELY((index & (kCarryEvery - 1)) == kCarryEvery - 1)) (accumulators.carry(), ...);
}

// A loop's size, and how many indices must stay together on one thread.
struct Extent {
  int64_t size;
  int64_t step = 1;

  OPGEN_INLINE int64_t steps() const { return (size + step - 1) / step; }
};

// One thread's part of a nest of Depth loops: every step from `first` to `last`, in the nest's own order.
template <int Depth>
struct Share {
  Extent extents[Depth];
  int64_t first[Depth], last[Depth];

  OPGEN_INLINE int64_t begin() const { return first[0] * extents[0].step; }
  OPGEN_INLINE int64_t end() const { return lesser((last[0] + 1) * extents[0].step, extents[0].size); }

  // The part of the inner loops that goes with one index of the outermost.
  OPGEN_INLINE auto at(int64_t index) const {
    return inner(index / extents[0].step, std::make_index_sequence<Depth - 1>());
  }

  template <size_t... K>
  OPGEN_INLINE Share<Depth - 1> inner(int64_t step, std::index_sequence<K...>) const {
    return {{extents[K + 1]...},
            {(step == first[0] ? first[K + 1] : 0)...},
            {(step == last[0] ? last[K + 1] : extents[K + 1].steps() - 1)...}};
  }
};

// Handing out work costs about 2 microseconds, and waking a thread more.
constexpr double kLeastSharedNanoseconds = 24e3, kNanosecondsPerTask = 6e3;
constexpr int64_t kMostTasks = 32;

// A power of two, so that the usual thread counts divide it.
OPGEN_INLINE int64_t task_count(double nanoseconds, int64_t steps) {
  int64_t tasks = 1;
  if (nanoseconds < kLeastSharedNanoseconds) return tasks;
  while (tasks < kMostTasks && static_cast<double>(2 * tasks) * kNanosecondsPerTask <= nanoseconds) tasks *= 2;
  return lesser(tasks, steps);
}

OPGEN_INLINE int64_t task_start(int64_t task, int64_t tasks, int64_t steps) {
  return steps / tasks * task + lesser(task, steps % tasks);
}

template <class Function>
OPGEN_INLINE void run_tasks(const Call& call, int64_t tasks, const Function& function) {
  const Task task = [](const void* self, int64_t index) { (*static_cast<const Function*>(self))(index); };
  call.run(tasks, task, &function);
}

// Out of line, so that a nest is compiled once. The copy of `body` lets what it captured stay in registers.
template <int Depth, class Body>
__attribute__((noinline, flatten)) void run_share(const Body& body, const Share<Depth>& share) {
  const Body local = body;
  local(Share<Depth>(share));
}

// Calls `body(share)` for shares that cover a nest: on the host's threads, unless the nest is quick.
template <int Depth, class Body>
OPGEN_INLINE void in_parallel(const Call& call, const Extent (&extents)[Depth], double nanoseconds, const Body& body) {
  Share<Depth> whole;
  int64_t steps = 1;
  for (int level = 0; level < Depth; ++level) {
    if (extents[level].size == 0) return;
    whole.extents[level] = extents[level];
    whole.first[level] = 0;
    whole.last[level] = extents[level].steps() - 1;
    steps *= whole.last[level] + 1;
  }
  const int64_t tasks = task_count(nanoseconds, steps);
  if (tasks <= 1) return run_share(body, whole);
  run_tasks(call, tasks, [&](int64_t task) {
    Share<Depth> share = whole;
    int64_t first = task_start(task, tasks, steps), last = task_start(task + 1, tasks, steps) - 1;
    for (int level = Depth - 1; level >= 0; --level) {
      const int64_t count = whole.last[level] + 1;
      share.first[level] = first % count, share.last[level] = last % count;
      first /= count, last /= count;
    }
    run_share(body, share);
  });
}

template <class Body, class... Accumulators>
__attribute__((noinline, flatten)) void run_part(const Body& body, int64_t begin, int64_t end,
                                                 Accumulators&... results) {
  const Body local = body;
  const auto fresh = [&](Accumulators... accumulators) OPGEN_LAMBDA {
    local(begin, end, accumulators...);
    ((results = accumulators), ...);
  };
  fresh(Accumulators()...);
}

// Calls `body(begin, end, accumulators...)` for parts of one loop, and merges them in order.
// The parts depend on the size alone, so the result does not depend on the number of threads.
template <class Body, class... Accumulators>
OPGEN_INLINE void reduce_in_parallel(const Call& call, Extent extent, double nanoseconds, const Body& body,
                                     Accumulators&... accumulators) {
  const int64_t steps = extent.steps(), tasks = task_count(nanoseconds, steps);
  if (tasks <= 1) return run_part(body, 0, extent.size, accumulators...);
  std::tuple<Accumulators...> parts[kMostTasks];
  run_tasks(call, tasks, [&](int64_t task) {
    const int64_t begin = task_start(task, tasks, steps) * extent.step;
    const int64_t end = lesser(task_start(task + 1, tasks, steps) * extent.step, extent.size);
    std::apply([&](auto&... part) { run_part(body, begin, end, part...); }, parts[task]);
  });
  for (int64_t task = 0; task < tasks; ++task) {
    std::apply([&](const auto&... part) { (accumulators.merge(part), ...); }, parts[task]);
  }
}

// Small buffers cost no allocation.
using Scratch = LocalArena<16384>;

}  // namespace opgen::OPGEN_ISA
