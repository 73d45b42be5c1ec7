// What `cpp` and `cuda` bodies have in common.
#pragma once

#include <vector>

#include "opgen/formula.h"
#include "opgen/message.h"
#include "opgen/nibbles.h"

// Fails the call, with the op's name and the parts joined.
#define OPGEN_CHECK(condition, ...)                                              \
  do {                                                                           \
    if (!(condition)) ::opgen::OPGEN_ISA::fail_check(#condition, ##__VA_ARGS__); \
  } while (false)

namespace opgen::OPGEN_ISA {

template <class... Parts>
[[noreturn]] void fail_check(const char* condition, const Parts&... parts) {
  if constexpr (sizeof...(parts) == 0) {
    fail("the check ", condition, " failed");
  } else {
    fail(parts...);
  }
}

// Any integer, so that `allocate({found.size(), 2})` needs no cast.
struct Extent {
  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Extent(Integer size) : size(static_cast<int64_t>(size)) {}

  int64_t size;
};

template <class Sizes>
void allocate_output(const Call& call, int index, const Sizes& sizes) {
  std::vector<int64_t> shape;
  for (const Extent extent : sizes) shape.push_back(extent.size);
  call.allocate(index, {shape.data(), static_cast<int64_t>(shape.size())});
}

// `Part` is an input, or either kind of output.
template <class Part>
class Variadic {
 public:
  Variadic(const char* name, const Call& call, int first) : name_(name) {
    if constexpr (std::is_constructible_v<Part, const char*, const Tensor&>) {
      for (int64_t index = first; index < call.inputs.size(); ++index) parts_.emplace_back(name, call.inputs[index]);
    } else {
      for (int index = first; index < call.output_count; ++index) parts_.emplace_back(name, call, index);
    }
  }

  int64_t size() const { return static_cast<int64_t>(parts_.size()); }
  auto begin() const { return parts_.begin(); }
  auto end() const { return parts_.end(); }
  auto begin() { return parts_.begin(); }
  auto end() { return parts_.end(); }
  const Part& operator[](int64_t index) const { return parts_[checked(index)]; }
  Part& operator[](int64_t index) { return parts_[checked(index)]; }

 private:
  int64_t checked(int64_t index) const {
    if (index < 0 || index >= size())
      fail("index ", index, " is outside '", name_, "', which has ", size(), " tensors");
    return index;
  }

  const char* name_;
  std::vector<Part> parts_;
};

// Owns what an op's `prepare` returns, which need not be movable.
template <auto Make>
State keep_state(const Attribute* attributes) {
  using Object = decltype(Make(attributes));
  static_assert(!std::is_void_v<Object>, "`prepare` must return the state");
  return {new Object(Make(attributes)), [](const void* object) { delete static_cast<const Object*>(object); }};
}

template <auto Make>
const auto& state_of(const Call& call) {
  return *static_cast<const decltype(Make(call.attributes))*>(call.state);
}

}  // namespace opgen::OPGEN_ISA
