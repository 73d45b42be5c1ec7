// Accumulators. `Along` reduces each lane by itself; `Across` reduces the vector axis to one scalar.
//
// Each has add, merge (with one that saw later elements), result, and carry, which a loop calls every kCarryEvery
// steps so that the error of a float sum does not grow with its length.
#pragma once

#include "opgen/kernel/memory.h"

namespace opgen::OPGEN_ISA {

constexpr int64_t kCarryEvery = 128;

// The lanes in a whole step of a vector loop. Several vectors a step take most of the time to compile, so they are not
// used where few would gain: for double, and on x86 CPUs without AVX2.
template <class F, int Vectors>
constexpr int64_t kStep = (sizeof(F) > 4 || OPGEN_X86_BITS == 128 ? 1 : Vectors) * kWidth<F>;

template <class T>
constexpr T kHighest =
    std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();

template <class T>
constexpr T kLowest = std::numeric_limits<T>::has_infinity ? -kHighest<T> : std::numeric_limits<T>::min();

#define OPGEN_REDUCTION(Name, start, expression) \
  struct Name {                                  \
    template <class T>                           \
    static constexpr T kStart = start;           \
    template <class V>                           \
    OPGEN_INLINE static V join(V a, V b) {       \
      return expression;                         \
    }                                            \
  };

OPGEN_REDUCTION(Sum, 0, a + b)
OPGEN_REDUCTION(Prod, 1, a* b)
OPGEN_REDUCTION(Max, kLowest<T>, maximum(a, b))
OPGEN_REDUCTION(Min, kHighest<T>, minimum(a, b))
OPGEN_REDUCTION(Any, false, either(a, b))
OPGEN_REDUCTION(All, true, both(a, b))
#undef OPGEN_REDUCTION

struct ArgMax : Max {};
struct ArgMin : Min {};

enum class Method { plain, extreme, search };

template <class How, class T, int N>
constexpr Method method_for() {
  if (std::is_same_v<How, ArgMax> || std::is_same_v<How, ArgMin>) return Method::search;
  const bool is_extreme = std::is_same_v<How, Max> || std::is_same_v<How, Min>;
  return is_extreme && std::is_floating_point_v<T> && N > 0 ? Method::extreme : Method::plain;
}

// Joins a vector's halves until one register is left.
template <class Join, class T, int N>
OPGEN_INLINE Vec<T, kWidth<T>> halved(const Join& join, Vec<T, N> lanes) {
  if constexpr (N == kWidth<T>) {
    return lanes;
  } else {
    return halved(join, join(lanes.low, lanes.high));
  }
}

// Joins each lane with the one Distance away, and so on down. The compiler picks the quickest shuffle for each step.
template <class Join, class T, int N, int Distance = N / 2>
OPGEN_INLINE T join_register(const Join& join, Vec<T, N> lanes) {
  if constexpr (Distance == 0) {
    return to_raw(lanes)[0];
  } else {
    const auto partner = [](auto lane) { return lane ^ Distance; };
    return join_register<Join, T, N, Distance / 2>(join, join(lanes, shuffled(lanes, lanes, partner)));
  }
}

// Joins all the lanes of two vectors.
template <class How, class V, class W>
OPGEN_INLINE ElementOf<V> join_lanes(V first, W second) {
  using T = ElementOf<V>;
  if constexpr (std::is_same_v<T, bool>) {
    return std::is_same_v<How, Any> ? any(first) || any(second) : !any(!first) && !any(!second);
  } else {
    const auto join = [](auto a, auto b) OPGEN_LAMBDA { return How::join(a, b); };
    return join_register(join, join(halved(join, first), halved(join, second)));
  }
}

template <class How, class T, int N = 0, Method = method_for<How, T, N>()>
class Along {
  using V = Like<T, N>;
  static constexpr bool kCarries = std::is_same_v<How, Sum> && std::is_floating_point_v<T>;

 public:
  template <class X>
  OPGEN_INLINE void add(X value) {
    recent_ = How::join(recent_, as<V>(value));
  }

  template <class A, class B>
  OPGEN_INLINE void add(A a, B b) {
    recent_ = multiply_add(a, b, recent_);
  }

  // Only in the lanes of `mask`.
  template <class M, class... X>
  OPGEN_INLINE void add_where(M mask, X... operands) {
    const V before = recent_;
    add(operands...);
    recent_ = as<V>(where(mask, recent_, before));
  }

  // Moves the recent sum into the total, and starts the next one from the rounding error.
  OPGEN_INLINE void carry() {
    if constexpr (kCarries) {
      const V sum = total_ + recent_, taken = sum - total_, error = (total_ - (sum - taken)) + (recent_ - taken);
      total_ = sum;
      recent_ = where(isnan(error), T{0}, error);
    }
  }

  OPGEN_INLINE void merge(const Along& later) {
    carry();
    add(later.result());
  }

  OPGEN_INLINE V result() const {
    if constexpr (kCarries) {
      return total_ + recent_;
    } else {
      return recent_;
    }
  }

 private:
  V recent_ = as<V>(How::template kStart<T>), total_ = recent_;
};

// The greatest or least of floats. NaN is noticed on the side, so that each step is two independent instructions.
template <class How, class T, int N>
class Along<How, T, N, Method::extreme> {
  using V = Vec<T, N>;

 public:
  template <class X>
  OPGEN_INLINE void add(X operand) {
    const V value = as<V>(operand);
    best_ = better(best_, value);
    probe_ = multiply_add(value, value, probe_);
  }

  template <class M, class X>
  OPGEN_INLINE void add_where(M mask, X operand) {
    add(where(mask, operand, How::template kStart<T>));
  }

  OPGEN_INLINE void carry() {}
  OPGEN_INLINE void merge(const Along& later) { add(later.result()); }
  OPGEN_INLINE V result() const { return where(isnan(probe_), probe_, best_); }

  // The result over all its lanes and those of `other`.
  template <int M>
  OPGEN_INLINE T with(const Along<How, T, M>& other) const {
    const auto add = [](auto a, auto b) OPGEN_LAMBDA { return a + b; };
    const auto best = [](auto a, auto b) OPGEN_LAMBDA { return better(a, b); };
    if (OPGEN_UNLIKELY(any(isnan(halved(add, probe_) + halved(add, other.probe_))))) return static_cast<T>(kNan);
    return join_register(best, better(halved(best, best_), halved(best, other.best_)));
  }

 private:
  template <class, class, int, Method>
  friend class Along;

  template <int M>
  OPGEN_INLINE static Vec<T, M> better(Vec<T, M> a, Vec<T, M> b) {
    return std::is_same_v<How, Max> ? same::at_least(a, b) : same::at_most(a, b);
  }

  // Infinity plus a square stays infinite unless the square is NaN.
  V best_ = as<V>(How::template kStart<T>), probe_ = as<V>(kHighest<T>);
};

// The first best value, where NaN is best of all.
template <class How, class T, int N>
class Along<How, T, N, Method::search> {
  using V = Like<T, N>;
  using Index = Like<int64_t, N>;

 public:
  template <class X, class I>
  OPGEN_INLINE void add(X value, I index) {
    add_where(true, value, index);
  }

  template <class M, class X, class I>
  OPGEN_INLINE void add_where(M mask, X value, I index) {
    const auto wins = both(mask, beats(as<V>(value), best_));
    best_ = where(wins, as<V>(value), best_);
    index_ = where(wins, as<Index>(index), index_);
  }

  OPGEN_INLINE void carry() {}
  OPGEN_INLINE void merge(const Along& later) { add(later.best_, later.index_); }
  OPGEN_INLINE Index result() const { return index_; }

  // Lets each lane's best compete with a scalar's. Lanes are not in order of index, so ties go by index.
  OPGEN_INLINE void offer_to(T& best, int64_t& index) const {
    const T own = join_lanes<How>(best_, best_);
    const Index candidates = where(beats(as<V>(own), best_), kHighest<int64_t>, index_);
    const int64_t first = join_lanes<Min>(candidates, candidates);
    if (beats(own, best) || (!beats(best, own) && first < index)) best = own, index = first;
  }

 private:
  template <class X>
  OPGEN_INLINE static auto beats(X value, X best) {
    const auto is_no_better = std::is_same_v<How, ArgMax> ? value <= best : value >= best;
    return both(!is_no_better, best == best);
  }

  V best_ = as<V>(How::template kStart<T>);
  Index index_ = as<Index>(0);
};

// For a loop whose whole steps have Vectors vectors of F.
template <class How, class T, class F, int Vectors>
class Across {
  static constexpr int kTailLanes = kWidth<F>, kWholeLanes = kStep<F, Vectors>;
  static constexpr Method kMethod = method_for<How, T, kTailLanes>();

 public:
  template <int N, bool Partial, class... X>
  OPGEN_INLINE void add(Lanes<F, N, Partial> lanes, X... operands) {
    if constexpr (N > kTailLanes) {
      whole_.add(operands...);
    } else if (lanes.is_short()) {
      tail_.add_where(lanes.active(), operands...);
    } else {
      tail_.add(operands...);
    }
  }

  OPGEN_INLINE void carry() {
    if constexpr (kWholeLanes > kTailLanes) whole_.carry();
    tail_.carry();
  }

  OPGEN_INLINE void merge(const Across& later) {
    whole_.merge(later.whole_);
    tail_.merge(later.tail_);
  }

  OPGEN_INLINE auto result() const {
    if constexpr (kMethod == Method::search) {
      T best = How::template kStart<T>;
      int64_t index = 0;
      whole_.offer_to(best, index);
      tail_.offer_to(best, index);
      return index;
    } else if constexpr (kMethod == Method::extreme) {
      return whole_.with(tail_);
    } else {
      return join_lanes<How>(whole_.result(), tail_.result());
    }
  }

 private:
  Along<How, T, kWholeLanes> whole_;
  Along<How, T, kTailLanes> tail_;
};

}  // namespace opgen::OPGEN_ISA
