"""Minimization of a convex quadratic function with box constraints."""

import math

import numpy as np

from nmpy.common.arrays import Array

_MAX_DAMPING_ITERATIONS = 8


def minimize_quadratic_in_box(
    hessian: Array, gradient: Array, lower: Array, upper: Array
) -> tuple[Array, float]:
    """Return the step d that minimizes g′d + ½d′Hd for `lower` ≤ d ≤ `upper`, and the decrease.

    `hessian` must be positive definite, and the box must contain zero.
    """
    step: Array = np.asarray(np.linalg.solve(hessian, -gradient))
    if np.count_nonzero((step < lower) | (step > upper)):
        step = _solve_by_active_set(hessian, gradient, lower, upper, step.clip(lower, upper))
    return step, -float(step @ (gradient + 0.5 * (hessian @ step)))


def limit_step_to_radius(
    hessian: Array, gradient: Array, lower: Array, upper: Array, step: Array, radius: float
) -> Array:
    """Shorten `step`, the minimizer in the box, to a norm of about `radius` by Levenberg damping."""
    for _ in range(_MAX_DAMPING_ITERATIONS):
        length = math.sqrt(step @ step)
        if length < 1.2 * radius:
            return step
        curvature = -(gradient @ step) / length**2
        hessian = hessian + curvature * (length / radius - 1) * np.eye(len(step))
        step = minimize_quadratic_in_box(hessian, gradient, lower, upper)[0]
    return step * min(1.0, radius / math.sqrt(step @ step))


def _solve_by_active_set(hessian: Array, gradient: Array, lower: Array, upper: Array, step: Array) -> Array:
    """Nocedal and Wright, Numerical Optimization, algorithm 16.3, from the feasible `step`."""
    is_free = (lower < step) & (step < upper)
    for _ in range(5 * len(step)):  # only rounding can cause cycling
        direction = np.zeros(len(step))
        direction[is_free] = np.linalg.solve(
            hessian[is_free][:, is_free], -(gradient + hessian @ step)[is_free]
        )
        bounds = np.where(direction < 0, lower, upper)
        fractions = np.divide(bounds - step, direction, out=np.ones(len(step)), where=direction != 0)
        blocking_index = fractions.argmin()
        step = step + min(fractions[blocking_index], 1.0) * direction
        if fractions[blocking_index] < 1:
            step[blocking_index], is_free[blocking_index] = bounds[blocking_index], False
            continue
        model_gradient = gradient + hessian @ step
        can_release = (
            ~is_free & np.where(model_gradient < 0, step < upper, step > lower) & (model_gradient != 0)
        )
        if not can_release.any():
            break
        is_free[np.argmax(can_release * model_gradient**2 / hessian.diagonal())] = True
    return step
