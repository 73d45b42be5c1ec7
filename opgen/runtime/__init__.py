"""Files that generated code rests on. They are copied into each generated tree."""
