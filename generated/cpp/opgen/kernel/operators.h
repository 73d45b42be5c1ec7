// The simple primitives of `compute`, on any mix of scalars and vectors. Integer overflow wraps, by -fwrapv.
#pragma once

#include <cmath>

#include "opgen/kernel/convert.h"

namespace opgen::OPGEN_ISA {

template <class... X>
using IfVector = std::enable_if_t<(kLanesOf<X...> > 0), int>;

template <class A, class B, IfVector<A, B> = 0>
OPGEN_INLINE auto operator+(A a, B b) {
  if constexpr (kIsRamp<A> && kLanesOf<B> == 0) {
    return A{a.first + b};
  } else if constexpr (kIsRamp<B> && kLanesOf<A> == 0) {
    return B{a + b.first};
  } else {
    return same::add(as<Common<A, B>>(a), as<Common<A, B>>(b));
  }
}

template <class A, class B, IfVector<A, B> = 0>
OPGEN_INLINE auto operator-(A a, B b) {
  if constexpr (kIsRamp<A> && kLanesOf<B> == 0) {
    return A{a.first - b};
  } else {
    return same::subtract(as<Common<A, B>>(a), as<Common<A, B>>(b));
  }
}

template <class A, class B, IfVector<A, B> = 0>
OPGEN_INLINE auto operator*(A a, B b) {
  using V = Common<A, B>;
  if constexpr (kIsRamp<A> && kLanesOf<B> == 0) {
    // The product of vectors is then the same in every step.
    return same::add(as<V>(a.first * b), same::multiply(iota<int64_t, kLanesOf<A>>(), as<V>(b)));
  } else {
    return same::multiply(as<V>(a), as<V>(b));
  }
}

template <class A, class B, IfVector<A, B> = 0>
OPGEN_INLINE auto operator/(A a, B b) {
  return same::divide(as<Common<A, B>>(a), as<Common<A, B>>(b));
}

template <class A, IfVector<A> = 0>
OPGEN_INLINE auto operator-(A a) {
  return same::negate(as<Common<A>>(a));
}

template <class T, int N>
OPGEN_INLINE Mask<T, N> operator!(Mask<T, N> mask) {
  return same::invert(mask);
}

// How many lanes of a ramp are below `bound`, if that can be found without overflow.
template <class F, int N>
OPGEN_INLINE Mask<F, N> ramp_below(Ramp<F, N> ramp, int64_t bound, bool or_equal) {
  // One test for both: each is within 2^61 of 0.
  constexpr uint64_t kSafe = uint64_t{1} << 61;
  if (OPGEN_UNLIKELY(((ramp.first + kSafe) | (bound + kSafe)) >= 2 * kSafe)) {
    const auto lanes = as<Vec<int64_t, N>>(ramp), bounds = splat<int64_t, N>(bound);
    return convert<F>(or_equal ? same::less_equal(lanes, bounds) : same::less(lanes, bounds));
  }
  return lanes_below<F, N>(bound - ramp.first + or_equal);
}

template <bool OrEqual, class A, class B>
OPGEN_INLINE auto below(A a, B b) {
  if constexpr (kIsRamp<A> && kLanesOf<B> == 0) {
    return ramp_below(a, b, OrEqual);
  } else if constexpr (kIsRamp<B> && kLanesOf<A> == 0) {
    return !ramp_below(b, a, !OrEqual);
  } else if constexpr (OrEqual) {
    return same::less_equal(as<Common<A, B>>(a), as<Common<A, B>>(b));
  } else {
    return same::less(as<Common<A, B>>(a), as<Common<A, B>>(b));
  }
}

#define OPGEN_COMPARISON(symbol, expression)      \
  template <class A, class B, IfVector<A, B> = 0> \
  OPGEN_INLINE auto operator symbol(A a, B b) {   \
    return expression;                            \
  }

OPGEN_COMPARISON(<, below<false>(a, b))
OPGEN_COMPARISON(<=, below<true>(a, b))
OPGEN_COMPARISON(>, below<false>(b, a))
OPGEN_COMPARISON(>=, below<true>(b, a))
OPGEN_COMPARISON(==, same::equal(as<Common<A, B>>(a), as<Common<A, B>>(b)))
OPGEN_COMPARISON(!=, !(a == b))
#undef OPGEN_COMPARISON

// The type in which two bools or masks meet.
template <class A, class B>
using CommonMask = std::conditional_t<kLanesOf<A> == 0 || (kLanesOf<B> > 0 && sizeof(B) < sizeof(A)), B, A>;

template <class A, class B>
OPGEN_INLINE auto both(A a, B b) {
  if constexpr (kLanesOf<A, B> == 0) {
    return a && b;
  } else {
    return same::both(as<CommonMask<A, B>>(a), as<CommonMask<A, B>>(b));
  }
}

template <class A, class B>
OPGEN_INLINE auto either(A a, B b) {
  if constexpr (kLanesOf<A, B> == 0) {
    return a || b;
  } else {
    return same::either(as<CommonMask<A, B>>(a), as<CommonMask<A, B>>(b));
  }
}

template <class Test, class A, class B>
OPGEN_INLINE auto where(Test test, A a, B b) {
  using V = Like<std::common_type_t<ElementOf<A>, ElementOf<B>>, kLanesOf<Test, A, B>>;
  if constexpr (std::is_same_v<ElementOf<V>, bool>) {
    return either(both(test, a), both(!test, b));
  } else if constexpr (kLanesOf<Test> == 0) {
    return test ? as<V>(a) : as<V>(b);
  } else {
    return same::select(convert<FloatLike<ElementOf<V>>>(test), as<V>(a), as<V>(b));
  }
}

template <class X>
OPGEN_INLINE auto isnan(X x) {
  if constexpr (kLanesOf<X> == 0) {
    return x != x;
  } else {
    return same::isnan(x);
  }
}

template <bool Greatest, class A, class B>
OPGEN_INLINE Common<A, B> extreme(A a, B b) {
  using V = Common<A, B>;
  if constexpr (kLanesOf<V> == 0) {
    return Greatest ? greater<V>(a, b) : lesser<V>(a, b);
  } else if constexpr (kLanesOf<A> == 0) {
    return extreme<Greatest>(b, a);  // The test for NaN is then on the scalar, outside the loop.
  } else {
    const V result = Greatest ? same::at_least(as<V>(a), as<V>(b)) : same::at_most(as<V>(a), as<V>(b));
    if constexpr (std::is_floating_point_v<ElementOf<V>>) {
      if constexpr (kLanesOf<B> == 0) {
        if (__builtin_constant_p(b == b) && b == b) return result;
      }
      return where(isnan(as<V>(b)), b, result);
    } else {
      return result;
    }
  }
}

template <class A, class B>
OPGEN_INLINE auto maximum(A a, B b) {
  return extreme<true>(a, b);
}

template <class A, class B>
OPGEN_INLINE auto minimum(A a, B b) {
  return extreme<false>(a, b);
}

template <class X, class Low, class High>
OPGEN_INLINE auto clip(X x, Low low, High high) {
  return minimum(maximum(x, low), high);
}

template <class X>
OPGEN_INLINE auto sign(X x) {
  using T = ElementOf<X>;
  return where(x > T{0}, T{1}, where(x < T{0}, T{-1}, x));
}

template <class X>
OPGEN_INLINE auto abs(X x) {
  if constexpr (kLanesOf<X> > 0) {
    return same::abs(as<Common<X>>(x));
  } else if constexpr (std::is_integral_v<X>) {
    return x < 0 ? -x : x;
  } else {
    return std::fabs(x);
  }
}

#define OPGEN_FLOAT_FUNCTION(name, scalar) \
  template <class X>                       \
  OPGEN_INLINE X name(X x) {               \
    if constexpr (kLanesOf<X> == 0) {      \
      return scalar(x);                    \
    } else {                               \
      return same::name(x);                \
    }                                      \
  }

OPGEN_FLOAT_FUNCTION(sqrt, std::sqrt)
OPGEN_FLOAT_FUNCTION(floor, std::floor)
OPGEN_FLOAT_FUNCTION(ceil, std::ceil)
OPGEN_FLOAT_FUNCTION(round, std::nearbyint)
#undef OPGEN_FLOAT_FUNCTION

template <class X>
OPGEN_INLINE X rsqrt(X x) {
  return ElementOf<X>{1} / sqrt(x);
}

#define OPGEN_FUSED(name, fused, unfused)              \
  template <class A, class B, class C>                 \
  OPGEN_INLINE auto name(A a, B b, C c) {              \
    using V = Common<A, B, C>;                         \
    if constexpr (kLanesOf<V> > 0) {                   \
      return same::name(as<V>(a), as<V>(b), as<V>(c)); \
    } else {                                           \
      return kHasFma ? fused : unfused;                \
    }                                                  \
  }

OPGEN_FUSED(multiply_add, std::fma(a, b, c), a* b + c)
OPGEN_FUSED(multiply_subtract, std::fma(a, b, -c), a* b - c)
OPGEN_FUSED(subtract_product, std::fma(-a, b, c), c - a * b)
#undef OPGEN_FUSED

}  // namespace opgen::OPGEN_ISA
