"""Workflows built on complete runs: comparison, editing, diagnostics, uncertainty and model selection."""
