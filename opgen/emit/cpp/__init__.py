"""The C++ sources of a library."""
