// A pack is the few neighbouring elements that one thread moves with one instruction. Math on it goes lane by lane.
#pragma once

#include <cuda_runtime.h>

#include "opgen/formula.h"

#define OPGEN_DEVICE __device__ __forceinline__

namespace opgen::cuda {

constexpr size_t kWidestAccess = 16;

// The lanes that fill the widest access for these tensors, computed as F.
template <class F, class... T>
constexpr int kWide = sizeof(F) == 8              ? 2
                      : ((sizeof(T) == 2) || ...) ? 8
                                                  : 4;

template <class T, int N>
struct alignas(N * sizeof(T) < kWidestAccess ? N * sizeof(T) : kWidestAccess) Pack {
  T lane[N];
};

template <class X>
constexpr int kOwnLanes = 0;

template <class T, int N>
constexpr int kOwnLanes<Pack<T, N>> = N;

// 0 if all are scalars. Packs that meet are equally long.
template <class... X>
constexpr int kLanesOf = (0 | ... | kOwnLanes<X>);

template <class X>
OPGEN_ANYWHERE auto lane_of(const X& x, [[maybe_unused]] int lane) {
  if constexpr (kOwnLanes<X> == 0) {
    return x;
  } else {
    return x.lane[lane];
  }
}

template <class Function, class... X>
OPGEN_DEVICE auto lane_by_lane(const Function& function, const X&... x) {
  constexpr int N = kLanesOf<X...>;
  if constexpr (N == 0) {
    return function(x...);
  } else {
    Pack<decltype(function(lane_of(x, 0)...)), N> result;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) result.lane[lane] = function(lane_of(x, lane)...);
    return result;
  }
}

// A pack of T, with a scalar repeated in every lane.
template <class T, int N, class X>
OPGEN_DEVICE Pack<T, N> spread(const X& x) {
  Pack<T, N> result;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) result.lane[lane] = static_cast<T>(lane_of(x, lane));
  return result;
}

template <class T, class X>
OPGEN_DEVICE void assign(T& variable, const X& value) {
  variable = static_cast<T>(value);
}

// The indices of one pack along its axis.
template <class Int, int N>
struct Lanes {
  Int first;
  // Which of a kept row's registers belong to this step.
  int slot = -1;

  OPGEN_DEVICE Pack<int64_t, N> index() const {
    Pack<int64_t, N> result;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) result.lane[lane] = first + lane;
    return result;
  }
};

#define OPGEN_PACK_OPERATOR(symbol)                                            \
  template <class A, class B, std::enable_if_t<(kLanesOf<A, B> > 0), int> = 0> \
  OPGEN_DEVICE auto operator symbol(const A& a, const B& b) {                  \
    return lane_by_lane([](auto x, auto y) { return x symbol y; }, a, b);      \
  }

OPGEN_PACK_OPERATOR(+)
OPGEN_PACK_OPERATOR(-)
OPGEN_PACK_OPERATOR(*)
OPGEN_PACK_OPERATOR(/)
OPGEN_PACK_OPERATOR(<)
OPGEN_PACK_OPERATOR(<=)
OPGEN_PACK_OPERATOR(>)
OPGEN_PACK_OPERATOR(>=)
OPGEN_PACK_OPERATOR(==)
OPGEN_PACK_OPERATOR(!=)
#undef OPGEN_PACK_OPERATOR

template <class T, int N>
OPGEN_DEVICE Pack<T, N> operator-(const Pack<T, N>& a) {
  return lane_by_lane([](T x) { return -x; }, a);
}

template <int N>
OPGEN_DEVICE Pack<bool, N> operator!(const Pack<bool, N>& a) {
  return lane_by_lane([](bool x) { return !x; }, a);
}

}  // namespace opgen::cuda
