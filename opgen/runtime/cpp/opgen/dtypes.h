// Element types, and the narrow floats as ordinary numbers.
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
  float8e4m3fn = 17,
  float8e5m2 = 19,
  uint4 = 21,
  int4 = 22,
};

#define OPGEN_INLINE inline __attribute__((always_inline))

// For what a CUDA device may run too.
#ifdef __CUDACC__
#define OPGEN_ANYWHERE __host__ __device__ __forceinline__
#else
#define OPGEN_ANYWHERE OPGEN_INLINE
#endif

template <class To, class From>
OPGEN_ANYWHERE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

struct Float16Format {
  using Bits = uint16_t;
  static constexpr Bits kSign = 0x8000, kInfinity = 0x7c00, kLargest = 0x7bff, kNan = 0x7e00;
  static constexpr Bits kSmallestNormal = 0x0400, kEpsilon = 0x1400;
  static constexpr int kDigits = 11;

  OPGEN_ANYWHERE static float decode(uint16_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t magnitude = bits & 0x7fffu;
    uint32_t result = (magnitude << 13) + ((magnitude >= kInfinity ? 224u : 112u) << 23);
    if (magnitude < kSmallestNormal) result = same_bits<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    return same_bits<float>(result | (bits & 0x8000u) << 16);
#endif
  }

  OPGEN_ANYWHERE static uint16_t encode(float value) {
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const uint32_t bits = same_bits<uint32_t>(value), magnitude = bits & 0x7fffffffu;
    uint32_t result = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
    // Adding a half leaves the value rounded to a multiple of 2^-24, the spacing of subnormals.
    if (magnitude < 113u << 23) result = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5f) - (126u << 23);
    if (magnitude >= 143u << 23) result = magnitude > 0x7f800000u ? 0x7e00u : kInfinity;
    return static_cast<uint16_t>(result | (bits >> 16 & 0x8000u));
#endif
  }
};

struct BFloat16Format {
  using Bits = uint16_t;
  static constexpr Bits kSign = 0x8000, kInfinity = 0x7f80, kLargest = 0x7f7f, kNan = 0x7fc0;
  static constexpr Bits kSmallestNormal = 0x0080, kEpsilon = 0x3c00;
  static constexpr int kDigits = 8;

  OPGEN_ANYWHERE static float decode(uint16_t bits) { return same_bits<float>(uint32_t{bits} << 16); }

  OPGEN_ANYWHERE static uint16_t encode(float value) {
    const uint32_t bits = same_bits<uint32_t>(value);
    return static_cast<uint16_t>(value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
  }
};

// A format that has no infinity has its NaN in that place, so a value that is too large becomes that.
template <int Fraction, uint8_t Infinity, uint8_t Nan>
struct Float8Format {
  using Bits = uint8_t;
  static constexpr int kDigits = Fraction + 1, kBias = (64 >> Fraction) - 1;
  static constexpr Bits kSign = 0x80, kInfinity = Infinity, kLargest = Infinity - 1, kNan = Nan;
  static constexpr Bits kSmallestNormal = 1 << Fraction, kEpsilon = (kBias - Fraction) << Fraction;
  // Between the bits of a normal value and those of the same float32.
  static constexpr int32_t kShift = 23 - Fraction, kRebias = (127 - kBias) << 23;
  // Adding `kRounder` to a small value leaves it rounded to a multiple of `kSpacing`, which the subnormals are.
  static constexpr float kSpacing = 1.0f / (1 << (kBias + Fraction - 1)), kRounder = kSpacing * (1 << 23);

  OPGEN_ANYWHERE static float decode(Bits bits) {
    const int32_t magnitude = bits & 0x7f;
    uint32_t result = (magnitude << kShift) + kRebias;
    if (magnitude < kSmallestNormal) result = same_bits<uint32_t>(static_cast<float>(magnitude) * kSpacing);
    if (magnitude > kLargest) result = magnitude == kInfinity && kInfinity != kNan ? 0x7f800000u : 0x7fc00000u;
    return same_bits<float>(result | (bits & 0x80u) << 24);
  }

  OPGEN_ANYWHERE static Bits encode(float value) {
    const uint32_t bits = same_bits<uint32_t>(value), magnitude = bits & 0x7fffffffu;
    uint32_t result = (magnitude - kRebias + (1u << (kShift - 1)) - 1 + (magnitude >> kShift & 1u)) >> kShift;
    if (magnitude < kRebias + (1u << 23)) {
      result = same_bits<uint32_t>(same_bits<float>(magnitude) + kRounder) - same_bits<uint32_t>(kRounder);
    }
    if (result > kLargest) result = magnitude > 0x7f800000u ? kNan : kInfinity;
    return static_cast<Bits>(result | (bits >> 24 & 0x80u));
  }
};

// Rounds so that a second rounding to fewer bits gives what a single one would.
OPGEN_ANYWHERE float round_to_odd(double value) {
  const float nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const bool went_outward = value > 0 ? nearest > value : nearest < value;
  return same_bits<float>((same_bits<uint32_t>(nearest) - went_outward) | 1u);
}

// Converts to and from float wherever a number is wanted, so arithmetic on it is done in float.
template <class Layout>
struct NarrowFloat {
  using Format = Layout;
  using Bits = typename Format::Bits;

  Bits bits;

  NarrowFloat() = default;
  OPGEN_ANYWHERE NarrowFloat(float value) : bits(Format::encode(value)) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  OPGEN_ANYWHERE NarrowFloat(Number value) : NarrowFloat(round_to_odd(static_cast<double>(value))) {}
  template <class Other>
  OPGEN_ANYWHERE NarrowFloat(NarrowFloat<Other> value) : NarrowFloat(static_cast<float>(value)) {}
  OPGEN_ANYWHERE operator float() const { return Format::decode(bits); }

  static constexpr NarrowFloat from_bits(unsigned bits) { return NarrowFloat(static_cast<Bits>(bits), nullptr); }

  // The nearest finite value, or NaN for NaN.
  template <class Number>
  static NarrowFloat saturated(Number value) {
    const double largest = from_bits(Format::kLargest), given = static_cast<double>(value);
    return given > largest ? largest : given < -largest ? -largest : given;
  }

  OPGEN_ANYWHERE NarrowFloat operator-() const { return from_bits(bits ^ Format::kSign); }
  OPGEN_ANYWHERE NarrowFloat& operator+=(float other) { return *this = static_cast<float>(*this) + other; }
  OPGEN_ANYWHERE NarrowFloat& operator-=(float other) { return *this = static_cast<float>(*this) - other; }
  OPGEN_ANYWHERE NarrowFloat& operator*=(float other) { return *this = static_cast<float>(*this) * other; }
  OPGEN_ANYWHERE NarrowFloat& operator/=(float other) { return *this = static_cast<float>(*this) / other; }

 private:
  constexpr NarrowFloat(Bits raw, std::nullptr_t) : bits(raw) {}
};

using Float16 = NarrowFloat<Float16Format>;
using BFloat16 = NarrowFloat<BFloat16Format>;
using Float8E4M3FN = NarrowFloat<Float8Format<3, 0x7f, 0x7f>>;
using Float8E5M2 = NarrowFloat<Float8Format<2, 0x7c, 0x7e>>;

template <class T>
constexpr bool kIsNarrowFloat = false;

template <class Format>
constexpr bool kIsNarrowFloat<NarrowFloat<Format>> = true;

// A 4-bit integer in a byte of its own, as kernels see it. It wraps, as the built-in integers do.
template <class Byte>
struct Nibble {
  Byte value;

  Nibble() = default;

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number> || kIsNarrowFloat<Number>, int> = 0>
  OPGEN_ANYWHERE constexpr Nibble(Number number)
      : value(static_cast<Byte>(static_cast<Byte>((static_cast<int64_t>(number) & 15) << 4) >> 4)) {}

  OPGEN_ANYWHERE constexpr operator int() const { return value; }

  Nibble& operator+=(int other) { return *this = value + other; }
  Nibble& operator-=(int other) { return *this = value - other; }
  Nibble& operator*=(int other) { return *this = value * other; }
  Nibble& operator/=(int other) { return *this = value / other; }
};

using Int4 = Nibble<int8_t>;
using UInt4 = Nibble<uint8_t>;

template <class T>
constexpr bool kIsNibble = std::is_same_v<T, Int4> || std::is_same_v<T, UInt4>;

// What a math kernel loads and stores for a tensor of T.
template <class T>
using Unpacked =
    std::conditional_t<std::is_same_v<T, Int4>, int8_t, std::conditional_t<std::is_same_v<T, UInt4>, uint8_t, T>>;

}  // namespace opgen

template <class Format>
class std::numeric_limits<opgen::NarrowFloat<Format>> {
  using NarrowFloat = opgen::NarrowFloat<Format>;

 public:
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
  static constexpr bool has_infinity = Format::kInfinity != Format::kNan, has_quiet_NaN = true;
  static constexpr int digits = Format::kDigits, radix = 2;

  static constexpr NarrowFloat min() { return NarrowFloat::from_bits(Format::kSmallestNormal); }
  static constexpr NarrowFloat max() { return NarrowFloat::from_bits(Format::kLargest); }
  static constexpr NarrowFloat lowest() { return NarrowFloat::from_bits(Format::kLargest | Format::kSign); }
  static constexpr NarrowFloat epsilon() { return NarrowFloat::from_bits(Format::kEpsilon); }
  static constexpr NarrowFloat denorm_min() { return NarrowFloat::from_bits(1); }
  static constexpr NarrowFloat infinity() { return NarrowFloat::from_bits(Format::kInfinity); }
  static constexpr NarrowFloat quiet_NaN() { return NarrowFloat::from_bits(Format::kNan); }
};

template <class Byte>
class std::numeric_limits<opgen::Nibble<Byte>> {
 public:
  static constexpr bool is_specialized = true, is_signed = std::is_signed_v<Byte>, is_integer = true, is_exact = true;
  static constexpr int digits = 4 - is_signed, radix = 2;

  static constexpr opgen::Nibble<Byte> min() { return is_signed ? -8 : 0; }
  static constexpr opgen::Nibble<Byte> max() { return is_signed ? 7 : 15; }
  static constexpr opgen::Nibble<Byte> lowest() { return min(); }
};
