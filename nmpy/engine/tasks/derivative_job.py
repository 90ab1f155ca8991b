"""The inputs and output arrays of a DerivativeTask."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.engine.core.model_data import ModelData


@dataclass(frozen=True)
class DerivativeJob:
    """Arrays that the task fills in place. A dual is a value, then its derivative by each input."""

    input_indices: tuple[int, ...]  # 0-based, into the ETAs followed by the THETAs
    outputs: Array  # (records, 1 + EPSs, dual): Y, then dY/dEPS; zero unless the record is an observation
    deviances: Array  # (subjects, dual): -2 log likelihood of the observations, without log(2π)
    # (subjects,): a result varies with a value carried over from the previous subject or from ICALL=1. Such
    # values have no tangents, so the subject's THETA derivatives are incomplete.
    reads_carried_values: NDArray[np.int32]

    @classmethod
    def create_empty(cls, model_data: ModelData, record_count: int, input_indices: tuple[int, ...]) -> Self:
        """Allocate the outputs, filled with zeros."""
        stride = 1 + len(input_indices)
        return cls(
            input_indices,
            np.zeros((record_count, 1 + model_data.eps_count, stride)),
            np.zeros((model_data.subject_count, stride)),
            np.zeros(model_data.subject_count, np.int32),
        )
