// For loops that make several passes over each row.
#pragma once

#include "opgen/kernel/memory.h"
#include "opgen/target.h"

namespace opgen::OPGEN_ISA {

// For a later pass, over a row of `length`. A long row would leave the cache before it was used.
template <class L, class S>
OPGEN_INLINE void prefetch_row(L lanes, const S* data, int64_t offset, int64_t length) {
  if (!OPGEN_UNLIKELY(length * sizeof(S) > kLongestPrefetchedRow)) prefetch(lanes, data, offset);
}

// For the vector loop's next step, where each step visits more rows than the processor can follow.
template <class L, class S>
OPGEN_INLINE void prefetch_panel(L lanes, const S* data, int64_t offset) {
  if (lanes.has_next) prefetch<2>(lanes, data, offset + L::kLanes);
}

// For the next step of a `for`. The processor follows a longer run by itself once it has begun.
template <class S>
OPGEN_INLINE void prefetch_step(const S* data, int64_t offset, int64_t length) {
  constexpr int64_t kLongest = 16 * kCacheLine;
  const uintptr_t start = reinterpret_cast<uintptr_t>(data) + offset * sizeof(S);
  for (int64_t line = 0; line < lesser<int64_t>(length * sizeof(S), kLongest); line += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + line), 0, 2);
  }
}

template <class L, class S>
OPGEN_INLINE void prefetch_step(L lanes, const S* data, int64_t offset) {
  prefetch<2>(lanes, data, offset);
}

// Where to keep a row that an output also gets: in the output, unless that is absent or would round it.
template <class F, class S>
OPGEN_INLINE F* home_of_row(S* output, int64_t offset, F* buffer) {
  if constexpr (std::is_same_v<S, F>) {
    if (output) return output + offset;
  }
  return buffer;
}

// Reads a row of S several times over. A narrow float is converted only the first time, as far as there is room.
template <class F, class S>
class Reread {
  static constexpr int64_t kRoom = kIsNarrowFloat<S> ? kLongestRememberedRow / sizeof(F) : 1;

 public:
  // Apart, so that the rest can stay in registers.
  struct Room {
    alignas(64) F values[kRoom];
  };

  OPGEN_INLINE explicit Reread(Room& room) : values_(room.values) {}

  template <int N, bool Partial>
  OPGEN_INLINE Vec<F, N> at(Lanes<F, N, Partial> lanes, const S* data) {
    if (kIsNarrowFloat<S> && lanes.first + lanes.count <= end_) return read<F, N>(values_ + lanes.first);
    const Vec<F, N> value = load<F>(lanes, data);
    if (kIsNarrowFloat<S> && lanes.first + N <= kRoom) {
      write(values_ + lanes.first, value);
      end_ = lanes.first + lanes.count;
    }
    return value;
  }

  // From an input that a node may omit.
  template <int N, bool Partial>
  OPGEN_INLINE Vec<F, N> at(F absent, Lanes<F, N, Partial> lanes, const S* data, int64_t offset) {
    return data ? at(lanes, data + offset) : splat<F, N>(absent);
  }

 private:
  F* values_;
  int64_t end_ = 0;
};

template <class F, class S>
using RoomToReread = typename Reread<F, S>::Room;

}  // namespace opgen::OPGEN_ISA
