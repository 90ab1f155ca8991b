"""The options and output arrays of an OutputTask."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.engine.core.layout import VariableSlot
from nmpy.engine.core.model_data import ModelData


def _make_empty_array(*shape: int) -> Array:
    return np.zeros((0, *shape))


@dataclass(frozen=True)
class OutputJob:
    """Arrays that the task fills in place. An empty array is not computed."""

    # Indexed by record first: Y, dY/dETA, dY/dEPS and d²Y/dEPS dETA. All five are required if `f`
    # is not empty.
    f: Array = field(default_factory=_make_empty_array)
    g: Array = field(default_factory=lambda: _make_empty_array(0))
    h: Array = field(default_factory=_make_empty_array)
    d: Array = field(default_factory=_make_empty_array)
    observation_types: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    slots: tuple[VariableSlot, ...] = ()
    variables: Array = field(default_factory=_make_empty_array)  # (records, slots)
    # The `slots` that each record resets to `previous_variables`, or to 0 if that is empty.
    saved_slots: tuple[VariableSlot, ...] = ()
    previous_variables: Array = field(default_factory=_make_empty_array)  # of the previous copying pass
    # (subjects,): MIXNUM and MIXEST, overriding the parameter set's subpopulation.
    subpopulations: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    mixture_probabilities: Array = field(default_factory=_make_empty_array)  # (subjects, subpopulations)
    covariances: Array = field(default_factory=_make_empty_array)  # square matrices, one per subject
    covariance_offsets: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    evaluates_records: bool = True  # False runs $MIX alone
    carries_values: bool = False  # carry variables from each subject to the next; requires one thread
    runs_write_statements: bool = False
    comact: int = 0
    npde_mode: int = 0

    @classmethod
    def create_for_records(
        cls,
        model_data: ModelData,
        record_count: int,
        slots: tuple[VariableSlot, ...] = (),
        *,
        derivatives: bool,
    ) -> "OutputJob":
        """Allocate the per-record arrays; the ETA axis of `g` and `d` is empty unless `derivatives`."""
        tangent_count = model_data.eta_count if derivatives else 0
        return cls(
            f=np.zeros(record_count),
            g=np.zeros((record_count, tangent_count)),
            h=np.zeros((record_count, model_data.eps_count)),
            d=np.zeros((record_count, model_data.eps_count, tangent_count)),
            observation_types=np.zeros(record_count, np.int32),
            slots=slots,
            variables=np.zeros((record_count, len(slots))),
        )
