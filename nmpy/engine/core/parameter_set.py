"""Population parameters and their finite-difference perturbations, as arrays for the engine."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.results.parameters import Estimates


@dataclass(frozen=True)
class ParameterSet:
    """The input of a ParameterView; parameter_view.pxd gives the shape and meaning of each field."""

    estimates: Estimates
    perturbations: Array
    unperturbed_values: Array  # per perturbation: the value of its parameter before the step
    step_sizes: Array
    parameter_indices: NDArray[np.int32]
    recompute_levels: NDArray[np.int32]
    precision: Array
    log_variances: Array
    eta_scales: Array
    carried_values: Array
    subpopulation: int = 0
    replicate: tuple[int, int] = (0, 0)  # IREP and NREP
