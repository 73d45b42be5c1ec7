// Chooses the instruction set whose kernels this process runs.
#pragma once

#include "opgen/definition.h"

namespace opgen {

// The best instruction set that the CPU has and OPGEN_ISA allows. Fails if OPGEN_ISA names none.
Isa active_isa();
const char* name_of(Isa isa);

}  // namespace opgen
