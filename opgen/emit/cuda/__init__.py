"""Spells launches as CUDA C++."""
