// Finds the least few keys of a row, in order, with almost no branch that depends on them.
#pragma once

#include "opgen/kernel/reduce.h"

namespace opgen::OPGEN_ISA {
namespace sorting {

// Ranking takes time in the square of the number of keys.
constexpr int kMostRanked = 128;

// For each key, how many come before it. `keys` has room up to a whole vector, and none is NaN.
template <class T>
OPGEN_INLINE void find_ranks(T* ranks, T* keys, int count) {
  constexpr int W = kWidth<T>;
  for (int first = 0; first < count; first += W) {
    const Vec<T, W> own = load_adjacent<T, W, true>(keys + first, count - first);
    const Vec<T, W> places = iota<T, W>() + static_cast<T>(first);
    Vec<T, W> before = splat<T, W>(0), other = before;
    for (int each = 0; each < count; ++each, other = other + T{1}) {
      const auto is_before = either(keys[each] < own, both(keys[each] == own, other < places));
      before = where(is_before, before + T{1}, before);
    }
    write(ranks + first, before);
  }
}

// A key that `count` of the row do not exceed, unless those are NaN. Each lane finds the least of its own keys.
template <class T>
OPGEN_INLINE T bound_of(const T* keys, int64_t length, int count) {
  constexpr int W = kWidth<T>;
  const int groups = (2 * count + W - 1) / W * W;
  if (length < 2 * groups) return kHighest<T>;
  alignas(64) T least[kMostRanked], ranks[kMostRanked];
  for (int group = 0; group < groups; group += W) {
    Vec<T, W> best = splat<T, W>(kHighest<T>);
    for (int64_t first = group; first + W <= length; first += groups) {
      best = same::at_most(best, read<T, W>(keys + first));
    }
    write(least + group, where(best == best, best, kHighest<T>));
  }
  find_ranks(ranks, least, groups);
  alignas(64) T in_order[kMostRanked];
  for (int each = 0; each < groups; ++each) in_order[static_cast<int>(ranks[each])] = least[each];
  return in_order[count - 1];
}

// Copies the keys that do not exceed the bound, with their positions. Gives their number, or -1 if they are too many.
template <class T>
OPGEN_INLINE int collect(T* found, int64_t* positions, const T* keys, int64_t length, T bound) {
  constexpr int W = kWidth<T>;
  int count = 0;
  for (int64_t first = 0; first < length; first += 64) {
    uint64_t bits = 0;
    if (first + 64 <= length) {
#pragma GCC unroll 8
      for (int part = 0; part < 64; part += W) bits |= (read<T, W>(keys + first + part) <= bound).batch.mask() << part;
    } else {
      for (int64_t each = first; each < length; ++each) bits |= uint64_t{keys[each] <= bound} << (each - first);
    }
    for (; bits; bits &= bits - 1, ++count) {
      if (count == kMostRanked) return -1;
      found[count] = keys[positions[count] = first + __builtin_ctzll(bits)];
    }
  }
  return count;
}

}  // namespace sorting

// The positions of the `count` least keys, in order. Equal keys keep their order, and NaN is last.
template <class T>
__attribute__((noinline, flatten)) void argsort(int64_t* order, const T* keys, int64_t length, int64_t count) {
  using namespace sorting;
  if (count == 0) return;
  if (length <= kMostRanked || 2 * count <= kMostRanked) {
    const T bound = 2 * count <= kMostRanked ? bound_of(keys, length, static_cast<int>(count)) : kHighest<T>;
    alignas(64) T found[kMostRanked], ranks[kMostRanked];
    int64_t positions[kMostRanked];
    if (const int candidates = collect(found, positions, keys, length, bound); candidates >= count) {
      find_ranks(ranks, found, candidates);
      // `order` has room for the whole row.
      for (int each = 0; each < candidates; ++each) order[static_cast<int>(ranks[each])] = positions[each];
      return;
    }
  }
  sort_by_comparing(order, keys, length, count);
}

}  // namespace opgen::OPGEN_ISA
