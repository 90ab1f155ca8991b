from collections.abc import Sequence

from nmpy.common.arrays import Array
from nmpy.engine.core.model_data import ModelData
from nmpy.engine.math.random_source import RandomSource
from nmpy.engine.tasks.output_task import OutputTask
from nmpy.engine.tasks.simulation_job import SimulationJob
from nmpy.model.steps import Simulation

class SimulationTask(OutputTask):
    def __init__(
        self,
        model_data: ModelData,
        step: Simulation,
        sources: Sequence[RandomSource],
        cholesky_factors: tuple[Array, Array],
        etas: Array,
        drawn_subpopulations: Array,
        job: SimulationJob,
    ) -> None: ...
    @property
    def attempt_count(self) -> int: ...
    @property
    def redrawn_count(self) -> int: ...
    @property
    def negative_parameter(self) -> int | None: ...
    @property
    def has_draws_between_observations(self) -> bool: ...
