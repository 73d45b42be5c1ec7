#include "opgen/kernel/sharing.h"

#include <algorithm>
#include <limits>

namespace opgen {
namespace {

struct SharedNest {
  Span<Extent> extents;
  NestRunner run;
  const void* nest;
  // For each loop, the steps of the whole nest that one of its own steps holds.
  int64_t weights[kMostSharedLoops] = {};
  int64_t steps = 1, tasks = 1;
  // The loop that is run in blocks, and their length.
  int64_t blocked = 0, block = std::numeric_limits<int64_t>::max();

  void run_in_blocks(Range* loops) const {
    Range& part = loops[blocked];
    for (const int64_t end = part.end; part.begin < end; part.begin = part.end) {
      part.end = part.begin + std::min(block, end - part.begin);
      run(nest, loops);
    }
  }

  // Runs the largest box of steps that starts at `first` and stays below `end`, and returns the step after it.
  int64_t run_box(int64_t first, int64_t end) const {
    Range loops[kMostSharedLoops];
    int64_t within = first, covered = 0;
    for (int level = 0; level < extents.size(); ++level) {
      const Extent extent = extents[level];
      if (covered) {
        loops[level] = {0, extent.size};
        continue;
      }
      const int64_t weight = weights[level], start = within / weight;
      within %= weight;
      const int64_t whole_steps = within ? 0 : std::min((end - first) / weight, extent.steps() - start);
      covered = whole_steps * weight;
      const int64_t stop = start + std::max<int64_t>(whole_steps, 1);
      loops[level] = {start * extent.step, std::min(stop * extent.step, extent.size)};
    }
    run_in_blocks(loops);
    return first + covered;
  }
};

// Few enough that what each repeats is a small part of the work. Loops that are better left whole become one step.
int64_t tasks_for(Extent* extents, int64_t depth, double nanoseconds) {
  constexpr double kWorkPerRepeat = 8;
  int64_t tasks = task_count(nanoseconds, std::numeric_limits<int64_t>::max()), steps = 1;
  for (int64_t level = 0; level < depth; steps *= extents[level++].steps()) {
    const double repeated = extents[level].before * kWorkPerRepeat;
    if (repeated * static_cast<double>(tasks) <= nanoseconds) continue;
    int64_t fewer = tasks;
    while (fewer > 2 && repeated * static_cast<double>(fewer) > nanoseconds) fewer /= 2;
    if (steps < fewer) {
      tasks = fewer;
      continue;
    }
    for (int64_t inner = level; inner < depth; ++inner) extents[inner].step = extents[inner].size;
  }
  return std::min(tasks, steps);
}

}  // namespace

int64_t task_count(double nanoseconds, int64_t steps) {
  int64_t tasks = 1;
  if (nanoseconds < kLeastSharedNanoseconds) return tasks;
  while (tasks < kMostTasks && static_cast<double>(2 * tasks) * kNanosecondsPerTask <= nanoseconds) tasks *= 2;
  return std::min(tasks, steps);
}

int64_t task_start(int64_t task, int64_t tasks, int64_t steps) {
  return steps / tasks * task + std::min(task, steps % tasks);
}

void share_nest(const Call& call, Span<Extent> given, double nanoseconds, NestRunner run, const void* nest) {
  Extent own[kMostSharedLoops];
  std::copy(given.begin(), given.end(), own);
  const Span<Extent> extents(own, given.size());
  SharedNest shared{extents, run, nest};
  shared.tasks = tasks_for(own, given.size(), nanoseconds);
  int64_t elements = 1;
  for (const Extent& extent : extents) elements *= extent.size;
  const int64_t room = elements <= kLargestCachedNest ? kReusedInFirstCache : kReusedInSecondCache;
  for (int64_t level = extents.size() - 1; level >= 0; --level) {
    if (const int64_t reused = extents[level].reused) {
      shared.blocked = level, shared.block = std::max<int64_t>(room / reused, 1);
    }
    shared.weights[level] = shared.steps;
    shared.steps *= extents[level].steps();
  }
  const Task task = [](const void* context, int64_t index) {
    const SharedNest& self = *static_cast<const SharedNest*>(context);
    const int64_t end = task_start(index + 1, self.tasks, self.steps);
    for (int64_t first = task_start(index, self.tasks, self.steps); first < end;) first = self.run_box(first, end);
  };
  if (shared.tasks == 1) return task(&shared, 0);
  call.run(shared.tasks, task, &shared);
}

}  // namespace opgen
