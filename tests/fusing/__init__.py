"""Fuses many models with one library, and compares each with what it was: `python -m fusing`."""
