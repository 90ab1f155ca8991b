"""Adaptive integration of nonlinear compartment systems."""
