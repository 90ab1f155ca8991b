"""The result of one problem, or of one replicate of a simulated problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic
from nmpy.data.dataset import Dataset
from nmpy.results.estimation import EstimationResult


@dataclass(frozen=True)
class SubproblemResult:
    """The estimation results, output columns and simulated data of one subproblem."""

    number: int  # from 1; 0 when the problem has no SUBPROBLEMS option
    estimations: tuple[EstimationResult, ...] = ()
    # One value per data record of every item in the problem's tables or plots, by the item's key.
    columns: Mapping[str, Array] = field(default_factory=dict)
    seeds: tuple[tuple[int, int], ...] = ()  # of each random source, after a simulation step
    simulated_data: Dataset | None = None  # the data set after a simulation step
    notices: tuple[Diagnostic, ...] = ()
    write_output: Mapping[str, str] = field(
        default_factory=dict
    )  # text from WRITE by file; "" is the console
    # By index in the kernel's carried variables: the values that ICALL=3 left for the next subproblem.
    finalized_values: Mapping[int, float] = field(default_factory=dict)
