"""The shape rule, for every kind of size."""
