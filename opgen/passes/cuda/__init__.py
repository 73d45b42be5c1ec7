"""The passes that turn plain loops into launches of teams of threads."""
