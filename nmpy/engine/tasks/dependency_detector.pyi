from nmpy.common.arrays import Array
from nmpy.engine.core.model_data import ModelData
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.subject_fits import SubjectDependencies
from nmpy.engine.tasks.subject_task import SubjectTask

class DependencyDetector(SubjectTask):
    def __init__(self, study: ModelData, meaning: int) -> None: ...
    def load_job(self, setting: ParameterSet, etas: Array, traits: SubjectDependencies) -> None: ...
