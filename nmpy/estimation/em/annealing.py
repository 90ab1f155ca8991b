"""CONSTRAIN=4 to 7: each OMEGA that is fixed to 0 starts with a variance, which decays to 0.

Until then its THETA is updated like a MU-referenced one, which helps with poor initial estimates.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.expectation import EStep
from nmpy.estimation.em.maximisation import apply_step, compute_complete_information, compute_scoring_step
from nmpy.estimation.em.settings import EmSettings
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.methods import Method
from nmpy.model.steps import Estimation
from nmpy.results.estimation import Iteration
from nmpy.results.parameters import Estimates

_ANNEALS_ZERO_OMEGAS = 4  # a bit of CONSTRAIN
_DEFAULT_VARIANCE = 0.3
_FINAL_VARIANCE = 1e-4


def find_initial_variances(model: EngineModel, step: Estimation, settings: EmSettings) -> Array:
    """Return each ETA's initial variance, 0 if it is not annealed. Raise InputError for a nonzero OMEGA."""
    is_zero = model.space.initial.omega.diagonal() == 0
    if (
        not settings.constrain & _ANNEALS_ZERO_OMEGAS
        or settings.eonly
        or not count_annealing_iterations(settings)
    ):
        return np.zeros(len(is_zero))
    variances: Array = _DEFAULT_VARIANCE * is_zero
    for number, variance in model.problem.annealed_variances:
        if number > len(is_zero) or not is_zero[number - 1]:
            message = f"$ANNEAL lists OMEGA({number},{number}), but only an OMEGA fixed to 0 can be annealed"
            raise InputError(Diagnostic(message, step.position))
        variances[number - 1] = variance or _DEFAULT_VARIANCE
    return variances


def count_annealing_iterations(settings: EmSettings) -> int:
    """Two thirds of SAEM's burn-in. Other methods take NBURN, if it is less than NITER."""
    if settings.method is Method.SAEM:
        return 2 * settings.nburn // 3
    return settings.nburn if settings.nburn < settings.niter else 2 * settings.niter // 3


def add_variances(estimates: Estimates, variances: Array) -> Estimates:
    """Return `estimates` with `variances`, (ETAs,), added to the diagonal of OMEGA."""
    return replace(estimates, omega=estimates.omega + np.diag(variances))


def run_annealing(
    context: EStepContext,
    e_step: EStep,
    settings: EmSettings,
    start: Estimates,
    variances: Array,
    on_iteration: Callable[[Iteration], None],
) -> tuple[Estimates, EmSettings]:
    """Return the estimates without `variances`, and the settings for the remaining iterations."""
    space, iteration_count = context.model.space, count_annealing_iterations(settings)
    is_saem = settings.method is Method.SAEM
    first_number = -settings.nburn if is_saem else 0
    decay = (_FINAL_VARIANCE / np.maximum(variances, _FINAL_VARIANCE)) ** (1 / iteration_count)
    current = e_step.compute_expectation(add_variances(start, variances), None)
    for index in range(iteration_count):
        on_iteration(Iteration(first_number + index, current.value, current.estimates))
        estimates = current.estimates
        step = compute_scoring_step(context, current, compute_complete_information(context, current))
        step += (
            add_variances(estimates, (decay - 1) * estimates.omega.diagonal()).flatten_values()
            - estimates.flatten_values()
        )
        current = apply_step(e_step, space, current, step) or current
    final = add_variances(current.estimates, -current.estimates.omega.diagonal() * (variances > 0))
    return final, replace(settings, nburn=settings.nburn - iteration_count) if is_saem else replace(
        settings, first_iteration=iteration_count
    )
