"""Restarts the mode searches from the ETAs of a finished run, so that an evaluation reproduces that run."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.engine.tasks.subject_fitter import Approximation
from nmpy.estimation.interface import StoredEtas
from nmpy.estimation.population_fitter import PopulationFitter
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.postprocessing.columns import compute_mu_values
from nmpy.results.estimation import IndividualEstimates
from nmpy.results.parameters import Estimates

_MAX_MODE_DISTANCE = 0.05  # in population SDs: a stored ETA this close to the mode found from it is that mode
_OBJECTIVE_TOLERANCE = 0.02  # a larger difference from a subject's stored objective is not rounding error
_NONSMOOTH_OFFSETS = (1e-5, -1e-5, 1e-4, -1e-4, 1e-3, -1e-3, 1e-2, -1e-2)  # in population SDs


def convert_stored_etas(
    model: EngineModel, estimates: Estimates, stored: Sequence[IndividualEstimates]
) -> StoredEtas | None:
    """Return the ETAs of `stored`, or None if they are zero or the IDs or ETA count differ from `model`'s.

    `stored` has one entry per subpopulation, or one for all of them.
    """
    dataset, subpopulation_count = model.dataset, len(model.subpopulations)
    if (
        model.problem.single_subject
        or "ID" not in dataset.labels
        or len(stored) not in (1, subpopulation_count)
    ):
        return None
    ids = dataset.get_column("ID")[dataset.starts[:-1]]
    shape = (dataset.subject_count, len(estimates.omega))
    if any(entry.etas.shape != shape or not np.array_equal(entry.ids, ids) for entry in stored):
        return None
    etas = np.stack([entry.etas for entry in stored])
    if not etas.any() or not np.isfinite(etas).all():  # FO stores zeros
        return None
    if stored[0].mu_values is not None:
        if subpopulation_count > 1:  # MU may depend on the subpopulation
            return None
        etas = etas + stored[0].mu_values - compute_mu_values(model, estimates)
    # PHI is zero, not MU, for an ETA without variance and for a subject without observations.
    etas = np.where(np.outer(model.observed_subjects, estimates.omega.diagonal() > 0), etas, 0)
    objectives = np.stack([entry.objectives for entry in stored])
    repeat_count = subpopulation_count // len(stored)
    return StoredEtas(etas.repeat(repeat_count, axis=0), objectives.repeat(repeat_count, axis=0))


def restore_modes(
    fitter: PopulationFitter, estimates: Estimates, stored: StoredEtas | None, start_etas: Array | None
) -> Array | None:
    """Set the initial ETAs of `fitter` from `stored`, and return the `start_etas` that are still required.

    A subject whose stored ETAs are not a mode, as with another model's or with posterior means, gets the
    lower objective of two searches: from them, and from the initial ETAs of `fitter` and `start_etas`. With
    MCETA every subject does, because NONMEM's .phi may hold a worse mode than its objective used.
    """
    if stored is None or fitter.approximation is Approximation.FIRST_ORDER:
        return start_etas
    default_etas = np.stack([subpopulation.etas for subpopulation in fitter.subpopulations])
    try:
        _set_initial_etas(fitter, stored.values)
        fitter.update_dependencies(estimates)
        modes, objectives = _search_modes(fitter, estimates, stored.values)
    except ModelEvaluationError:
        _set_initial_etas(fitter, default_etas)
        return start_etas
    is_mode = _is_stored_mode(modes, stored, estimates)
    is_mismatch = is_mode & (np.abs(objectives - stored.objectives) > _OBJECTIVE_TOLERANCE)
    initial_etas = _offset_nonsmooth_modes(fitter, estimates, stored, is_mismatch)
    needs_search = ~is_mode | (start_etas is not None)
    if needs_search.any():
        with suppress(ModelEvaluationError):  # only the stored ETAs are then usable
            default_modes, default_objectives = _search_modes(fitter, estimates, default_etas, start_etas)
            is_better = needs_search & (default_objectives < objectives)
            initial_etas[is_better] = default_modes[is_better]
    _set_initial_etas(fitter, initial_etas)
    return None


def _offset_nonsmooth_modes(
    fitter: PopulationFitter, estimates: Estimates, stored: StoredEtas, is_mismatch: Mask
) -> Array:
    """Return the stored ETAs, offset where `is_mismatch` if the search then gives the stored objective.

    At a nonsmooth mode, such as a lag time equal to a sampling time, the objective has two one-sided limits.
    The rounded ETAs do not determine which one the run used, but its objective does.
    """
    initial_etas = stored.values.copy()
    for offset in _NONSMOOTH_OFFSETS:
        if not is_mismatch.any():
            break
        trial_etas = stored.values + offset * np.sqrt(estimates.omega.diagonal())
        with suppress(ModelEvaluationError):
            modes, objectives = _search_modes(fitter, estimates, trial_etas)
            is_match = is_mismatch & _is_stored_mode(modes, stored, estimates)
            is_match &= np.abs(objectives - stored.objectives) <= _OBJECTIVE_TOLERANCE
            initial_etas[is_match] = trial_etas[is_match]
            is_mismatch = is_mismatch & ~is_match
    return initial_etas


def _is_stored_mode(modes: Array, stored: StoredEtas, estimates: Estimates) -> Mask:
    max_distances = _MAX_MODE_DISTANCE * np.sqrt(estimates.omega.diagonal())
    return np.asarray((np.abs(modes - stored.values) <= max_distances).all(axis=2))


def _search_modes(
    fitter: PopulationFitter, estimates: Estimates, initial_etas: Array, start_etas: Array | None = None
) -> tuple[Array, Array]:
    """Return the modes and the objectives, by subpopulation and subject."""
    _set_initial_etas(fitter, initial_etas)
    fits = fitter.fit_subjects(estimates, with_scores=False, start_etas=start_etas).fits
    return np.stack([fit.etas for fit in fits]), np.stack([fit.objectives for fit in fits])


def _set_initial_etas(fitter: PopulationFitter, etas: Array) -> None:
    for subpopulation, subpopulation_etas in zip(fitter.subpopulations, etas, strict=True):
        subpopulation.etas = np.ascontiguousarray(subpopulation_etas)
