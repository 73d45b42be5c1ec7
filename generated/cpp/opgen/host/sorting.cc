// Sorts rows of any length. Each key becomes an unsigned integer that has the same order.
#include <algorithm>
#include <cstring>

#include "opgen/kernel/support.h"

namespace opgen {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;

struct Keyed {
  uint64_t key;
  int64_t position;

  bool operator<(const Keyed& other) const { return key != other.key ? key < other.key : position < other.position; }
};

uint64_t ordered_bits(int64_t key) { return static_cast<uint64_t>(key) ^ kSignBit; }

uint64_t ordered_bits(double key) {
  if (key != key) return UINT64_MAX;
  if (key == 0) return kSignBit;  // Both zeros.
  uint64_t bits;
  std::memcpy(&bits, &key, sizeof bits);
  return bits & kSignBit ? ~bits : bits | kSignBit;
}

template <class Wide, class T>
void sort_as(int64_t* order, const T* keys, int64_t length, int64_t count) {
  LocalArena<16384> arena;
  Keyed* const row = arena.take<Keyed>(length);
  for (int64_t each = 0; each < length; ++each) row[each] = {ordered_bits(Wide{keys[each]}), each};
  std::nth_element(row, row + count, row + length);
  std::sort(row, row + count);
  for (int64_t each = 0; each < count; ++each) order[each] = row[each].position;
}

}  // namespace

void sort_by_comparing(int64_t* order, const float* keys, int64_t length, int64_t count) {
  sort_as<double>(order, keys, length, count);
}

void sort_by_comparing(int64_t* order, const double* keys, int64_t length, int64_t count) {
  sort_as<double>(order, keys, length, count);
}

void sort_by_comparing(int64_t* order, const int64_t* keys, int64_t length, int64_t count) {
  sort_as<int64_t>(order, keys, length, count);
}

}  // namespace opgen
