// The globals of a `cpp` op's headers are constructed by code of their own instruction set. So for a set that the CPU
// may lack, defer_globals.cmake takes that code from the loader, and it is run only once the set has been chosen.
#pragma once

namespace opgen {

enum class Isa;
using Hook = void (*)();

// Two lists, each in the order in which the loader would have had it, and ended by null.
struct DeferredGlobals {
  const Hook* constructors;
  const Hook* destructors;
};

// defer_globals.cmake defines these, privately in each object file.
extern "C" const Hook deferred_constructors[], deferred_destructors[];

// Runs the constructors now, and the destructors at exit.
void construct(const DeferredGlobals& globals);

// Those of every op. The loader has seen to the baseline's.
void construct_globals(Isa isa);

}  // namespace opgen
