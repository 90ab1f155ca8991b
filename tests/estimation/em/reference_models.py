"""Small simulated data sets for the EM methods, with likelihoods computed independently of nmpy."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

import nmpy

SUBJECT_COUNT = 60
TIMES = np.array([0.0, 1, 2, 3, 5])


@dataclass(frozen=True)
class ReferenceModel:
    """`compute_deviances` maps the free parameters to each subject's -2 log likelihood, without log(2π)."""

    code: str
    columns: dict
    true_values: tuple
    compute_deviances: object

    def write_files(self, directory, steps):
        table = np.column_stack(
            [np.broadcast_to(column, self.columns["DV"].shape).ravel() for column in self.columns.values()]
        )
        np.savetxt(directory / "data.csv", table, delimiter=",", fmt="%.10g")
        header = f"$PROBLEM EM\n$INPUT {' '.join(self.columns)}\n$DATA data.csv\n"
        (directory / "run.ctl").write_text(f"{header}{self.code}\n{steps}\n")
        return directory / "run.ctl"

    def fit_model(self, directory, steps, **options):
        """Run `steps` in `directory` and return the last estimation's result."""
        return (
            nmpy.run(self.write_files(directory, steps), **{"threads": 1, **options})
            .problems[0]
            .subproblems[0]
            .estimations[-1]
        )

    def compute_objective(self, values):
        return self.compute_deviances(values).sum()

    def find_optimum(self, penalty=lambda values: 0):
        scale = np.abs(self.true_values)
        solution = minimize(
            lambda x: self.compute_objective(x * scale) + penalty(x * scale),
            np.sign(self.true_values),
            method="Nelder-Mead",
            options={"maxfev": 4000, "adaptive": True, "fatol": 1e-4, "xatol": 1e-3},
        )
        return solution.x * scale, solution.fun

    def compute_r_and_s(self, values):
        """Return the R and S matrices at `values`, by central differences."""
        perturbations = np.diag(1e-3 * np.abs(self.true_values))
        step_sizes = perturbations.diagonal()

        def compute_scores(point):
            return np.transpose(
                [
                    self.compute_deviances(point + delta) - self.compute_deviances(point - delta)
                    for delta in perturbations
                ]
            ) / (2 * step_sizes)

        hessian = [
            (compute_scores(values + delta) - compute_scores(values - delta)).sum(axis=0)
            for delta in perturbations
        ] / (2 * step_sizes[:, None])
        return hessian / 2, compute_scores(values).T @ compute_scores(values) / 4


def get_free_values(result):
    return result.estimates.flatten_values()[~result.fixed]


def _make_subject_ids():
    return np.arange(1, SUBJECT_COUNT + 1)[:, None]


def _compute_normal_deviances(residuals, covariance):
    weighted = np.linalg.solve(covariance, residuals.T).T
    return (weighted * residuals).sum(axis=1) + np.linalg.slogdet(covariance)[1]


@cache
def build_linear_model():
    """THETA(1) has a MU, THETA(2) a typical value that is not written as one, and THETA(3) has no ETA."""
    generator = np.random.default_rng(1)
    design = np.column_stack([np.ones_like(TIMES), TIMES])
    x = generator.normal(size=(SUBJECT_COUNT, 1)) + 0.2 * generator.normal(size=(SUBJECT_COUNT, len(TIMES)))
    coefficients = generator.multivariate_normal([10, 2], [[1, 0.2], [0.2, 0.25]], SUBJECT_COUNT)
    dv = coefficients @ design.T + 1.5 * x + 0.5 * generator.normal(size=x.shape)

    def compute_deviances(values):
        intercept, slope, effect, sigma, first, covariance_21, second = values
        covariance = design @ [[first, covariance_21], [covariance_21, second]] @ design.T + sigma * np.eye(
            len(TIMES)
        )
        return _compute_normal_deviances(dv - intercept - slope * TIMES - effect * x, covariance)

    code = """$PRED
MU_1 = THETA(1)
Y = MU_1 + ETA(1) + (THETA(2) + ETA(2))*TIME + THETA(3)*X + EPS(1)
$THETA 9 1.5 0.5
$OMEGA BLOCK(2) 2 0.1 0.5
$SIGMA 0.5"""
    return ReferenceModel(
        code,
        {"ID": _make_subject_ids(), "TIME": TIMES, "X": x, "DV": dv},
        (10, 2, 1.5, 0.25, 1, 0.2, 0.25),
        compute_deviances,
    )


@cache
def build_mixture_model():
    """Two overlapping subpopulations, which share their OMEGA."""
    generator = np.random.default_rng(2)
    levels = np.where(generator.random(SUBJECT_COUNT) < 0.35, 5.0, 8.0) + 0.7 * generator.normal(
        size=SUBJECT_COUNT
    )
    dv = levels[:, None] + generator.normal(size=(SUBJECT_COUNT, len(TIMES)))

    def compute_deviances(values):
        low, high, fraction, sigma, omega = values
        component_deviances = [
            _compute_normal_deviances(dv - level, omega + sigma * np.eye(len(TIMES))) for level in (low, high)
        ]
        return -2 * logsumexp(
            -0.5 * np.array(component_deviances), b=np.array([[fraction], [1 - fraction]]), axis=0
        )

    code = """$MIX
NSPOP = 2
P(1) = THETA(3)
P(2) = 1 - THETA(3)
$PRED
LEVEL = THETA(1)
IF (MIXNUM.EQ.2) LEVEL = THETA(2)
Y = LEVEL + ETA(1) + EPS(1)
$THETA 4 9 (0, 0.5, 1)
$OMEGA 1
$SIGMA 2"""
    return ReferenceModel(
        code, {"ID": _make_subject_ids(), "TIME": TIMES, "DV": dv}, (5, 8, 0.35, 1, 0.49), compute_deviances
    )


@cache
def build_paired_assay_model():
    """Two assays of each sample, whose errors are strongly correlated."""
    generator = np.random.default_rng(5)
    errors = generator.multivariate_normal([0, 0], [[1, 1.2], [1.2, 2]], (SUBJECT_COUNT, 3)).reshape(
        SUBJECT_COUNT, 6
    )
    dv = 5 + generator.normal(size=(SUBJECT_COUNT, 1)) + errors

    def compute_deviances(values):
        level, first, covariance_21, second, omega = values
        return _compute_normal_deviances(
            dv - level, omega + np.kron(np.eye(3), [[first, covariance_21], [covariance_21, second]])
        )

    code = """$PRED
Y = THETA(1) + ETA(1) + (1 - X)*EPS(1) + X*EPS(2)
$THETA 4
$OMEGA 2
$SIGMA BLOCK(2) 2 0.1 1"""
    columns = {"ID": _make_subject_ids(), "L2": np.arange(6) // 2, "X": np.arange(6) % 2, "DV": dv}
    return ReferenceModel(code, columns, (5, 1, 1.2, 2, 1), compute_deviances)


def _integrate_by_quadrature(compute_log_likelihoods, omega):
    """Integrate over one ETA by the trapezoid rule. `compute_log_likelihoods` returns (points, subjects)."""
    z = np.linspace(-7, 7, 141)
    weights = np.exp(-0.5 * z * z)
    etas = np.sqrt(abs(omega)) * z[:, None, None]
    return -2 * logsumexp(compute_log_likelihoods(etas), b=weights[:, None] / weights.sum(), axis=0)


@cache
def build_logistic_model():
    """Few binary observations per subject, so that the posteriors are skewed. Requires LIKELIHOOD."""
    generator = np.random.default_rng(3)
    logits = -1.5 + 0.8 * TIMES + 1.5 * generator.normal(size=(SUBJECT_COUNT, 1))
    dv = (generator.random(logits.shape) < expit(logits)).astype(float)

    def compute_deviances(values):
        base, slope, omega = values
        return _integrate_by_quadrature(
            lambda eta: np.log(expit((2 * dv - 1) * (base + slope * TIMES + eta))).sum(axis=2), omega
        )

    code = """$PRED
ODDS = EXP(THETA(1) + ETA(1) + THETA(2)*TIME)
Y = (DV*ODDS + 1 - DV)/(1 + ODDS)
$THETA -0.5 0.3
$OMEGA 1"""
    return ReferenceModel(
        code, {"ID": _make_subject_ids(), "TIME": TIMES, "DV": dv}, (-1.5, 0.8, 2.25), compute_deviances
    )


@cache
def build_bolus_model():
    """One compartment with a proportional error, whose SD is a THETA. The volume has no ETA."""
    generator = np.random.default_rng(4)
    times = np.array([0, 0.5, 2, 4, 8])

    def compute_concentrations(clearance, volume):
        return 100 / volume * np.exp(-clearance / volume * times)

    dv = compute_concentrations(2 * np.exp(0.3 * generator.normal(size=(SUBJECT_COUNT, 1))), 10)
    dv *= 1 + 0.25 * generator.normal(size=dv.shape)

    def compute_deviances(values):
        clearance, volume, deviation, omega = values

        def compute_log_likelihoods(eta):
            mean = compute_concentrations(clearance * np.exp(eta), volume)
            residual_sd = np.abs(deviation) * mean
            return -(np.log(residual_sd) + 0.5 * ((dv - mean) / residual_sd) ** 2)[..., 1:].sum(axis=2)

        return _integrate_by_quadrature(compute_log_likelihoods, omega)

    code = """$SUBROUTINES ADVAN1 TRANS2
$PK
CL = THETA(1)*EXP(ETA(1))
V = THETA(2)
S1 = V
$ERROR
Y = F*(1 + THETA(3)*EPS(1))
$THETA (0, 3) (0, 20) (0, 0.5)
$OMEGA 0.2
$SIGMA 1 FIX"""
    columns = {"ID": _make_subject_ids(), "TIME": times, "AMT": 100.0 * (times == 0), "DV": dv}
    return ReferenceModel(code, columns, (2, 10, 0.25, 0.09), compute_deviances)


@cache
def build_ode_bolus_model():
    """The bolus model in a form that requires the ODE solver."""
    model = build_bolus_model()
    code = model.code.replace("ADVAN1 TRANS2", "ADVAN13 TOL=9\n$MODEL COMP=(CENTRAL)")
    return replace(model, code=code.replace("$ERROR", "$DES\nDADT(1) = -CL/V*A(1)/(1 + 1E-12*A(1))\n$ERROR"))
