// What differs between operating systems and processors.
#pragma once

#include <cstddef>

#include "opgen/definition.h"

#ifdef _WIN32
#define OPGEN_EXPORT extern "C" __declspec(dllexport)
#else
#define OPGEN_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace opgen {

// Only if it has the same C++ library. Otherwise an exception that leaves this library ends the process.
#if defined(__linux__) && defined(__GLIBCXX__)
constexpr bool kRuntimeCatchesOurExceptions = true;
#else
constexpr bool kRuntimeCatchesOurExceptions = false;
#endif

// ONNX Runtime may use an op after it has closed the library.
void stay_loaded();

// The best set that both the processor and the system allow.
Isa isa_of_processor();

}  // namespace opgen
