"""Fits every subject under one subpopulation, by FO, FOCE or Laplace's method."""

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.subject_fits import SubjectDependencies, SubjectFits
from nmpy.engine.tasks.subject_fitter import Approximation, SubjectFitTask
from nmpy.evaluation.dependency_detection import (
    detect_dependencies,
    find_constant_carried_values,
    perturb_thetas,
)
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.eta_dependencies import find_read_etas
from nmpy.evaluation.perturbations import ParameterPerturbations
from nmpy.postprocessing.residual_variance import compute_quadratic_forms
from nmpy.results.parameters import Estimates

_MIN_MODE_DIFFERENCE = 5e-3  # a difference in one subject's objective that exceeds rounding error
_MAX_SPECULATIVE_SWITCHES = 1


class SubpopulationFitter:
    """Finds the subjects' ETA modes, and stores the accepted ones in `etas` (subjects, ETAs).

    Every `perturbations` argument must perturb the same parameters as the constructor's.
    """

    def __init__(
        self,
        model: EngineModel,
        subpopulation: int,
        perturbations: ParameterPerturbations,
        approximation: Approximation,
        interaction: bool,
        estimates: Estimates,
        etas: Array,
        *,
        is_sampled: bool = False,
    ) -> None:
        self._read_etas = find_read_etas(model, subpopulation) if is_sampled else None
        self._model, self._subpopulation = model, subpopulation
        self._approximation, self._interaction = approximation, interaction
        self._tasks = [
            SubjectFitTask(
                model.model_data,
                approximation,
                model.observation_type,
                interaction,
                len(perturbations.parameter_indices),
                model.problem.has_unconstrained_etas,
            )
            for _ in range(model.runner.thread_count)
        ]
        self._carried_values = find_constant_carried_values(model, estimates, subpopulation)
        self._accepted: SubjectFits | None = None
        self._detection_count = self._speculative_switch_count = 0
        self.etas = etas
        self.dependencies = self._detect_dependencies(estimates, perturbations)

    @property
    def passes_per_subject(self) -> float:
        return self._detection_count + sum(task.pass_count for task in self._tasks) / len(self.etas)

    def build_parameter_set(
        self, estimates: Estimates, perturbations: ParameterPerturbations
    ) -> ParameterSet:
        """Return the parameter set of this subpopulation, with `perturbations`."""
        return self._model.build_parameter_set(
            estimates, self._subpopulation, perturbations, self._carried_values
        )

    def fit_subjects(
        self,
        estimates: Estimates,
        perturbations: ParameterPerturbations,
        *,
        with_scores: bool,
        start_etas: Array | None = None,
    ) -> SubjectFits:
        """Fit from the accepted ETAs and each row of `start_etas`. Raise ModelEvaluationError on failure."""
        fits = SubjectFits.create_empty(
            self.build_parameter_set(estimates, perturbations), self.dependencies, with_scores=with_scores
        )
        start_etas = np.zeros((0, self.etas.shape[1])) if start_etas is None else start_etas
        for task in self._tasks:
            task.load_job(fits, self.dependencies, self.etas, self._accepted, start_etas)
        if failure := self._model.runner.run_tasks(self._tasks):
            raise ModelEvaluationError(failure, fits.parameter_set)
        if len(start_etas) and self._accepted and self._accepted.parameter_set.estimates is estimates:
            fits.copy_subjects_from(self._accepted, ~self._select_mode_switches(self._accepted, fits))
        return fits

    def accept_fits(self, fits: SubjectFits) -> None:
        """Use `fits` as the warm start of later fits."""
        self._accepted = None if fits.warm_start is None else fits
        self.etas = fits.etas

    def update_dependencies(self, estimates: Estimates, perturbations: ParameterPerturbations) -> bool:
        """Detect dependencies again, as another branch may now be active. Return True if they changed."""
        old, new = self.dependencies, self._detect_dependencies(estimates, perturbations)
        merged = SubjectDependencies(
            old.active_etas | new.active_etas,
            old.freezes_variances | new.freezes_variances,
            old.mu_thetas & new.mu_thetas,
        )
        if all(np.array_equal(flags, getattr(old, name)) for name, flags in vars(merged).items()):
            return False
        self.dependencies, self._accepted = merged, None
        return True

    def _select_mode_switches(self, current: SubjectFits, candidates: SubjectFits) -> Mask:
        """Mark subjects with a lower candidate mode, else one predicted to be lower after minimization."""
        increases = candidates.objectives - current.objectives
        should_switch = increases < -_MIN_MODE_DIFFERENCE
        worse_indices = np.flatnonzero(increases > _MIN_MODE_DIFFERENCE)
        if (
            should_switch.any()
            or not len(worse_indices)
            or self._speculative_switch_count == _MAX_SPECULATIVE_SWITCHES
        ):
            return should_switch
        expansion = self._model.space.expansion_matrix
        scores, changes = (
            current.scores @ expansion,
            (candidates.scores - current.scores)[worse_indices] @ expansion,
        )
        scales = np.linalg.norm(scores, axis=0) + 1e-300
        # With the Hessian ½Σss′, a gradient change d allows a decrease of d′(Σss′)⁻¹d.
        products = (scores / scales).T @ (scores / scales) + 1e-3 * np.eye(len(scales))
        predicted_decreases = (
            compute_quadratic_forms(changes / scales, np.linalg.inv(products)) - increases[worse_indices]
        )
        if predicted_decreases.max() > 0:
            should_switch[worse_indices[predicted_decreases.argmax()]] = True
            self._speculative_switch_count += 1
        return should_switch

    def _detect_dependencies(
        self, estimates: Estimates, perturbations: ParameterPerturbations
    ) -> SubjectDependencies:
        self._detection_count += 1
        parameter_set = self.build_parameter_set(perturb_thetas(self._model, estimates), perturbations)
        has_interaction = self._interaction or self._approximation is Approximation.FIRST_ORDER
        dependencies = detect_dependencies(
            self._model, parameter_set, self.etas, interaction=has_interaction, read_etas=self._read_etas
        )
        if self._carried_values is None:
            dependencies.mu_thetas[:] = 0
        return dependencies
