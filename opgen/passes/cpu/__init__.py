"""The passes that only a CPU wants."""
