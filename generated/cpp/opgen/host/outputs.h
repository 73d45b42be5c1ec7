// Allocates an op's outputs in its host's memory.
#pragma once

#include <exception>

#include "opgen/definition.h"
#include "opgen/message.h"

namespace opgen {

inline void* allocate_output(Host& host, const TensorType& type, int output, Shape shape) {
  try {
    return host.allocate(output, shape);
  } catch (const std::exception& error) {
    fail("cannot allocate output '", type.name, "', of shape ", shape, ": ", error.what());
  }
}

}  // namespace opgen
