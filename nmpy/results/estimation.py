"""The results of one $ESTIMATION record and its covariance step. Flat vectors follow `Estimates.names`."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic
from nmpy.results.parameters import Estimates


@dataclass(frozen=True)
class Iteration:
    """The objective and the estimates after one iteration."""

    number: int  # negative during burn-in
    objective: float
    estimates: Estimates
    evaluation_count: int = 0  # cumulative, of the objective
    scaled_parameters: Array | None = None  # the optimizer's coordinates, one per estimated parameter
    gradient: Array | None = None  # in those coordinates


class Status(Enum):
    """The reason why an estimation step terminated."""

    EVALUATED = auto()  # no search was requested
    CONVERGED = auto()
    STALLED = auto()  # no step lowers the objective, yet the convergence test fails
    OUT_OF_EVALUATIONS = auto()  # or of iterations, for an EM method
    NOT_TESTED = auto()  # an EM method ran its iterations with no convergence test
    INTERRUPTED = auto()

    @property
    def description(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Termination:
    """The status and the convergence diagnostics of an estimation step."""

    status: Status
    evaluation_count: int = 0
    significant_digits: float | None = None
    near_boundary: tuple[str, ...] = ()  # names of parameters
    unconverged_parameters: tuple[str, ...] = ()  # those that fail the convergence test


@dataclass(frozen=True)
class IndividualEstimates:
    """One row per subject. All values are zero for a subject without observations."""

    ids: Array
    etas: Array  # subjects by ETAs; zero under FO without POSTHOC
    eta_covariances: Array  # subjects by ETAs by ETAs: ETC
    objectives: Array
    mu_values: Array | None = None  # EM methods: each ETA's MU, so that PHI is `mu_values + etas`
    modes: Array | None = None  # for the tables, where `etas` are posterior means and FNLETA is not 0

    def select_subjects(self, indices: NDArray[np.intp]) -> "IndividualEstimates":
        """Return the rows of the subjects at `indices`."""
        arrays = {name: array[indices] for name, array in vars(self).items() if array is not None}
        return IndividualEstimates(**arrays)


@dataclass(frozen=True)
class SubpopulationResult:
    """Every subject's estimates, conditional on one subpopulation of a mixture."""

    individuals: IndividualEstimates
    probabilities: Array  # posterior: PMIX


@dataclass(frozen=True)
class ShrinkageStatistics:
    """Statistics of the ETAs over subjects. Shrinkages are in per cent, on the scale of SDs."""

    eta_mean: Array
    eta_mean_error: Array
    eta_p_value: Array
    subject_counts: Array
    eta: Array
    ebv: Array
    eps: Array
    relative_information: Array


@dataclass(frozen=True)
class CovarianceResult:
    """The matrices span all parameters, with zeros for those that are not estimated."""

    matrix: Array | None  # None when the step failed
    inverse: Array | None = None
    r_matrix: Array | None = None  # on NONMEM's scale: half the Hessian of the objective
    s_matrix: Array | None = None  # a quarter of the summed products of the subjects' gradients
    failed_matrix: str = ""  # "R" or "S"
    indefinite: bool = False  # `failed_matrix` is indefinite rather than singular
    forced_definite: bool = False  # R had negative eigenvalues, and they were negated
    unidentifiable_parameters: tuple[str, ...] = ()  # names of parameters
    seconds: float = 0.0

    @property
    def standard_errors(self) -> Array | None:
        return None if self.matrix is None else np.sqrt(np.diag(self.matrix))


@dataclass(frozen=True)
class EstimationResult:
    """The results of one estimation step. `seconds` is its elapsed time."""

    method: str  # NONMEM's title for it, such as "First Order Conditional Estimation with Interaction"
    estimates: Estimates
    fixed: NDArray[np.bool_]  # flat; elements outside every block count as fixed, those of SAME blocks do not
    objective: float
    termination: Termination
    iterations: tuple[Iteration, ...] = ()
    gradient: Array | None = None  # flat: of the objective, at the estimates
    individuals: IndividualEstimates | None = None
    subpopulations: tuple[SubpopulationResult, ...] = ()
    shrinkage: tuple[
        ShrinkageStatistics, ...
    ] = ()  # one per subpopulation; none without conditional estimates
    covariance: CovarianceResult | None = None  # None when the step was not run
    normal_observation_count: int = 0  # the objective omits log(2π) for each
    objective_error: float | None = None  # the Monte Carlo standard error of a sampled objective
    notices: tuple[Diagnostic, ...] = ()
    passes_per_subject: float = 0.0
    seconds: float = 0.0

    @property
    def conditional_individuals(self) -> tuple[IndividualEstimates, ...]:
        """The individual estimates of each subpopulation if they are known, else `individuals`, if any."""
        if self.subpopulations:
            return tuple(entry.individuals for entry in self.subpopulations)
        return (self.individuals,) if self.individuals else ()
