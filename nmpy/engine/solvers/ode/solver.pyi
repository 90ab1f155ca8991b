from nmpy.engine.core.layout import KernelLayout
from nmpy.engine.solvers.solver import Solver

class OdeSolver(Solver):
    def __init__(
        self,
        size: int,
        max_stride: int,
        layout: KernelLayout,
        relative_tolerance: float,
        absolute_tolerance: float,
    ) -> None: ...
