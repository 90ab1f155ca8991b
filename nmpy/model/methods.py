"""The registry of estimation methods: each one's options, implementing package and output description.

To add a method, add a member to `Method` and a package to `nmpy.estimation` (see its `interface` module), and
mark its keyword as supported in `control.option_tables`. Other layers read the fields of `Method.spec`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple


@dataclass(frozen=True)
class MethodOptions:
    """How a method interprets the options of $ESTIMATION. Mapping keys are fields of `EmOptions`."""

    evaluation_option: str  # the option that disables the search: "MAXEVALS" (0) or "EONLY" (1)
    implies_interaction: bool = False  # unless Y is a likelihood
    defaults: Mapping[str, float] = field(default_factory=dict)  # where they differ from the package's
    auto_values: Mapping[str, float] = field(default_factory=dict)  # of AUTO=1; empty if AUTO has no effect


class ProgressFormat(Enum):
    """The format of the iterations, the termination message and the termination codes."""

    MINIMIZATION = auto()  # parameters and gradients per iteration; omitted for an evaluation
    ITERATION_LOG = auto()  # one line per iteration


class PhaseLabels(NamedTuple):
    """The labels of the burn-in or the accumulation phase in the listing."""

    heading: str  # above its iterations
    name: str  # in the termination message


@dataclass(frozen=True)
class MethodOutput:
    """How the listing and the side files report a method."""

    title: str  # after #METH
    progress_format: ProgressFormat
    objective_title: str
    objective_label: str = "OBJ"
    expectation_only_title: str | None = None  # replaces `title` under EONLY=1
    names_approximation: bool = False  # the title and the XML name state LAPLACIAN and INTERACTION
    phases: tuple[PhaseLabels, PhaseLabels] | None = None  # of the negative, then the other iteration numbers
    reports_phi: bool = False  # the .phi file has MU + ETA, unless PHITYPE=1
    reports_same_as_fixed: bool = False  # the .ext file flags SAME blocks as fixed


@dataclass(frozen=True)
class MethodSpec:
    """One entry of the registry."""

    package: str  # the subpackage of `nmpy.estimation` whose module `fitting` defines `fit_model`
    options: MethodOptions
    output: MethodOutput
    requires_population: bool = False  # the data are never analysed as single-subject data
    has_intermediate_covariance: bool = False  # $COVARIANCE also runs if another $ESTIMATION follows
    has_reproducible_objective: bool = False  # an evaluation at the final estimates gives the same value
    has_likelihood_objective: bool = True  # False if the objective only monitors convergence
    is_monte_carlo: bool = False


def _describe_classical_method(title: str) -> MethodSpec:
    output = MethodOutput(
        title,
        ProgressFormat.MINIMIZATION,
        "MINIMUM VALUE OF OBJECTIVE FUNCTION",
        names_approximation=True,
        reports_same_as_fixed=True,
    )
    return MethodSpec("classical", MethodOptions("MAXEVALS"), output, has_reproducible_objective=True)


def _describe_em_method(
    output: MethodOutput,
    auto_values: Mapping[str, float],
    *,
    defaults: Mapping[str, float] | None = None,
    is_monte_carlo: bool = True,
    has_likelihood_objective: bool = True,
) -> MethodSpec:
    return MethodSpec(
        "em",
        MethodOptions("EONLY", implies_interaction=True, defaults=defaults or {}, auto_values=auto_values),
        output,
        requires_population=True,
        has_intermediate_covariance=True,
        has_likelihood_objective=has_likelihood_objective,
        is_monte_carlo=is_monte_carlo,
    )


def _describe_em_output(title: str, expectation_only_title: str | None = None) -> MethodOutput:
    return MethodOutput(
        title,
        ProgressFormat.ITERATION_LOG,
        "FINAL VALUE OF OBJECTIVE FUNCTION",
        expectation_only_title=expectation_only_title,
        reports_phi=True,
    )


_AUTO_ITERATION = {"ctype": 3, "cinterval": 1, "niter": 500}
_AUTO_SAMPLING = {**_AUTO_ITERATION, "isampend": 10_000, "stdobj": 1.0, "iaccept": 0.0}


class Method(Enum):
    """The value of $ESTIMATION METHOD. The numbers are part of the resume keys and must not change."""

    spec: MethodSpec

    def __new__(cls, number: int, spec: MethodSpec) -> "Method":
        member = object.__new__(cls)
        member._value_, member.spec = number, spec
        return member

    FO = 1, _describe_classical_method("First Order")
    CONDITIONAL = 2, _describe_classical_method("First Order Conditional Estimation")
    ITS = (
        3,
        _describe_em_method(
            _describe_em_output("Iterative Two Stage"), _AUTO_ITERATION, is_monte_carlo=False
        ),
    )
    IMP = (
        4,
        _describe_em_method(
            _describe_em_output(
                "Importance Sampling", "Objective Function Evaluation by Importance Sampling"
            ),
            _AUTO_SAMPLING,
        ),
    )
    IMPMAP = (
        5,
        _describe_em_method(
            _describe_em_output(
                "Importance Sampling assisted by MAP Estimation",
                "Objective Function Evaluation by Importance/MAP Sampling",
            ),
            _AUTO_SAMPLING,
        ),
    )
    DIRECT = (
        6,
        _describe_em_method(
            _describe_em_output("Direct Sampling", "Objective Function Evaluation by Direct Sampling"),
            _AUTO_SAMPLING | {"isample": 1000},
        ),
    )
    SAEM = (
        7,
        _describe_em_method(
            replace(
                _describe_em_output("Stochastic Approximation Expectation-Maximization"),
                objective_title="FINAL VALUE OF LIKELIHOOD FUNCTION",
                objective_label="SAEMOBJ",
                phases=(
                    PhaseLabels("Stochastic/Burn-in Mode", "STOCHASTIC PORTION"),
                    PhaseLabels("Reduced Stochastic/Accumulation Mode", "REDUCED STOCHASTIC PORTION"),
                ),
            ),
            {"ctype": 3, "cinterval": 0, "nburn": 4000, "isampend": 10},
            defaults={"niter": 1000, "isample": 2},
            has_likelihood_objective=False,
        ),
    )
