"""Predictions and likelihoods with their derivatives by chosen ETAs and THETAs, in forward mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.tasks.derivative_job import DerivativeJob
from nmpy.engine.tasks.derivative_task import DerivativeTask
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.results.parameters import Estimates

_RELATIVE_STEP = 1e-5  # of a central difference; about the cube root of the machine epsilon


@dataclass(frozen=True)
class ModelDerivatives:
    """Values at EPS = 0 and their derivatives. The last axis, `inputs`, is the chosen ETAs, then THETAs.

    Rows of records without an observation are zero.
    """

    y: Array  # (records,)
    y_jacobian: Array  # (records, inputs)
    h: Array  # (records, EPSs): dY/dEPS
    h_jacobian: Array  # (records, EPSs, inputs)
    # (subjects,): -2 log likelihood of the observations given the ETAs, with interaction and without log(2π)
    deviances: Array
    deviance_gradients: Array  # (subjects, inputs)
    is_exact: bool  # False if the derivatives are central differences


class ModelDifferentiator:
    """Differentiates `model` by the ETAs and THETAs with the given 0-based indices. Not thread-safe.

    The kernel of `model` must come from `compile_model(..., with_theta_tangents=True)`. Raises ValueError if
    it does not, or if an index is repeated or out of range.

    The derivatives are the true ones, so unlike NONMEM's they pass through COM. They omit discontinuities of
    Y itself, and the effect of a lag time that is exactly zero. A result depends only on the arguments of its
    call.
    """

    def __init__(self, model: EngineModel, eta_indices: Sequence[int], theta_indices: Sequence[int]) -> None:
        if not model.layout.has_theta_tangents:
            raise ValueError("the kernel of `model` was compiled without with_theta_tangents=True")
        eta_count = model.problem.eta_count
        _check_indices("eta_indices", eta_indices, eta_count)
        _check_indices("theta_indices", theta_indices, len(model.problem.thetas))
        self._model = model
        self._input_indices = (*eta_indices, *(eta_count + index for index in theta_indices))
        self._tasks = [
            DerivativeTask(model.model_data, model.observation_type) for _ in range(model.runner.thread_count)
        ]

    def compute_derivatives(
        self, estimates: Estimates, etas: Array, subpopulation: int = 0
    ) -> ModelDerivatives:
        """Evaluate all subjects at `etas`, (subjects, ETAs), with MIXNUM = `subpopulation`.

        One pass gives all derivatives, unless a THETA may act through a value without tangents: a variable
        carried between subjects, a result of $MIX, CORRL2 or a data item. Then they are central differences.
        Raise ModelEvaluationError if the model fails.
        """
        job = self._run_job(estimates, etas, subpopulation, self._input_indices)
        is_exact = not (self._model.layout.has_untracked_theta_effects or job.reads_carried_values.any())
        if not is_exact:
            for column, input_index in enumerate(self._input_indices, 1):
                job.outputs[..., column], job.deviances[:, column] = self._compute_central_differences(
                    estimates, etas, subpopulation, input_index
                )
        y, h = job.outputs[:, 0], job.outputs[:, 1:]
        return ModelDerivatives(
            y[:, 0], y[:, 1:], h[..., 0], h[..., 1:], job.deviances[:, 0], job.deviances[:, 1:], is_exact
        )

    def _run_job(
        self, estimates: Estimates, etas: Array, subpopulation: int, input_indices: tuple[int, ...]
    ) -> DerivativeJob:
        model = self._model
        parameter_set = model.build_parameter_set(estimates, subpopulation)
        job = DerivativeJob.create_empty(model.model_data, len(model.records), input_indices)
        for task in self._tasks:
            task.load_job(parameter_set, np.ascontiguousarray(etas), job)
        if failure := model.runner.run_tasks(self._tasks):
            raise ModelEvaluationError(failure, parameter_set)
        return job

    def _compute_central_differences(
        self, estimates: Estimates, etas: Array, subpopulation: int, input_index: int
    ) -> tuple[Array, Array]:
        """Return the derivatives of the values in DerivativeJob.outputs and `deviances` by one input."""
        eta_count = etas.shape[1]
        magnitudes = np.concatenate([np.sqrt(estimates.omega.diagonal()), np.abs(estimates.theta)])
        step = _RELATIVE_STEP * max(magnitudes[input_index], 1e-3)
        offset = step * np.eye(len(magnitudes))[input_index]
        upper, lower = (
            self._run_job(
                replace(estimates, theta=estimates.theta + sign * offset[eta_count:]),
                etas + sign * offset[:eta_count],
                subpopulation,
                (),
            )
            for sign in (1, -1)
        )
        return (
            (upper.outputs - lower.outputs)[..., 0] / (2 * step),
            (upper.deviances - lower.deviances)[:, 0] / (2 * step),
        )


def _check_indices(name: str, indices: Sequence[int], count: int) -> None:
    if len(set(indices).intersection(range(count))) != len(indices):
        raise ValueError(f"{name} is {list(indices)}; expected distinct values from 0 to {count - 1}")
