from collections.abc import Sequence

from nmpy.engine.solvers.solver import Solver

class LinearSolver(Solver):
    def __init__(self, size: int, max_stride: int, pattern: Sequence[tuple[int, int]]) -> None: ...
