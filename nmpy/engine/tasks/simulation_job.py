"""Properties of the model's code that SimulationTask requires."""

from collections.abc import Mapping
from dataclasses import dataclass

from nmpy.engine.core.layout import VariableSlot


@dataclass(frozen=True)
class SimulationJob:
    """The data items that the simulation overwrites, and the variables that it checks."""

    sets_dv: bool  # DV becomes Y on observation records
    sets_flagged_dv: bool  # also on those where F_FLAG is not zero
    dose_columns: Mapping[str, int]  # column index of each dose item that the code assigns
    basic_parameters: tuple[VariableSlot, ...]  # the $PK variables that must not be negative
