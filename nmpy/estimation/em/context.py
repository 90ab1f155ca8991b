"""The objects that the E-step, the M-step and the covariance step of one $ESTIMATION record share."""

from nmpy.common.arrays import Array
from nmpy.estimation.em.modes import ModeFinder
from nmpy.estimation.em.sampler import SubpopulationSampler
from nmpy.estimation.em.sensitivities import SensitivityCalculator
from nmpy.estimation.em.task_runner import SamplingTaskRunner
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.steps import Estimation
from nmpy.results.parameters import Estimates


class EStepContext:
    """Constructs and holds the shared objects. `etas`, (subjects, ETAs), start the first mode search."""

    def __init__(self, model: EngineModel, step: Estimation, estimates: Estimates, etas: Array) -> None:
        self.model = model
        self.mode_finder = ModeFinder(model, step, estimates, etas)
        self.prior, fitters = self.mode_finder.fitter.prior, self.mode_finder.fitter.subpopulations
        self.subpopulation_indices = range(len(fitters))
        self._task_runner = SamplingTaskRunner(model, step.interaction)
        self.samplers = [SubpopulationSampler(model, self._task_runner, fitter) for fitter in fitters]
        self.sensitivity_calculator = SensitivityCalculator(
            model, self._task_runner, self.mode_finder.fitter, estimates
        )

    @property
    def passes_per_subject(self) -> float:
        sampling_passes = self._task_runner.pass_count / self.model.dataset.subject_count
        return sampling_passes + self.mode_finder.fitter.passes_per_subject
