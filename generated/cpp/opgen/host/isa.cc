#include "opgen/host/isa.h"

#include <algorithm>
#include <cstdlib>

#include "opgen/globals.h"
#include "opgen/host/platform.h"
#include "opgen/message.h"

namespace opgen {

namespace {

#if defined(OPGEN_HAS_BASELINE)
constexpr Isa kLowestBuilt = Isa::baseline;
#elif defined(OPGEN_HAS_AVX2)
constexpr Isa kLowestBuilt = Isa::avx2;
#else
constexpr Isa kLowestBuilt = Isa::avx512;
#endif

Isa best_isa() {
#if defined(OPGEN_EMULATE_AVX512)
  return Isa::avx512;
#elif defined(OPGEN_HAS_AVX512)
  return isa_of_processor();
#elif defined(OPGEN_HAS_AVX2)
  return std::min(isa_of_processor(), Isa::avx2);
#else
  return Isa::baseline;
#endif
}

Isa choose_isa() {
  const char* const cap = std::getenv("OPGEN_ISA");
  if (!cap || !*cap) return best_isa();
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (std::string_view(cap) == name_of(isa)) return std::min(isa, best_isa());
  }
  fail("OPGEN_ISA must be baseline, avx2 or avx512, but is '", cap, "'");
}

}  // namespace

const char* name_of(Isa isa) { return isa == Isa::avx512 ? "avx512" : isa == Isa::avx2 ? "avx2" : "baseline"; }

void construct(const DeferredGlobals& globals) {
  for (const Hook* each = globals.destructors; *each; ++each) std::atexit(*each);
  for (const Hook* each = globals.constructors; *each; ++each) (*each)();
}

Isa active_isa() {
  static const Isa isa = [] {
    const Isa chosen = choose_isa();
    if (chosen < kLowestBuilt) {
      fail("this library has only ", name_of(kLowestBuilt), " kernels, but this CPU or OPGEN_ISA allows ",
           name_of(chosen), "; build it again without `--isa native`");
    }
    construct_globals(chosen);
    return chosen;
  }();
  return isa;
}

}  // namespace opgen
