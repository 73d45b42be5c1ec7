// What the host does differently on Windows.
#pragma once

#include <string>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>

inline void* find_symbol(const char* library, const char* name) {
  const HMODULE handle = LoadLibraryExA(library, nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  return handle ? reinterpret_cast<void*>(GetProcAddress(handle, name)) : nullptr;
}

inline std::string loader_error() { return "error " + std::to_string(GetLastError()); }

inline void use_binary_streams() {
  _setmode(0, _O_BINARY);
  _setmode(1, _O_BINARY);
}
#else
#include <dlfcn.h>

inline void* find_symbol(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_NOW);
  return handle ? dlsym(handle, name) : nullptr;
}

inline std::string loader_error() { return dlerror(); }

inline void use_binary_streams() {}
#endif
