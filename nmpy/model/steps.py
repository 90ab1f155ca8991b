"""The steps of a problem: simulation, estimation, covariance, tables and plots."""

from dataclasses import dataclass, field
from enum import Enum, auto

from nmpy.common.errors import Position
from nmpy.model.methods import Method


class Likelihood(Enum):
    """The quantity that Y represents."""

    PREDICTION = auto()
    LIKELIHOOD = auto()
    MINUS_2LL = auto()


@dataclass(frozen=True)
class EmOptions:
    """The options of the EM methods, under their NONMEM names. None means unspecified."""

    niter: int | None = None
    nburn: int | None = None
    isample: int | None = None
    isampend: int | None = None
    stdobj: float | None = None
    eonly: int | None = None
    ctype: int | None = None
    citer: int | None = None
    cinterval: int | None = None
    calpha: float | None = None
    auto: int | None = None
    seed: int | None = None
    ranmethod: str | None = None  # upper case, such as 3S2P; an S asks for Sobol points
    df: int | None = None
    iaccept: float | None = None
    mapiter: int | None = None
    mapinter: int | None = None
    isample_m1: int | None = None
    isample_m1a: int | None = None
    isample_m1b: int | None = None
    isample_m2: int | None = None
    isample_m3: int | None = None
    grdq: float | None = None
    constrain: int | None = None
    phitype: int | None = None


@dataclass(frozen=True)
class Estimation:
    """One $ESTIMATION record, including the options inherited from previous records."""

    method: Method = Method.FO
    laplace: bool = False
    interaction: bool = False
    posthoc: bool = False
    likelihood: Likelihood = Likelihood.PREDICTION
    max_evaluations: int | None = None  # None when not given; 0 evaluates only, but not for an EM method
    significant_digits: int = 3
    print_interval: int = 9999  # 0 prints no iteration
    absolute_digits: int = 0  # ATOL, which `Kinetics.absolute_tolerance` already meets
    mceta: int = 0
    saddle_reset_count: int = 0
    fnleta: int = 1
    etastype: int = 0
    evaluation_shrinkage: bool = False  # EVALSHRINK=1: the listing has shrinkage with MAXEVALS=0 too
    no_prior: bool = False  # NOPRIOR=1, which AUTO=1 implies for an EM method
    no_covariance: bool = False  # NOCOV=1
    numerical: bool = False  # this and `abort` affect only the names of resume files
    abort: bool = True  # False with NOABORT or NOHABORT
    log_two_pi: bool = False  # LNTWOPI: report the objective with its constant
    theta_bound_test: bool = True
    omega_bound_test: bool = True
    sigma_bound_test: bool = True
    msfo: str | None = None
    file: str | None = None  # in place of the .ext file
    format: str = "s1PE12.5"  # the delimiter (s , t q c), then a Fortran edit descriptor
    no_title: bool = False
    no_label: bool = False
    order: str = "TSOL"
    no_sub: int | None = None  # NOSUB; None follows `Problem.no_sub`
    em: EmOptions = EmOptions()
    implied: bool = False  # by a problem without $ESTIMATION; dropped if the data allow no objective
    position: Position | None = field(default=None, compare=False, repr=False)

    @property
    def keeps_etas(self) -> bool:
        """FNLETA=2: nothing is estimated, and tables use the ETAs that the step was given."""
        return self.fnleta == 2

    @property
    def is_search(self) -> bool:
        """Whether the step estimates the population parameters, instead of only evaluating them."""
        if self.keeps_etas:
            return False
        return (
            not self.em.eonly
            if self.method.spec.options.evaluation_option == "EONLY"
            else self.max_evaluations != 0
        )

    @property
    def has_individual_etas(self) -> bool:
        """Under FO, the POSTHOC estimates come from the final pass that FNLETA=0 omits."""
        return self.method is not Method.FO or (self.posthoc and self.fnleta != 0)

    @property
    def title(self) -> str:
        """The name after #METH, without "(Evaluation)"."""
        output = self.method.spec.output
        name = (self.em.eonly and output.expectation_only_title) or output.title
        if output.names_approximation:
            if self.laplace and self.method is Method.CONDITIONAL:
                name = "Laplacian Conditional Estimation"
            name += " with Interaction" if self.interaction else ""
        return name + (" (No Prior)" if self.no_prior else "")


@dataclass(frozen=True)
class CovarianceStep:
    """The options of $COVARIANCE."""

    matrix: str | None = None  # "R" or "S"; None for the sandwich
    print_eigenvalues: bool = False
    print_r: bool = False
    print_s: bool = False
    unconditional: bool = False
    compress: bool = False
    transforms_thetas: bool = True  # THBND
    relative_digits: int = 0  # TOL
    absolute_digits: int = 0  # ATOL
    skip_classical: bool = False  # NOFCOV
    forces_definite: bool | None = None  # POSDEF=3 or 0; None forces only the R of an EM method
    format: str | None = None  # overrides `Estimation.format`
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class RandomSourceSpec:
    """One parenthesised random source of $SIMULATION."""

    seed: int  # -1 continues the source from the previous problem
    second_seed: int = 0
    uniform: bool = False  # else normal
    new: bool = False  # SIMETA and SIMEPS draw new values on every call


@dataclass(frozen=True)
class Simulation:
    """The options of $SIMULATION."""

    sources: tuple[RandomSourceSpec, ...]
    subproblems: int = 0  # 0 when the option is absent
    only: bool = False
    prediction: bool = True  # False with NOPREDICTION: the code sets DV itself
    true_values: str = "INITIAL"  # or FINAL or PRIOR
    eps_source: int = 1
    rewind: bool = False  # each subproblem starts from the data as read
    position: Position | None = field(default=None, compare=False, repr=False)


class OutputItemKind(Enum):
    """The origin of an output item's values."""

    DATA = auto()  # named by its label in the data set
    VARIABLE = auto()  # of the code, COM(n) and other elements of arrays included
    ETA = auto()
    RESIDUAL = auto()  # one of RESIDUAL_ITEMS
    DERIVATIVE = auto()  # of Y: G with respect to an ETA, H to an EPS


RESIDUAL_ITEMS = frozenset(
    {"PRED", "RES", "WRES", "NPRED", "NRES", "NWRES", "PREDI", "RESI", "WRESI", "CPRED", "CRES", "CWRES"}
    | {"CPREDI", "CRESI", "CWRESI", "CIPRED", "CIRES", "CIWRES", "CIPREDI", "CIRESI", "CIWRESI"}
    | {"NIPRED", "NIRES", "NIWRES", "IPREDI", "IRESI", "IWRESI", "IPRD", "IRS", "IWRS"}
    | {"EPRED", "ERES", "EWRES", "ECWRES", "EIPRED", "EIRES", "EIWRES", "NPDE", "NPD", "OBJI"}
)


@dataclass(frozen=True)
class OutputItem:
    """A table column or plot variable. Equality ignores `label`."""

    kind: OutputItemKind
    name: str  # ETA for an ETA; G or H for a derivative
    indices: tuple[int, ...] = ()  # from 1
    label: str = field(default="", compare=False)  # as printed

    @property
    def key(self) -> str:
        """The name of its column in `Subproblem.columns`, such as DV, CWRES, ETA(2), COM(1) or dG(1)."""
        if not self.indices:
            return self.name
        # The code may have an array of its own called G or H.
        prefix = "d" if self.kind is OutputItemKind.DERIVATIVE else ""
        return f"{prefix}{self.name}({','.join(map(str, self.indices))})"


class TableRowSelection(Enum):
    """Which of a subject's records a table includes."""

    ALL = auto()
    FIRST = auto()
    LAST = auto()
    FIRST_AND_LAST = auto()


@dataclass(frozen=True)
class TableSpec:
    """One $TABLE record, including the formats inherited from previous records."""

    items: tuple[OutputItem, ...]  # the columns in their final order, with the appended DV PRED RES WRES
    appended: bool = True
    sort_by: tuple[OutputItem, ...] = ()
    exclude_by: tuple[OutputItem, ...] = ()  # a row where one is not zero stays out of the file
    printed: bool = True
    file: str | None = None
    rows: TableRowSelection = TableRowSelection.ALL
    title: bool = True  # False with NOTITLE or NOHEADER
    labels: bool = True  # False with NOLABEL or NOHEADER
    one_header: bool = False  # else the header recurs every 900 rows
    one_header_per_file: bool = False  # ONEHEADERALL
    forward: bool = False  # append to the file; also set when the table before has the same file
    format: str = "s1PE11.4"  # the delimiter, then an edit descriptor; inherited from earlier tables
    label_format: str | None = None  # LFORMAT
    row_format: str | None = None  # RFORMAT
    id_format: str | None = None
    conditional: bool = False  # only after a successful estimation
    ignored_options: tuple[str, ...] = field(
        default=(), compare=False, repr=False
    )  # valid only in the first table
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ScatterplotSpec:
    """One family of printer plots."""

    ordinate: OutputItem  # named before VS: the long axis, which runs down the page
    abscissa: OutputItem
    by: tuple[OutputItem, ...] = ()
    unit_line: bool = False
    ordinate_zero: bool | None = None  # None selects the default for the item's kind
    abscissa_zero: bool | None = None
    first_only: bool = False
    observations_only: bool = False
    first_record: int = 1
    last_record: int | None = None
    conditional: bool = True
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ResidualOptions:
    """The $TABLE options that apply to a whole problem."""

    samples: int = 300
    seed: int = 11456
    ranmethod: str | None = None
    cholesky: bool = False  # WRESCHOL
    npd_type: int = 0
