"""Comparison of two runs within tolerances: the `diff` and `verify` commands."""
