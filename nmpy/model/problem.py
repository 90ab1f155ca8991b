"""The validated, immutable description of a control stream."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from nmpy.common.errors import Diagnostic, Position
from nmpy.control.data_spec import DataSpec, InputSpec
from nmpy.data.dataset import DataRequirements
from nmpy.model.ir.nodes import Code
from nmpy.model.kinetics.compartments import Kinetics
from nmpy.model.parameters import Prior, Theta, VarianceBlock
from nmpy.model.steps import (
    CovarianceStep,
    Estimation,
    OutputItem,
    ResidualOptions,
    ScatterplotSpec,
    Simulation,
    TableSpec,
)


@dataclass(frozen=True)
class InitialEtas:
    """$ETAS or $PHIS: the same values for every subject, or a file with each subject's own."""

    values: tuple[float, ...] = ()
    file: str | None = None
    table_number: int = 1
    are_phis: bool = False
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class SpecificationInput:
    """$MSFI: the file that gives the problem its parameters."""

    file: str
    position: Position | None = field(default=None, compare=False, repr=False)
    population: bool | None = None  # what NPOPETAS says of the data


@dataclass(frozen=True)
class Problem:
    """One $PROBLEM: its data specification, parameters, code and steps."""

    number: int  # from 1
    title: str
    input: InputSpec
    data: DataSpec
    data_requirements: DataRequirements
    thetas: tuple[Theta, ...]  # these three are empty with $MSFI
    omegas: tuple[VarianceBlock, ...]
    sigmas: tuple[VarianceBlock, ...]
    code: Code
    kinetics: Kinetics | None = None  # None for $PRED
    prior: Prior | None = None
    single_subject: bool = False  # then ETA is the residual error, and there is no EPS
    subpopulation_count: int = 0  # the largest NSPOP; 0 without $MIX
    initial_etas: InitialEtas | None = None
    annealed_variances: tuple[tuple[int, float], ...] = ()  # $ANNEAL: ETA numbers, from 1, and variances
    msfi: SpecificationInput | None = None
    simulation: Simulation | None = None
    estimations: tuple[Estimation, ...] = ()
    covariance: CovarianceStep | None = None
    tables: tuple[TableSpec, ...] = ()
    scatters: tuple[ScatterplotSpec, ...] = ()
    residual_options: ResidualOptions = field(default_factory=ResidualOptions)
    listing_digits: int = 3  # $FORMAT FMTN
    no_sub: int = 0  # $DEFAULT NOSUB: 1 keeps the aliases out of the output
    aliases: tuple[tuple[str, str], ...] = ()  # of parameters, such as ("THETA(1)", "THETA(CL)")
    notices: tuple[Diagnostic, ...] = ()

    @property
    def eta_count(self) -> int:
        return sum(block.size for block in self.omegas)

    @property
    def eps_count(self) -> int:
        return sum(block.size for block in self.sigmas)

    @property
    def has_unconstrained_etas(self) -> bool:
        """Every OMEGA at 1E6 FIX is NONMEM's signal for ETAs that have no distribution."""
        return bool(self.omegas) and all(block.fixed and block.initial == ((1e6,),) for block in self.omegas)

    def add_implied_evaluation(self) -> "Problem":
        """Return the problem with the FO evaluation that NONMEM performs if there is no $ESTIMATION."""
        if self.estimations or self.data.checkout or (self.simulation and self.simulation.only):
            return self
        return replace(self, estimations=(Estimation(max_evaluations=0, implied=True),))

    @property
    def reported_items(self) -> tuple[OutputItem, ...]:
        """The distinct items that the tables and plots require."""
        tabled = [item for table in self.tables for item in (*table.items, *table.exclude_by)]
        plotted = [item for plot in self.scatters for item in (plot.ordinate, plot.abscissa, *plot.by)]
        return tuple(dict.fromkeys(tabled + plotted))


@dataclass(frozen=True)
class ControlStream:
    """A control stream's path, text and problems."""

    path: Path
    text: str  # verbatim, for the listing
    problems: tuple[Problem, ...]
