"""Emits the Cython source and the layout of a kernel."""
