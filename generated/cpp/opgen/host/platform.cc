#include "opgen/host/platform.h"

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#elif defined(__APPLE__)
#include <dlfcn.h>
#endif
#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace opgen {

void stay_loaded() {
#if defined(_WIN32)
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&registry), &self);
#elif defined(__APPLE__)
  Dl_info self;
  if (dladdr(&registry, &self)) dlopen(self.dli_fname, RTLD_NOW | RTLD_NODELETE);
#endif
  // Elsewhere the linker has marked the library.
}

Isa isa_of_processor() {
#ifdef __x86_64__
  const auto has = [](unsigned found, unsigned wanted) { return (found & wanted) == wanted; };
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx)) return Isa::baseline;
  if (!has(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_POPCNT)) return Isa::baseline;
  // The registers that the system saves when it changes threads.
  constexpr unsigned kYmm = 0x06, kZmm = 0xe6;
  unsigned saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !has(saved, kYmm) || !has(ebx, bit_AVX2))
    return Isa::baseline;
  const unsigned avx512 = bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  return has(saved, kZmm) && has(ebx, avx512) ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

}  // namespace opgen
