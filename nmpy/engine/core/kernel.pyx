"""Exports the Status enum of kernel.pxd to Python."""
