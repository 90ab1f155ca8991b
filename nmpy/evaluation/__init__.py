"""The engine's Python interface: bound models, predictions, priors and failure diagnostics."""
