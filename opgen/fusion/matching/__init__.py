"""Finds given math in lifted math, however either orders its sums and products."""
