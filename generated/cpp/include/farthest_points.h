// Farthest point sampling of one cloud, in O(samples x points), laid out so that the compiler can vectorise it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

template <class T>
void pick_farthest(const T* points, int64_t count, int64_t dimensions, int64_t samples, int64_t* picked) {
  std::vector<T> columns(count * dimensions), squared(count);
  T largest = std::numeric_limits<T>::min();
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t d = 0; d < dimensions; ++d) {
      const T coordinate = columns[d * count + i] = points[i * dimensions + d];
      OPGEN_CHECK(std::isfinite(coordinate), "point ", i, " of a cloud holds ", coordinate);
      largest = std::max(largest, std::abs(coordinate));
    }
  }
  // Scaling by a power of two changes no order, and keeps the squares from overflowing or vanishing.
  const int shift = std::numeric_limits<T>::max_exponent / 2 - 16 - std::ilogb(largest);
  const double scale = std::ldexp(1.0, std::min(shift, 1000));
  for (T& coordinate : columns) coordinate = static_cast<T>(coordinate * scale);
  // Squared distances to the nearest pick, as their bits: those order as the floats do, and integer maxima vectorise.
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  std::vector<Bits> nearest(count, std::numeric_limits<Bits>::max());
  picked[0] = 0;
  for (int64_t sample = 1; sample < samples; ++sample) {
    const int64_t last = picked[sample - 1];
    nearest[last] = -1;
    std::fill(squared.begin(), squared.end(), T{0});
    for (int64_t d = 0; d < dimensions; ++d) {
      const T* const column = columns.data() + d * count;
      const T centre = column[last];
      for (int64_t i = 0; i < count; ++i) squared[i] += (column[i] - centre) * (column[i] - centre);
    }
    Bits farthest = -1;
    for (int64_t i = 0; i < count; ++i) {
      Bits distance;
      std::memcpy(&distance, &squared[i], sizeof distance);
      nearest[i] = std::min(nearest[i], distance);
      farthest = std::max(farthest, nearest[i]);
    }
    picked[sample] = std::find(nearest.begin(), nearest.end(), farthest) - nearest.begin();
  }
}
