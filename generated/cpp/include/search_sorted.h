// Binary search without branches, for several values at once so that their loads overlap.
#pragma once

#include <cstdint>

// Whether `value` goes somewhere after `element`.
template <bool After, class T>
OPGEN_ANYWHERE bool goes_after(T element, T value) {
  const bool is_nan = value != value;
  return After ? (element <= value) | is_nan : (element < value) | (is_nan & (element == element));
}

template <bool After, int Count, class T>
OPGEN_ANYWHERE void search_together(const T* row, int64_t length, const T* values, int64_t* positions) {
  int64_t low[Count] = {};
  for (int64_t rest = length; rest > 1; rest -= rest / 2) {
    const int64_t half = rest / 2;
    for (int k = 0; k < Count; ++k) low[k] += half & -int64_t{goes_after<After>(row[low[k] + half - 1], values[k])};
  }
  for (int k = 0; k < Count; ++k) positions[k] = low[k] + (length > 0 && goes_after<After>(row[low[k]], values[k]));
}

template <bool After, class T>
void search_row(const T* row, int64_t length, const T* values, int64_t count, int64_t* positions) {
  constexpr int kTogether = 8;
  int64_t done = 0;
  for (; done + kTogether <= count; done += kTogether) {
    search_together<After, kTogether>(row, length, values + done, positions + done);
  }
  for (; done < count; ++done) search_together<After, 1>(row, length, values + done, positions + done);
}
