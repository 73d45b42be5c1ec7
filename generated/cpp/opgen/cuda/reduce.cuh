// Merging values: in a thread's accumulator, across a team, and into memory that any thread may write.
#pragma once

#include "opgen/cuda/teams.cuh"

namespace opgen::cuda {

template <class T>
constexpr T kHighest = std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();

template <class T>
constexpr T kLowest = std::is_integral_v<T> ? std::numeric_limits<T>::min() : -kHighest<T>;

#define OPGEN_REDUCTION(Name, start, of_integers, of_floats) \
  struct Name {                                              \
    template <class T>                                       \
    static constexpr T kStart = start;                       \
    template <class T>                                       \
    OPGEN_DEVICE T operator()(T a, T b) const {              \
      if constexpr (std::is_integral_v<T>) {                 \
        return of_integers;                                  \
      } else {                                               \
        return of_floats;                                    \
      }                                                      \
    }                                                        \
  };

OPGEN_REDUCTION(Sum, 0, plus(a, b), a + b)
OPGEN_REDUCTION(Prod, 1, times(a, b), a* b)
OPGEN_REDUCTION(Max, kLowest<T>, maximum(a, b), maximum(a, b))
OPGEN_REDUCTION(Min, kHighest<T>, minimum(a, b), minimum(a, b))
OPGEN_REDUCTION(Any, false, a || b, a || b)
OPGEN_REDUCTION(All, true, (a && b), (a && b))
#undef OPGEN_REDUCTION

struct ArgMax : Max {};
struct ArgMin : Min {};

// What one lane has merged so far.
template <class How, class T, bool IsSearch = std::is_same_v<How, ArgMax> || std::is_same_v<How, ArgMin>>
class Partial {
 public:
  OPGEN_DEVICE void add(T value) { recent_ = How()(recent_, value); }
  OPGEN_DEVICE void add(T a, T b) { recent_ = multiply_add(a, b, recent_); }
  OPGEN_DEVICE T result() const { return kHasTotal ? How()(total_, recent_) : recent_; }

  OPGEN_DEVICE void settle() {
    if constexpr (kHasTotal) total_ += recent_, recent_ = 0;
  }

  OPGEN_DEVICE void join(const Team& team) {
    recent_ = team.merged(result(), How());
    total_ = How::template kStart<T>;
  }

 private:
  // A float sum has two levels, so that its error grows slowly with its length.
  static constexpr bool kHasTotal = std::is_same_v<How, Sum> && std::is_floating_point_v<T>;

  T recent_ = How::template kStart<T>, total_ = recent_;
};

// The first best value, where NaN is best of all.
template <class How, class T>
class Partial<How, T, true> {
 public:
  OPGEN_DEVICE void add(T value, int64_t index) { best_ = better(best_, {value, index}); }
  OPGEN_DEVICE int64_t result() const { return best_.index == INT64_MAX ? 0 : best_.index; }
  OPGEN_DEVICE void settle() {}

  OPGEN_DEVICE void join(const Team& team) {
    best_ = team.merged(best_, [](Found a, Found b) { return better(a, b); });
  }

 private:
  struct Found {
    T value;
    int64_t index;
  };

  OPGEN_DEVICE static bool beats(T value, T best) {
    return !(std::is_same_v<How, ArgMax> ? value <= best : value >= best) && best == best;
  }

  OPGEN_DEVICE static Found better(Found a, Found b) {
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.index < a.index) ? b : a;
  }

  Found best_{How::template kStart<T>, INT64_MAX};
};

// With N, there is one result for each lane of a pack.
template <class How, class T, int N = 0>
class Accumulator {
  static constexpr int kParts = N ? N : 1, kSettleEvery = 128;

 public:
  template <class... X>
  OPGEN_DEVICE void add(const X&... operands) {
#pragma unroll
    for (int lane = 0; lane < kParts; ++lane) parts_[lane].add(lane_of(operands, lane)...);
    count();
  }

  // All the lanes of a step along the reduced axis.
  template <class Int, int M, class... X>
  OPGEN_DEVICE void add_lanes(Lanes<Int, M>, const X&... operands) {
#pragma unroll
    for (int lane = 0; lane < M; ++lane) parts_[0].add(lane_of(operands, lane)...);
    count();
  }

  OPGEN_DEVICE void join(const Team& team) {
#pragma unroll
    for (auto& part : parts_) part.join(team);
  }

  OPGEN_DEVICE auto result() const {
    if constexpr (N == 0) {
      return parts_[0].result();
    } else {
      Pack<decltype(parts_[0].result()), N> results;
#pragma unroll
      for (int lane = 0; lane < N; ++lane) results.lane[lane] = parts_[lane].result();
      return results;
    }
  }

 private:
  OPGEN_DEVICE void count() {
    if (++steps_ % kSettleEvery) return;
#pragma unroll
    for (auto& part : parts_) part.settle();
  }

  Partial<How, T> parts_[kParts];
  unsigned steps_ = 0;
};

// A running sum, maximum or minimum along a row, of which a team takes as many elements at a time as it has threads.
template <class How, class T>
class Prefix {
 public:
  OPGEN_DEVICE explicit Prefix(T start) : before_(start) {}

  // A thread that is past the end of the row adds nothing.
  OPGEN_DEVICE void step(const Team& team, T term, bool is_inside) {
    T all;
    own_ = How()(before_, team.scanned(is_inside ? term : T{kNothing}, all, How()));
    before_ = How()(before_, all);
  }

  // At this thread's element of the last step.
  OPGEN_DEVICE T own() const { return own_; }
  OPGEN_DEVICE T result() const { return before_; }

 private:
  static constexpr T kNothing = std::is_same_v<How, Sum> ? T(-0.0) : How::template kStart<T>;

  T before_, own_{};
};

// Merges a value into the element that `gather` would read, unless the offset is negative.
template <class How, class T, class Unit>
OPGEN_DEVICE void deposit(T* data, int64_t base, Unit unit, int64_t offset, T value) {
  if (offset < 0) return;
  using Bits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
  T* const element = data + (base + offset * unit);
  if constexpr (std::is_same_v<How, Sum> && std::is_floating_point_v<T>) {
    atomicAdd(element, value);
  } else if constexpr (std::is_same_v<How, Sum>) {
    atomicAdd(reinterpret_cast<Bits*>(element), static_cast<Bits>(value));
  } else {
    for (Bits guess = same_bits<Bits>(T{How::template kStart<T>});;) {
      const Bits merged = same_bits<Bits>(How()(same_bits<T>(guess), value));
      if (merged == guess) return;
      const Bits found = atomicCAS(reinterpret_cast<Bits*>(element), guess, merged);
      if (found == guess) return;
      guess = found;
    }
  }
}

}  // namespace opgen::cuda
