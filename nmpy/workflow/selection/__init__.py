"""Model selection: the `compare` and `scm` commands."""
