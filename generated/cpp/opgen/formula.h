// The arithmetic of `dims`, `require` and choices. It fails rather than overflow.
#pragma once

#include "opgen/call.h"

namespace opgen {

[[noreturn]] void fail_item(const char* list, int64_t position, int64_t length);

template <class T>
OPGEN_INLINE T item(Span<T> list, int64_t position, const char* name) {
  if (position < -list.size() || position >= list.size()) fail_item(name, position, list.size());
  return list[position < 0 ? position + list.size() : position];
}

struct Exact {
  int64_t value;

  OPGEN_INLINE operator int64_t() const { return value; }

  template <class Integer>
  OPGEN_INLINE Exact operator+(Integer other) const {
    int64_t result;
    return checked(__builtin_add_overflow(value, int64_t{other}, &result), result);
  }

  template <class Integer>
  OPGEN_INLINE Exact operator-(Integer other) const {
    int64_t result;
    return checked(__builtin_sub_overflow(value, int64_t{other}, &result), result);
  }

  template <class Integer>
  OPGEN_INLINE Exact operator*(Integer other) const {
    int64_t result;
    return checked(__builtin_mul_overflow(value, int64_t{other}, &result), result);
  }

  // These two round as Python's `//` and `%` do.
  template <class Integer>
  OPGEN_INLINE Exact operator/(Integer other) const {
    const int64_t divisor = nonzero(other);
    if (divisor == -1) return Exact{0} - value;
    return {value / divisor - (value % divisor != 0 && (value < 0) != (divisor < 0))};
  }

  template <class Integer>
  OPGEN_INLINE Exact operator%(Integer other) const {
    const int64_t divisor = nonzero(other), rest = divisor == -1 ? 0 : value % divisor;
    return {rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest};
  }

 private:
  OPGEN_INLINE static Exact checked(bool overflowed, const int64_t& result) {
    if (overflowed) fail_with("a formula overflows int64");
    return {result};
  }

  OPGEN_INLINE static int64_t nonzero(int64_t divisor) {
    if (divisor == 0) fail_with("a formula divides by zero");
    return divisor;
  }
};

template <class T>
OPGEN_INLINE T lesser(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
OPGEN_INLINE T greater(T a, T b) {
  return a > b || a != a ? a : b;
}

constexpr double kInfinity = std::numeric_limits<double>::infinity(), kNan = std::numeric_limits<double>::quiet_NaN();

}  // namespace opgen
