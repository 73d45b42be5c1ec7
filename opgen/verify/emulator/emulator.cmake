# Compiles a tree's CUDA sources as C++, for the emulator. Its "device" is the host's memory.
add_library(cuda OBJECT ${cuda_sources})
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
target_include_directories(cuda PRIVATE "${CMAKE_CURRENT_LIST_DIR}")
# Without -fwrapv, as on a device. Optimising would take longer than the tests then run.
target_compile_options(cuda PRIVATE -xc++ -O0 -fno-wrapv -Dalways_inline=unused)
target_compile_options(cuda PRIVATE -Wno-unknown-pragmas -Wno-overflow -Wno-type-limits -Wno-unused-variable)
# The sanitizer does not follow a fibre from stack to stack.
target_compile_options(cuda PRIVATE "$<$<CXX_COMPILER_ID:GNU>:--param=asan-stack=0>")
target_compile_definitions(host PRIVATE [[OPGEN_CUDA_PROVIDER="CPUExecutionProvider"]])

add_library(emulator OBJECT "${CMAKE_CURRENT_LIST_DIR}/emulator.cc")
target_compile_options(emulator PRIVATE -O2 -fno-sanitize=all -fcf-protection=none)
# A caller must not count on a register that another fibre may use.
target_compile_options(emulator PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-ra>)
list(APPEND objects $<TARGET_OBJECTS:emulator>)
