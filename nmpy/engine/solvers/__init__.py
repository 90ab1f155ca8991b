"""Solvers that advance the amounts from one event to the next. See docs/solvers.md."""

from nmpy.engine.core.layout import KernelLayout
from nmpy.engine.solvers.linear.solver import LinearSolver
from nmpy.engine.solvers.solver import Solver


def create_solver(
    layout: KernelLayout, size: int, max_stride: int, relative_tolerance: float, absolute_tolerance: float
) -> Solver:
    """Return a solver for `size` compartments and duals of at most `max_stride` doubles.

    The caller must call `attach_kernel` before use. A linear solver ignores the tolerances.
    """
    if layout.is_linear:
        return LinearSolver(size, max_stride, layout.jacobian_pattern)
    # Imported late, because a linear model's start-up does not need these nine extension modules.
    from nmpy.engine.solvers.ode.solver import OdeSolver
    from nmpy.engine.solvers.ode.switching_solver import SwitchingOdeSolver

    solver_type = SwitchingOdeSolver if layout.switch_site_count else OdeSolver
    return solver_type(size, max_stride, layout, relative_tolerance, absolute_tolerance)
