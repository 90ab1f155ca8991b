"""The mode searches of the EM methods, which centre the proposal distributions."""

from collections.abc import Sequence

from nmpy.common.arrays import Array
from nmpy.engine.tasks.sampling.jobs import EtaMoments
from nmpy.estimation.population_fitter import PopulationFit, PopulationFitter
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.steps import Estimation
from nmpy.results.parameters import Estimates

_MULTISTART_INTERVAL = 10  # every so many mode searches, additional starts are tried
_MAX_START_PAIRS = 3  # of MCETA's starts at a fixed distance from zero; the rest are random


class ModeFinder:
    """Finds the subjects' posterior modes. `etas`, (subjects, ETAs), start the first search.

    Its methods raise ModelEvaluationError if the model fails.
    """

    def __init__(self, model: EngineModel, step: Estimation, estimates: Estimates, etas: Array) -> None:
        self.fitter = PopulationFitter(
            model, step, estimates, etas, is_sampled=step.method.spec.is_monte_carlo
        )
        self._mceta = step.mceta
        self._search_count = 0

    def find_modes(
        self, estimates: Estimates, initial: Sequence[Array] = (), *, with_scores: bool = False
    ) -> PopulationFit:
        """Search from `initial`, one (subjects, ETAs) array per subpopulation, or from the previous modes."""
        for fitter, etas in zip(self.fitter.subpopulations, initial, strict=False):
            fitter.etas = etas
        starts = None
        if self._search_count % _MULTISTART_INTERVAL == 0:
            if self._search_count:
                starts = self.fitter.generate_start_etas(estimates, 1)
            else:
                pair_count = min(max(self._mceta // 2, 1), _MAX_START_PAIRS)
                starts = self.fitter.create_mceta_starts(estimates, pair_count)
            if not any(fitter.etas.any() for fitter in self.fitter.subpopulations):
                starts = starts[1:]  # the first is zero, which is already the initial point
            self.fitter.update_dependencies(estimates)
        population_fit = self.fitter.fit_subjects(estimates, with_scores=with_scores, start_etas=starts)
        self.fitter.accept_fit(population_fit)
        self._search_count += 1
        return population_fit

    def compute_laplace_proposals(
        self, estimates: Estimates, initial: Sequence[EtaMoments]
    ) -> list[EtaMoments]:
        """Return the normal approximation at each subject's mode, per subpopulation."""
        population_fit = self.find_modes(estimates, [proposals.means for proposals in initial])
        return [EtaMoments(fits.etas, fits.covariances) for fits in population_fit.fits]
