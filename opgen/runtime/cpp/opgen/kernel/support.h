// The parts of math kernels that are the same for every instruction set.
#pragma once

#include "opgen/formula.h"

namespace opgen {

[[noreturn]] void fail_index(const char* axis, int64_t index, int64_t size);
[[noreturn]] void fail_divisor();
[[noreturn]] void fail_exponent(int64_t exponent);
[[noreturn]] void fail_shift(int64_t count);

// As `argsort`, for any number of keys.
void sort_by_comparing(int64_t* order, const float* keys, int64_t length, int64_t count);
void sort_by_comparing(int64_t* order, const double* keys, int64_t length, int64_t count);
void sort_by_comparing(int64_t* order, const int64_t* keys, int64_t length, int64_t count);

// Splits the broadcast `...` into an outer and an inner axis, such that along the inner one, which is as long as it
// can be, each of the operands either advances or stands still. Without broadcasting, `outer` is 1.
class Broadcast {
 public:
  // It lasts as long as the call.
  static const Broadcast* of(const Call& call, std::initializer_list<int> operands);

  // 1 if the input advances along the inner axis, else 0.
  int64_t moves(int input) const;
  // The size of the input's own `...`.
  int64_t size(int input) const;
  // Where in its own `...` the input is, at an index of the outer axis.
  int64_t locate(int input, int64_t index) const;

  // The sizes that make up the outer axis, last first.
  Shape outer_sizes() const { return {sizes_.data() + inner_rank_, sizes_.size() - inner_rank_}; }

  int64_t outer = 1, inner = 1;

 private:
  Broadcast(const Call& call, std::initializer_list<int> operands);

  const Tensor* inputs_;
  Shape sizes_;  // Last axis first.
  int64_t inner_rank_ = 0;
};

}  // namespace opgen
