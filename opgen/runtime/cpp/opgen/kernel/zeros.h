// Matrix products in which the zeros of an operand give zero, even times an infinity or a NaN, as in a gradient.
// The plain product serves unless it has met such a value.
#pragma once

#include "opgen/kernel/loops.h"
#include "opgen/kernel/products.h"

namespace opgen::OPGEN_ISA {

constexpr int kZerosOfLeft = 1, kZerosOfRight = 2;

namespace products {

template <class F, class S>
__attribute__((noinline, flatten)) bool is_finite(Matrix<S> of, int64_t count, int64_t depth) {
  constexpr int W = kWidth<F>;
  if (of.depth_stride != 1) std::swap(of.stride, of.depth_stride), std::swap(count, depth);
  // Zero times a finite value is zero.
  const Vec<F, W> zero = splat<F, W>(0);
  Vec<F, W> sums[4] = {zero, zero, zero, zero};
  F rest = 0;
  for (int64_t own = 0; own < count; ++own) {
    const S* const row = of.from(own, 0).data;
    int64_t k = 0;
    for (; of.depth_stride == 1 && k + 4 * W <= depth; k += 4 * W) {
      _Pragma("GCC unroll 4") for (int at = 0; at < 4; ++at) {
        sums[at] = same::multiply_add(load_adjacent<F, W, false>(row + k + at * W, W), zero, sums[at]);
      }
    }
    for (; of.depth_stride == 1 && k < depth; k += W) {
      const int lanes = static_cast<int>(lesser<int64_t>(depth - k, W));
      sums[0] = same::multiply_add(load_adjacent<F, W, true>(row + k, lanes), zero, sums[0]);
    }
    for (; k < depth; ++k) rest += 0 * load<F>(row + k * of.depth_stride);
  }
  const auto add = [](auto a, auto b) OPGEN_LAMBDA { return same::add(a, b); };
  return join_register(add, add(add(sums[0], sums[1]), add(sums[2], sums[3]))) + rest == 0;
}

template <class S>
OPGEN_INLINE auto element_of(Matrix<S> left, int64_t row, int64_t k) {
  return *left.from(row, k).data;
}

template <class F>
OPGEN_INLINE F element_of(Patches<F> left, int64_t row, int64_t k) {
  return left.data[left.rows[row] + left.steps[k]];
}

// Without `adds`, only the results that are NaN are made again.
template <class F, class Left, class Right>
__attribute__((noinline, cold)) void term_by_term(int zeros, Matrix<F> result, Left left, Matrix<Right> right,
                                                  Sizes sizes, bool adds) {
  for (int64_t row = 0; row < sizes.rows; ++row) {
    for (int64_t column = 0; column < sizes.columns; ++column) {
      F& to = *result.from(row, column).data;
      if (adds ? to != to : to == to) continue;
      double sum = 0;
      for (int64_t k = 0; k < sizes.depth && sum == sum; ++k) {
        const F a = element_of(left, row, k), b = load<F>(right.from(column, k).data);
        if (!((zeros & kZerosOfLeft) && a == 0) && !((zeros & kZerosOfRight) && b == 0)) sum += a * b;
      }
      to = static_cast<F>(adds ? to + sum : sum);
    }
  }
}

}  // namespace products

// For a kernel that has left out its tests for zero.
template <class F, class S>
__attribute__((noinline, flatten)) bool has_nan(const S* data, int64_t count) {
  Across<Any, bool, F, 4> found;
  each_vector<F, 4>(0, count, [&](auto lanes) { found.add(lanes, isnan(load<F>(lanes, data + lanes.first))); });
  return found.result();
}

template <int Zeros, class F, class Left, class Right>
OPGEN_INLINE void multiply_keeping(Matrix<F> result, Left a, Matrix<Right> b, Sizes sizes, Packings* kept = nullptr) {
  multiply(result, a, b, sizes, kept);
  if (products::is_finite<F>(result, sizes.rows, sizes.columns)) return;
  products::term_by_term(Zeros, result, a, b, sizes, false);
}

template <int Zeros, class F, class Left, class Right>
OPGEN_INLINE void add_product_keeping(Matrix<F> result, Matrix<Left> a, Matrix<Right> b, Sizes sizes) {
  const bool is_plain = (!(Zeros & kZerosOfLeft) || products::is_finite<F>(b, sizes.columns, sizes.depth)) &&
                        (!(Zeros & kZerosOfRight) || products::is_finite<F>(a, sizes.rows, sizes.depth));
  if (is_plain) return add_product(result, a, b, sizes);
  products::term_by_term(Zeros, result, a, b, sizes, true);
}

}  // namespace opgen::OPGEN_ISA
