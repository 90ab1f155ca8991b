from nmpy.engine.tasks.sampling.jobs import MetropolisJob
from nmpy.engine.tasks.sampling.sampling_task import SamplingTask

class MetropolisTask(SamplingTask[MetropolisJob]): ...
