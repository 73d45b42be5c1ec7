"""Runs built libraries from a C++ program: under sanitizers, on other platforms and on other runtimes."""
