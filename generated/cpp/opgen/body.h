// Everything that a hand-written `cpp` body has in scope.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "opgen/any_body.h"
#include "opgen/globals.h"

namespace opgen::OPGEN_ISA {

// A contiguous, row-major tensor. It is false if the node does not have it.
template <class Element>
class View {
 public:
  View(const char* name, const Tensor& tensor) : name_(name) { reset(tensor); }

  explicit operator bool() const { return is_present_; }
  Element* data() const { return data_; }
  Element* begin() const { return data_; }
  Element* end() const { return data_ + size_; }
  int64_t size() const { return size_; }
  const std::vector<int64_t>& shape() const { return shape_; }

  // By stored axes. With fewer indices than axes, the first one runs over all the leading axes together.
  template <class... Indices>
  OPGEN_INLINE Element& operator()(Indices... indices) const {
    static_assert(sizeof...(indices) <= kMostIndices, "too many indices");
    int back = sizeof...(indices);
    int64_t offset = 0;
    ((offset = offset * sizes_from_end_[--back] + static_cast<int64_t>(indices)), ...);
    static_cast<void>(back);
#ifdef OPGEN_DEBUG
    check({static_cast<int64_t>(indices)...}, offset);
#endif
    return data_[offset];
  }

  OPGEN_INLINE Element& operator[](int64_t index) const { return (*this)(index); }

 protected:
  const char* name() const { return name_; }

  void reset(const Tensor& tensor) {
    is_present_ = tensor.present;
    data_ = static_cast<Element*>(tensor.data);
    shape_.assign(tensor.shape.begin(), tensor.shape.end());
    size_ = std::accumulate(shape_.begin(), shape_.end(), int64_t{data_ != nullptr}, std::multiplies<>());
    std::fill_n(sizes_from_end_, kMostIndices, 1);
    std::copy_n(shape_.rbegin(), std::min<size_t>(shape_.size(), kMostIndices), sizes_from_end_);
  }

 private:
  static constexpr int kMostIndices = 16;

  void check(std::initializer_list<int64_t> list, int64_t offset) const {
    const Shape index(list.begin(), list.size());
    bool is_inside = offset >= 0 && offset < size_;
    for (int64_t axis = 1; axis < index.size(); ++axis) {
      is_inside &= index[axis] >= 0 && index[axis] < sizes_from_end_[index.size() - 1 - axis];
    }
    if (!is_inside) fail("index ", index, " is outside '", name_, "', of shape ", Shape(shape_.data(), shape_.size()));
  }

  const char* name_;
  bool is_present_;
  Element* data_;
  int64_t size_;
  int64_t sizes_from_end_[kMostIndices];
  std::vector<int64_t> shape_;
};

template <class T>
using Input = View<const std::conditional_t<std::is_same_v<T, std::string>, std::string_view, T>>;

template <class T>
class Output : public View<T> {
 public:
  Output(const char* name, const Call& call, int index)
      : View<T>(name, call.outputs[index]), call_(call), index_(index) {}

  // Gives an output with a dynamic size its shape, once.
  template <class Sizes = std::initializer_list<Extent>>
  void allocate(const Sizes& sizes) {
    allocate_output(call_, index_, sizes);
    this->reset(call_.outputs[index_]);
    is_allocated_ = true;
  }

 protected:
  bool is_allocated_ = false;

 private:
  const Call& call_;
  int index_;
};

// The next two may have no memory behind them. They fail the call where a plain view would follow a null pointer.

template <class T>
class DynamicOutput : public Output<T> {
 public:
  using Output<T>::Output;

  T* data() const { return allocated().data(); }
  T* begin() const { return allocated().begin(); }
  T* end() const { return allocated().end(); }
  template <class... Indices>
  OPGEN_INLINE T& operator()(Indices... indices) const {
    return allocated()(indices...);
  }
  OPGEN_INLINE T& operator[](int64_t index) const { return (*this)(index); }

 private:
  OPGEN_INLINE const View<T>& allocated() const {
    if (!this->is_allocated_ && *this) {
      fail("output '", this->name(), "' has a dynamic size, but the body used it before it called allocate on it");
    }
    return *this;
  }
};

template <class Base>
class Optional : public Base {
 public:
  using Base::Base;

  template <class... Indices>
  OPGEN_INLINE auto& operator()(Indices... indices) const {
    if (!*this) fail("the body indexed '", this->name(), "', which this node does not have");
    return Base::operator()(indices...);
  }
  OPGEN_INLINE auto& operator[](int64_t index) const { return (*this)(index); }
};

template <class T, class Value>
Input<T> input_or_default(const char* name, const Call& call, int index, Value value) {
  if (call.inputs[index].present) return {name, call.inputs[index]};
  using Element = std::remove_const_t<std::remove_pointer_t<decltype(std::declval<Input<T>>().data())>>;
  const Shape shape = call.shape_of_omitted(index);
  int64_t size = 1;
  for (const int64_t each : shape) size = Exact{size} * each;
  Element* const data = call.arena.take<Element>(size);
  std::fill_n(data, size, static_cast<Element>(value));
  return {name, {true, data, shape}};
}

// Says which call this thread is running, so that functions in a header can use parallel_for too.
class Running {
 public:
  explicit Running(const Call* call) : outer_(current()) { current() = call; }
  Running(const Running&) = delete;
  ~Running() { current() = outer_; }

  static const Call*& current() {
    thread_local const Call* call = nullptr;
    return call;
  }

 private:
  const Call* outer_;
};

// Calls `body(begin, end)` for ranges that cover [0, count), on the host's threads, each of at least `grain` indices.
// Within another parallel_for it runs on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, Body&& body) {
  constexpr int64_t kMostRanges = 64;
  const Call* const call = Running::current();
  const int64_t ranges = call ? std::min(count / std::max<int64_t>(grain, 1), kMostRanges) : 1;
  if (ranges <= 1) {
    if (count > 0) body(int64_t{0}, count);
    return;
  }
  const auto start = [=](int64_t range) { return count / ranges * range + std::min(range, count % ranges); };
  const auto task = [&](int64_t range) {
    const Running nested(nullptr);
    body(start(range), start(range + 1));
  };
  call->run(ranges, [](const void* self, int64_t range) { (*static_cast<decltype(&task)>(self))(range); }, &task);
}

template <class Body>
void parallel_for(int64_t count, Body&& body) {
  parallel_for(count, 1, body);
}

}  // namespace opgen::OPGEN_ISA

template <class Format>
struct std::hash<opgen::NarrowFloat<Format>> {
  size_t operator()(opgen::NarrowFloat<Format> value) const { return std::hash<float>()(value); }
};

using opgen::OPGEN_ISA::parallel_for;
