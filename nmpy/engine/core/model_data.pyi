from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.engine.core.layout import CompiledModel
from nmpy.model.kinetics.compartments import Kinetics

RECORD_DTYPE: np.dtype[np.void]

class ObservationType(IntEnum):
    PREDICTION = 0
    LIKELIHOOD = 1
    MINUS_2LL = 2

class ModelData:
    subject_count: int
    theta_count: int
    eta_count: int
    eps_count: int
    max_tangent_count: int
    carried_variable_count: int
    max_record_count: int
    max_observation_count: int
    max_group_size: int

    def __init__(
        self,
        model: CompiledModel,
        kinetics: Kinetics | None,
        records: NDArray[np.void],
        data: Array,
        starts: NDArray[np.int64],
        theta_count: int,
        eta_count: int,
        eps_blocks: Sequence[int],
    ) -> None: ...
    def set_cancelled(self, cancelled: bool) -> None: ...
