from enum import IntEnum

from nmpy.common.arrays import Array
from nmpy.engine.core.model_data import ModelData
from nmpy.engine.tasks.subject_fits import SubjectDependencies, SubjectFits
from nmpy.engine.tasks.subject_task import SubjectTask

class Approximation(IntEnum):
    FIRST_ORDER = 0
    CONDITIONAL = 1
    LAPLACE = 2

class SubjectFitTask(SubjectTask):
    def __init__(
        self,
        model_data: ModelData,
        approximation: Approximation,
        observation_type: int,
        interaction: bool,
        perturbation_count: int,
        is_unconstrained: bool,
    ) -> None: ...
    def load_job(
        self,
        fits: SubjectFits,
        dependencies: SubjectDependencies,
        previous_etas: Array,
        previous_fits: SubjectFits | None,
        extra_starts: Array,
    ) -> None: ...
