"""Initial estimates, their constraints, and priors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from nmpy.common.errors import Diagnostic, Position

Matrix = tuple[tuple[float, ...], ...]  # square and symmetric


@dataclass(frozen=True)
class Theta:
    """One THETA's initial estimate and bounds. An absent bound is infinite."""

    initial: float
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False
    label: str = ""
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class VarianceBlock:
    """One diagonal block of OMEGA or SIGMA. A zero in `initial` stays zero."""

    start: int  # its first row in the whole matrix, from 0
    initial: Matrix  # variances and covariances, whatever form they were written in
    fixed: bool = False
    same: bool = False  # constrained to equal the block before it, whose `initial` and `fixed` it repeats
    labels: tuple[str, ...] = ()  # one per row; empty text where there is none
    position: Position | None = field(default=None, compare=False, repr=False)

    @property
    def size(self) -> int:
        return len(self.initial)


@dataclass(frozen=True)
class VariancePrior:
    """An inverse Wishart prior on the block that begins at `start`, and so on its SAME blocks."""

    start: int
    mode: Matrix
    degrees_of_freedom: float


@dataclass(frozen=True)
class Prior:
    """$PRIOR NWPRI. The normal prior is on the first `len(theta_means)` THETAs."""

    theta_means: tuple[float, ...] = ()
    theta_covariance: Matrix = ()
    omegas: tuple[VariancePrior, ...] = ()
    sigmas: tuple[VariancePrior, ...] = ()
    plev: float | None = None  # for simulation with TRUE=PRIOR: the probability mass of the prior to sample
    position: Position | None = field(default=None, compare=False, repr=False)


Parameter = TypeVar("Parameter", Theta, VarianceBlock)


@dataclass(frozen=True)
class ParameterDeclarations(Generic[Parameter]):
    """The parameters that all $THETA, all $OMEGA or all $SIGMA records declare."""

    values: tuple[Parameter, ...] = ()
    names: Mapping[str, int] = field(default_factory=dict)  # those before = and in NAMES, to numbers from 1
    omitted_positions: tuple[Position, ...] = ()  # of the omitted initial estimates
    notices: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class ProblemParameters:
    """The parameter declarations and prior of one problem."""

    thetas: ParameterDeclarations[Theta]
    omegas: ParameterDeclarations[VarianceBlock]
    sigmas: ParameterDeclarations[VarianceBlock]
    prior: Prior | None = None

    @property
    def omitted_positions(self) -> tuple[Position, ...]:
        return self.thetas.omitted_positions + self.omegas.omitted_positions + self.sigmas.omitted_positions
