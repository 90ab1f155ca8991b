from enum import IntEnum

from nmpy.engine.core.model_data import ModelData
from nmpy.engine.core.parameter_set import ParameterSet

class RecomputeLevel(IntEnum):
    VARIANCES_ONLY = 0
    CODE_ONLY = 1
    FULL = 2

class ParameterView:
    def __init__(self, parameter_set: ParameterSet, model_data: ModelData) -> None: ...
