// Run-time errors. A kernel cannot throw, so it leaves a record for the host and goes on, within its tensors.
#pragma once

#include "opgen/cuda/driver.cuh"
#include "opgen/cuda/memory.cuh"

namespace opgen::cuda {

struct Faults {
  // Null if nobody is to be told.
  FaultRecord* record;
  // An address on the host.
  const char* op;

  // Only the first one counts.
  __device__ __attribute__((noinline)) void report(Fault fault, int64_t value, const char* subject = "",
                                                   int64_t size = 0) const {
    if (!record || atomicCAS(&record->is_taken, 0, 1)) return;
    record->fault = fault, record->op = op, record->value = value, record->size = size;
    int length = 0;
    for (; length < FaultRecord::kLongestSubject && subject[length]; ++length)
      record->subject[length] = subject[length];
    record->subject[length] = '\0';
    __threadfence_system();
    record->is_written = 1;
  }

  // If it is not, the call fails.
  OPGEN_DEVICE bool is_inside(int64_t index, int64_t size, const char* axis) const {
    if (index >= 0 && index < size) return true;
    report(Fault::index, index, axis, size);
    return false;
  }
};

template <class X, class Needed, class Check>
OPGEN_DEVICE auto checked(const X& value, const Needed& is_needed, const Check& check) {
  const auto passed = [&](int64_t each, bool matters) {
    if (matters) check(each);
    return each;
  };
  return lane_by_lane(passed, value, is_needed);
}

template <class X, class Needed>
OPGEN_DEVICE auto checked_index(Faults faults, const X& index, Needed is_needed, const char* axis, int64_t size) {
  return checked(index, is_needed, [&](int64_t each) { faults.is_inside(each, size, axis); });
}

template <class X, class Needed>
OPGEN_DEVICE auto checked_divisor(Faults faults, const X& divisor, Needed is_needed) {
  return checked(divisor, is_needed, [&](int64_t each) {
    if (each == 0) faults.report(Fault::divisor, each);
  });
}

template <class X, class Needed>
OPGEN_DEVICE auto checked_exponent(Faults faults, const X& exponent, Needed is_needed) {
  return checked(exponent, is_needed, [&](int64_t each) {
    if (each < 0) faults.report(Fault::exponent, each);
  });
}

template <class X, class Needed>
OPGEN_DEVICE auto checked_shift(Faults faults, const X& count, Needed is_needed) {
  return checked(count, is_needed, [&](int64_t each) {
    if (each < 0 || each > 63) faults.report(Fault::shift, each);
  });
}

// A negative position counts from the end.
template <class T, class S, class X>
OPGEN_DEVICE auto checked_item(Faults faults, DeviceList<S> list, const X& position, bool is_needed, const char* name) {
  const auto found = [&](int64_t each) {
    if (each >= -list.size && each < list.size) return static_cast<T>(list.data[each < 0 ? each + list.size : each]);
    if (is_needed) faults.report(Fault::item, each, name, list.size);
    return T{0};
  };
  return lane_by_lane(found, position);
}

}  // namespace opgen::cuda
