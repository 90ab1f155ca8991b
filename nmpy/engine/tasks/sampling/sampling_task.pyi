from typing import Generic, TypeVar

from nmpy.engine.core.model_data import ModelData
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.subject_fits import SubjectDependencies
from nmpy.engine.tasks.subject_task import SubjectTask

_Job = TypeVar("_Job")

class SamplingTask(SubjectTask, Generic[_Job]):
    def __init__(self, model_data: ModelData, observation_type: int, interaction: bool) -> None: ...
    def load_job(self, parameter_set: ParameterSet, dependencies: SubjectDependencies, job: _Job) -> None: ...
