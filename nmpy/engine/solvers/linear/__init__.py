"""Exact solution of linear compartment systems."""
