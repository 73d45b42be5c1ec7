"""The Python package of a library."""
