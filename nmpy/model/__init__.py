"""Converts records to an immutable, validated description of each problem."""

from nmpy.model.load import load_stream

__all__ = ["load_stream"]
