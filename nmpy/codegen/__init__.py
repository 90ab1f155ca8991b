"""Compiles a model's code, with its derivatives, to a cached kernel that the engine calls."""

from nmpy.codegen.build.loader import compile_model

__all__ = ["compile_model"]
