"""Testing and timing a built package against its specs."""
