"""Small problems and objective functions in numpy, for the tests of the population-level steps."""

import numpy as np

from nmpy.control.data_spec import DataSpec, InputSpec
from nmpy.data.dataset import DataRequirements, Dataset
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.model.ir.nodes import Code
from nmpy.model.parameters import VarianceBlock
from nmpy.model.problem import Problem
from nmpy.optimization.objective import ObjectiveEvaluation
from nmpy.optimization.parameter_space import ParameterSpace


def make_block(start, rows, **options):
    return VarianceBlock(start, tuple(map(tuple, np.atleast_2d(rows).astype(float).tolist())), **options)


def make_diagonal_blocks(*variances):
    return [make_block(start, variance) for start, variance in enumerate(variances)]


def make_parameter_space(thetas=(), omegas=(), sigmas=()):
    requirements = DataRequirements(frozenset(), frozenset(), None)
    parameters = tuple(thetas), tuple(omegas), tuple(sigmas)
    return ParameterSpace(
        Problem(1, "", InputSpec(()), DataSpec("data.csv"), requirements, *parameters, Code())
    )


class FunctionObjective:
    """`terms` maps Estimates to each subject's objective, or to None. The scores are by complex steps."""

    def __init__(self, terms):
        self.terms = terms
        self.evaluated = []
        self.accepted = None

    def evaluate_objective(self, estimates):
        self.evaluated.append(estimates)
        values = self.terms(estimates)
        if values is None:
            return None
        flat = estimates.flatten_values()
        perturbed = [
            self.terms(_make_complex_estimates(estimates, flat + 1e-30j * unit)) for unit in np.eye(len(flat))
        ]
        scores = 1e30 * np.imag(perturbed).T
        return ObjectiveEvaluation(estimates, float(np.sum(values)), scores.sum(axis=0), scores)

    def accept_evaluation(self):
        self.accepted = self.evaluated[-1]

    def find_better_modes(self):
        return None


def _make_complex_estimates(template, flat):
    real, imaginary = template.unpack_values(flat.real), template.unpack_values(flat.imag)
    return type(template)(*(getattr(real, name) + 1j * getattr(imaginary, name) for name in vars(template)))


def compute_normal_deviances(residuals, covariance):
    """-2 log likelihood of each row, without its constant."""
    return np.log(np.linalg.det(covariance)) + (residuals @ np.linalg.inv(covariance) * residuals).sum(axis=1)


def make_one_way_objective(values):
    """Y = THETA(1) + ETA(1) + EPS(1), with one row of `values` per subject."""

    def compute_terms(estimates):
        covariance = estimates.omega[0, 0] + estimates.sigma[0, 0] * np.eye(values.shape[1])
        return compute_normal_deviances(values - estimates.theta[0], covariance)

    return compute_terms


def simulate_one_way_data(subjects, between, seed=1, observations=4):
    random = np.random.default_rng(seed)
    return 10 + random.normal(0, between, (subjects, 1)) + random.normal(0, 0.5, (subjects, observations))


def compute_one_way_estimates(values):
    """The analysis of variance's closed form, as flat values."""
    within = values.var(axis=1, ddof=1).mean()
    return np.array([values.mean(), within, values.mean(axis=1).var() - within / values.shape[1]])


def make_dataset(counts, values, observed=None):
    """`counts` holds each subject's number of records."""
    values = np.asarray(values, dtype=float)
    observed = np.ones(len(values), dtype=bool) if observed is None else np.asarray(observed, dtype=bool)
    starts = np.concatenate([[0], np.cumsum(counts)])
    return Dataset("data.csv", ("DV",), {}, values[:, None], np.arange(len(values)), starts, observed, None)


def make_predictions(f, g, h, d=None, observation_types=None, covariances=None, **variables):
    f, g, h = (np.asarray(values, dtype=float) for values in (f, g, h))
    d = np.zeros((len(f), h.shape[1], g.shape[1])) if d is None else d
    observation_types = (
        np.zeros(len(f), dtype=np.int32)
        if observation_types is None
        else np.asarray(observation_types, dtype=np.int32)
    )
    variables = {name: np.asarray(values, dtype=float) for name, values in variables.items()}
    return RecordPredictions(f, g, h, d, observation_types, covariances, variables)
