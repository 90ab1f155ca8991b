from nmpy.common.arrays import Array
from nmpy.engine.core.model_data import ModelData
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.derivative_job import DerivativeJob
from nmpy.engine.tasks.subject_task import SubjectTask

class DerivativeTask(SubjectTask):
    def __init__(self, model_data: ModelData, observation_type: int) -> None: ...
    def load_job(self, parameter_set: ParameterSet, etas: Array, job: DerivativeJob) -> None: ...
