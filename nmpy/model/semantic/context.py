"""The inputs and the result of the semantic analysis of a problem's code records."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nmpy.common.errors import Diagnostic, Position
from nmpy.control.data_spec import InputSpec
from nmpy.data.dataset import CompartmentRules, RecordUsage
from nmpy.model.ir.nodes import Code
from nmpy.model.kinetics.compartments import Kinetics

CODE_RECORDS = frozenset(
    {"SUBROUTINES", "MODEL", "TOL", "ABBREVIATED", "PK", "DES", "ERROR", "PRED", "MIX", "INFN"}
)


@dataclass(frozen=True)
class CodeContext:
    """A count is None where it is unknown, as with $MSFI. Names are those of `$THETA CL=(0,1)` and NAMES."""

    input: InputSpec
    theta_count: int | None = None
    eta_count: int | None = None
    eps_count: int | None = None
    theta_names: Mapping[str, int] = field(default_factory=dict)  # upper case, to the number from 1
    eta_names: Mapping[str, int] = field(default_factory=dict)
    eps_names: Mapping[str, int] = field(default_factory=dict)
    position: Position | None = None  # of $PROBLEM, for a record that is missing
    population: bool = False  # implied by $MSFI NPOPETAS, or $OMEGA with LIKELIHOOD, -2LL or NOPREDICTION
    needs_prediction: bool = True  # False with $SIMULATION NOPREDICTION ONLYSIMULATION, which needs no Y
    sizes: Mapping[str, int] = field(default_factory=dict)  # from $SIZES, such as NO


@dataclass(frozen=True)
class CheckedModel:
    """The IR and kinetics of a problem, with a summary of the names that its code uses."""

    code: Code
    kinetics: Kinetics | None  # None for $PRED, like `compartments`
    compartments: CompartmentRules | None
    data_labels: frozenset[str]  # the items that the code reads
    assigned_labels: frozenset[str]  # the items that simulation code assigns to
    variables: frozenset[str]  # all that the code assigns or declares; `code.arrays` says which take indices
    replacements: Mapping[str, str]  # for table items, such as ETA(CL) to ETA(3): upper case, no spaces
    single_subject: bool  # ERR meant ETA, or nothing but the residual error is random
    subpopulation_count: int  # the largest NSPOP; 0 without $MIX
    thetas: frozenset[int]  # the numbers that the code uses; all of them if it computes an index
    etas: frozenset[int]
    epsilons: frozenset[int]
    # For each of `data_labels` that the code reads directly.
    record_usage: Mapping[str, RecordUsage] = field(default_factory=dict)
    notices: tuple[Diagnostic, ...] = ()
