"""From a generated tree to a built package: headers, compiler, CMake and Ninja."""
