// A team sorts a row with a bitonic network.
#pragma once

#include "opgen/cuda/teams.cuh"

namespace opgen::cuda {

// The positions of the keys, in order. Equal keys keep their order, and NaN is last.
template <class Int, class T>
OPGEN_DEVICE void argsort(const Team& team, int64_t* order, const T* keys, Int length) {
  const auto precedes = [&](int64_t one, int64_t other) {
    const T a = keys[one], b = keys[other];
    return a < b || (b != b && a == a) || (!(b < a) && (a != a) == (b != b) && one < other);
  };
  for (Int each = team.rank; each < length; each += team.size) order[each] = each;
  // Every comparison moves the lesser key down, so the places that would fill a power of two need not exist.
  for (Int sorted = 1; sorted < length; sorted *= 2) {
    for (Int gap = sorted; gap > 0; gap /= 2) {
      team.sync();
      for (Int pair = team.rank;; pair += team.size) {
        const Int low = 2 * pair - (pair & (gap - 1)), high = gap == sorted ? low ^ (2 * gap - 1) : low + gap;
        if (low >= length) break;
        if (high >= length) continue;
        const int64_t one = order[low], other = order[high];
        if (precedes(other, one)) order[low] = other, order[high] = one;
      }
    }
  }
}

}  // namespace opgen::cuda
