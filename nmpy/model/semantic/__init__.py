"""Semantic analysis: resolves the names in abbreviated code and converts it to IR."""
