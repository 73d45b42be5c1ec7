"""YAML with positions, read into a frozen model that knows no target."""
