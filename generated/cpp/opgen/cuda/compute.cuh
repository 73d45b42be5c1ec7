// Everything that a generated math kernel uses.
#pragma once

#include "opgen/cuda/launching.cuh"
#include "opgen/cuda/reduce.cuh"
#include "opgen/cuda/sorting.cuh"
#include "opgen/nibbles.h"
