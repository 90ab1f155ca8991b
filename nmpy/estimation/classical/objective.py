"""The FO, FOCE and Laplace objectives of a population, with their gradients."""

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.tasks.subject_fitter import Approximation
from nmpy.estimation.classical.record_scores import compute_record_scores
from nmpy.estimation.population_fitter import PopulationFit, PopulationFitter
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.model.steps import Estimation
from nmpy.optimization.objective import ObjectiveEvaluation
from nmpy.results.parameters import Estimates

_OBJECTIVE_TOLERANCE = 1e-6  # rounding error of a subject's objective


class ClassicalObjective:
    """Implements `Objective`. `etas` (subjects, ETAs) are the start values of the first mode search."""

    def __init__(self, model: EngineModel, step: Estimation, estimates: Estimates, etas: Array) -> None:
        self._model = model
        self.fitter = PopulationFitter(model, step, estimates, etas)
        self._multistart_pair_count = 1
        self._latest: PopulationFit | None = None
        self._accepted: PopulationFit | None = None

    def fit_subjects(
        self, estimates: Estimates, *, with_scores: bool, start_etas: Array | None = None
    ) -> PopulationFit:
        """Fit all subjects, also from each row of `start_etas`. Raise ModelEvaluationError on failure."""
        self._latest = self.fitter.fit_subjects(estimates, with_scores=with_scores, start_etas=start_etas)
        return self._latest

    def make_evaluation(self, population_fit: PopulationFit) -> ObjectiveEvaluation:
        """Convert a fit; scores are by observed subject, or by record for single-subject kinetics."""
        model = self._model
        scores = population_fit.scores[model.observed_subjects]
        if scores.size and model.problem.single_subject and model.problem.kinetics:
            scores = compute_record_scores(model, population_fit.fits[0].parameter_set)
        return ObjectiveEvaluation(
            population_fit.estimates, population_fit.value, population_fit.gradient, scores
        )

    def evaluate_objective(
        self, estimates: Estimates, start_etas: Array | None = None
    ) -> ObjectiveEvaluation | None:
        """Evaluate with scores. Return None if the model fails; a fatal error (EXIT 2) is raised."""
        try:
            return self.make_evaluation(self.fit_subjects(estimates, with_scores=True, start_etas=start_etas))
        except ModelEvaluationError as error:
            if error.is_fatal:
                raise
            return None

    def accept_evaluation(self) -> None:
        self._accepted = population_fit = self._latest
        assert population_fit is not None
        self.fitter.accept_fit(population_fit)

    def find_better_modes(self) -> ObjectiveEvaluation | None:
        previous = self._accepted
        assert previous is not None
        dependencies_changed = self.fitter.update_dependencies(previous.estimates)
        if self.fitter.approximation is Approximation.FIRST_ORDER and not dependencies_changed:
            return None
        evaluation = self.evaluate_objective(
            previous.estimates,
            self.fitter.create_mceta_starts(previous.estimates, self._multistart_pair_count),
        )
        assert self._latest is not None
        has_changed = (
            np.abs(self._latest.subject_objectives - previous.subject_objectives).max() > _OBJECTIVE_TOLERANCE
        )
        if evaluation is None or not (has_changed or dependencies_changed):
            return None
        self._multistart_pair_count = 4  # the model is multimodal, so use more starts
        self.accept_evaluation()
        return evaluation
