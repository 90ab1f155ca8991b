from nmpy.engine.tasks.sampling.jobs import ImportanceJob
from nmpy.engine.tasks.sampling.sampling_task import SamplingTask

class ImportanceTask(SamplingTask[ImportanceJob]): ...
