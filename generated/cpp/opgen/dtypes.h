// Element types, and the two 16-bit floats as ordinary numbers.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace opgen {

// Numbered as ONNX numbers them.
enum class DType : int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};

#define OPGEN_INLINE inline __attribute__((always_inline))

template <class To, class From>
OPGEN_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

struct Float16Format {
  static constexpr uint16_t kInfinity = 0x7c00, kSmallestNormal = 0x0400, kEpsilon = 0x1400;
  static constexpr int kDigits = 11;

  OPGEN_INLINE static float decode(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7fffu;
    uint32_t result = (magnitude << 13) + ((magnitude >= kInfinity ? 224u : 112u) << 23);
    if (magnitude < kSmallestNormal) result = same_bits<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    return same_bits<float>(result | (bits & 0x8000u) << 16);
  }

  OPGEN_INLINE static uint16_t encode(float value) {
    const uint32_t bits = same_bits<uint32_t>(value), magnitude = bits & 0x7fffffffu;
    uint32_t result = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
    // Adding a half leaves the value rounded to a multiple of 2^-24, the spacing of subnormals.
    if (magnitude < 113u << 23) result = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5f) - (126u << 23);
    if (magnitude >= 143u << 23) result = magnitude > 0x7f800000u ? 0x7e00u : kInfinity;
    return static_cast<uint16_t>(result | (bits >> 16 & 0x8000u));
  }
};

struct BFloat16Format {
  static constexpr uint16_t kInfinity = 0x7f80, kSmallestNormal = 0x0080, kEpsilon = 0x3c00;
  static constexpr int kDigits = 8;

  OPGEN_INLINE static float decode(uint16_t bits) { return same_bits<float>(uint32_t{bits} << 16); }

  OPGEN_INLINE static uint16_t encode(float value) {
    const uint32_t bits = same_bits<uint32_t>(value);
    return static_cast<uint16_t>(value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
  }
};

// Rounds so that a second rounding to fewer bits gives what a single one would.
OPGEN_INLINE float round_to_odd(double value) {
  const float nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const bool went_outward = value > 0 ? nearest > value : nearest < value;
  return same_bits<float>((same_bits<uint32_t>(nearest) - went_outward) | 1u);
}

// Converts to and from float wherever a number is wanted, so arithmetic on it is done in float.
template <class Format>
struct Half {
  uint16_t bits;

  Half() = default;
  OPGEN_INLINE Half(float value) : bits(Format::encode(value)) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  OPGEN_INLINE Half(Number value) : Half(round_to_odd(static_cast<double>(value))) {}
  template <class Other>
  OPGEN_INLINE Half(Half<Other> value) : Half(static_cast<float>(value)) {}
  OPGEN_INLINE operator float() const { return Format::decode(bits); }

  static constexpr Half from_bits(unsigned bits) { return Half(static_cast<uint16_t>(bits), nullptr); }

  Half operator-() const { return from_bits(bits ^ 0x8000u); }
  Half& operator+=(float other) { return *this = static_cast<float>(*this) + other; }
  Half& operator-=(float other) { return *this = static_cast<float>(*this) - other; }
  Half& operator*=(float other) { return *this = static_cast<float>(*this) * other; }
  Half& operator/=(float other) { return *this = static_cast<float>(*this) / other; }

 private:
  constexpr Half(uint16_t raw, std::nullptr_t) : bits(raw) {}
};

using Float16 = Half<Float16Format>;
using BFloat16 = Half<BFloat16Format>;

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

}  // namespace opgen

template <class Format>
class std::numeric_limits<opgen::Half<Format>> {
  using Half = opgen::Half<Format>;

 public:
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;
  static constexpr int digits = Format::kDigits, radix = 2;

  static constexpr Half min() { return Half::from_bits(Format::kSmallestNormal); }
  static constexpr Half max() { return Half::from_bits(Format::kInfinity - 1u); }
  static constexpr Half lowest() { return Half::from_bits((Format::kInfinity - 1u) | 0x8000u); }
  static constexpr Half epsilon() { return Half::from_bits(Format::kEpsilon); }
  static constexpr Half denorm_min() { return Half::from_bits(1); }
  static constexpr Half infinity() { return Half::from_bits(Format::kInfinity); }
  static constexpr Half quiet_NaN() { return Half::from_bits(Format::kInfinity | Format::kSmallestNormal >> 1); }
};
