"""Per-record results of one pass over all subjects."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array


@dataclass(frozen=True)
class RecordPredictions:
    """Y and its derivatives at EPS = 0. The first axis runs over all data records."""

    f: Array
    g: Array  # dY/dETA; shape (records, ETAs)
    h: Array  # dY/dEPS; shape (records, EPSs)
    d: Array  # dh/dETA; shape (records, EPSs, ETAs)
    observation_types: NDArray[np.int32]  # values of ObservationType
    # Per subject, the residual covariance matrix of its observations (L2 groups, CORRL2), with R on the
    # diagonal. None if no two observations covary.
    residual_covariances: list[Array] | None
    variables: dict[str, Array]  # the requested variables by table item key; omitted if the code lacks them
