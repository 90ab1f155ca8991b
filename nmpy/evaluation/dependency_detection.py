"""Numerical detection of each subject's dependencies on ETAs and THETAs, so that fits can skip work."""

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.dependency_detector import DependencyDetector
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.engine.tasks.subject_fits import SubjectDependencies
from nmpy.evaluation.engine_model import EngineModel
from nmpy.results.parameters import Estimates


def generate_golden_ratio_sequence(count: int) -> Array:
    """Return `count` numbers in [0.5, 1) with no simple ratio between any two."""
    return 0.5 + 0.5 * (np.arange(1, count + 1) * 0.6180339887 % 1)


def perturb_thetas(model: EngineModel, estimates: Estimates) -> Estimates:
    """Return `estimates` with each free THETA changed by 0.05% to 0.1% (of 1, if it is zero).

    This avoids derivatives that are zero only at THETA = 0 or 1.
    """
    thetas = model.problem.thetas
    steps = (
        1e-3
        * generate_golden_ratio_sequence(len(thetas))
        * np.where(estimates.theta == 0, 1, np.abs(estimates.theta))
    )
    steps[estimates.theta + steps >= [theta.upper for theta in thetas]] *= -1
    steps[[theta.fixed for theta in thetas]] = 0
    return Estimates(estimates.theta + steps, estimates.omega, estimates.sigma)


def detect_dependencies(
    model: EngineModel,
    parameter_set: ParameterSet,
    etas: Array,
    *,
    interaction: bool,
    read_etas: Mask | None = None,
) -> SubjectDependencies:
    """Detect each subject's dependencies near `etas` (subjects, ETAs).

    `parameter_set` should come from `perturb_thetas`. With `read_etas`, the result is also valid for samples
    far from `etas`.
    """
    subject_count, eta_count = etas.shape
    variances = parameter_set.estimates.omega.diagonal()
    dependencies = SubjectDependencies(
        active_etas=np.zeros((subject_count, eta_count), np.int32),
        freezes_variances=np.zeros(subject_count, np.int32),
        mu_thetas=np.zeros((subject_count, len(parameter_set.estimates.theta)), np.int32),
    )
    dependencies.mu_thetas[:, model.layout.mu_thetas] = 1
    perturbed_etas = etas + 0.05 * generate_golden_ratio_sequence(eta_count) * np.sqrt(variances)
    detectors = [
        DependencyDetector(model.model_data, model.observation_type) for _ in range(model.runner.thread_count)
    ]
    for detector in detectors:
        detector.load_job(parameter_set, perturbed_etas, dependencies)
    model.runner.run_tasks(detectors)
    if read_etas is not None:
        dependencies.active_etas[read_etas] = 1
        dependencies.freezes_variances[:] |= bool(model.layout.nonsmooth_etas)
    for block in model.problem.omegas:
        span = slice(block.start, block.start + block.size)
        dependencies.active_etas[:, span] = dependencies.active_etas[:, span].any(axis=1, keepdims=True) & (
            variances[span] > 0
        )
    if interaction:
        dependencies.freezes_variances[:] = 0
    # Variances frozen at η = 0 depend on a THETA separately from its ETA.
    dependencies.mu_thetas[dependencies.freezes_variances == 1] = 0
    return dependencies


def find_constant_carried_values(
    model: EngineModel, estimates: Estimates, subpopulation: int
) -> Array | None:
    """Return carried values valid at any THETAs, or None if a subject passes THETA effects to the next."""
    reference_set = model.build_parameter_set(estimates, subpopulation)
    if not model.model_data.carried_variable_count:
        return reference_set.carried_values
    perturbed_estimates = perturb_thetas(model, estimates)
    predictions = []
    for carried_values in (None, reference_set.carried_values):
        job = OutputJob.create_for_records(model.model_data, len(model.records), derivatives=False)
        parameter_set = model.build_parameter_set(
            perturbed_estimates, subpopulation, carried_values=carried_values
        )
        model.runner.run_output_job(parameter_set, model.make_zero_etas(), job)
        predictions.append(np.column_stack([job.f, job.h])[model.dataset.observed])
    return (
        reference_set.carried_values
        if np.array_equal(predictions[0], predictions[1], equal_nan=True)
        else None
    )
