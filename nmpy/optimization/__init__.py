"""Bound-constrained minimization over the population parameters, independent of the engine."""
