from dataclasses import replace

import numpy as np
import pytest
from support.bound_models import compute_central_differences
from support.population_models import (
    FunctionObjective,
    compute_normal_deviances,
    compute_one_way_estimates,
    make_block,
    make_diagonal_blocks,
    make_one_way_objective,
    make_parameter_space,
    simulate_one_way_data,
)

from nmpy.model.parameters import Prior, Theta
from nmpy.model.steps import CovarianceStep
from nmpy.results.parameters import Estimates
from nmpy.uncertainty.covariance import run_covariance_step

DATA = simulate_one_way_data(40, between=1)
MEAN, WITHIN, BETWEEN = compute_one_way_estimates(DATA)


def run_covariance(compute_terms, space, matrix=None, prior=None):
    objective = FunctionObjective(compute_terms)
    evaluation = objective.evaluate_objective(space.initial)
    result = run_covariance_step(objective, space, evaluation, CovarianceStep(matrix), prior)
    assert objective.accepted is None
    assert all(space.is_feasible(estimates) for estimates in objective.evaluated)
    return result, len(objective.evaluated) - 1


def make_one_way_space(*thetas):
    return make_parameter_space(
        thetas or [Theta(MEAN)], make_diagonal_blocks(BETWEEN), make_diagonal_blocks(WITHIN)
    )


def test_matrix_r_gives_the_analysis_of_variance_errors():
    result, evaluation_count = run_covariance(make_one_way_objective(DATA), make_one_way_space(), "R")
    variance_of_means, variance_of_within = BETWEEN + WITHIN / 4, 2 * WITHIN**2 / (40 * 3)
    expected = [
        variance_of_means / 40,
        variance_of_within,
        2 * variance_of_means**2 / 40 + variance_of_within / 16,
    ]
    assert result.standard_errors == pytest.approx(np.sqrt(expected), rel=5e-3)
    assert result.r_matrix @ result.matrix == pytest.approx(np.eye(3), abs=1e-9)
    assert evaluation_count == 3


def test_sandwich_gives_the_empirical_errors():
    result, _ = run_covariance(make_one_way_objective(DATA), make_one_way_space())
    means, withins = DATA.mean(axis=1), DATA.var(axis=1, ddof=1)
    influences = [means, withins, (means - MEAN) ** 2 - withins / 4]
    assert result.standard_errors == pytest.approx(np.std(influences, axis=1) / np.sqrt(40), rel=0.01)
    assert result.inverse @ result.matrix == pytest.approx(np.eye(3), abs=1e-9)


def test_matrix_s_needs_no_evaluation():
    values = DATA[:, 0]
    space = make_parameter_space([Theta(values.mean()), Theta(1, fixed=True)])
    result, evaluation_count = run_covariance(
        lambda estimates: (values - estimates.theta[0]) ** 2, space, "S"
    )
    assert result.matrix == pytest.approx(np.diag([1 / (40 * values.var()), 0]))
    assert evaluation_count == 0


def test_a_prior_adds_its_information_to_s():
    values, prior = DATA[:, 0], Prior((10.0,), ((0.1,),))
    result, _ = run_covariance(
        lambda estimates: (values - estimates.theta[0]) ** 2, make_parameter_space([Theta(10)]), "S", prior
    )
    assert result.s_matrix[0, 0] == pytest.approx(((values - 10) ** 2).sum() + 10)


def test_same_blocks_share_one_error():
    values = DATA[:, :2] - 10
    variance = (values**2).mean()
    space = make_parameter_space(omegas=[make_block(0, variance), make_block(1, variance, same=True)])
    result, _ = run_covariance(
        lambda estimates: compute_normal_deviances(values, estimates.omega), space, "R"
    )
    error = variance * np.sqrt(2 / 80)
    assert result.standard_errors == pytest.approx([error, 0, error], rel=5e-3)


def test_steps_stay_inside_a_close_bound():
    result, _ = run_covariance(
        make_one_way_objective(DATA), make_one_way_space(Theta(MEAN, 0, MEAN + 1e-9)), "R"
    )
    assert result.standard_errors[0] == pytest.approx(DATA.mean(axis=1).std() / np.sqrt(40), rel=5e-3)


@pytest.mark.parametrize(("matrix", "failed"), [(None, "R"), ("R", "R"), ("S", "S")])
@pytest.mark.parametrize("offset", [-1e-3, 0, 1e-3])
def test_redundant_parameters_are_named(matrix, failed, offset):
    def compute_terms(estimates):
        return make_one_way_objective(DATA)(
            replace(estimates, theta=estimates.theta[:1] * estimates.theta[1])
        )

    result, _ = run_covariance(
        compute_terms, make_one_way_space(Theta(2), Theta((MEAN + offset) / 2)), matrix
    )
    assert (result.matrix, result.failed_matrix, result.indefinite) == (None, failed, False)
    assert result.unidentifiable_parameters == ("THETA1", "THETA2")


def test_a_parameter_without_effect_is_named():
    result, _ = run_covariance(make_one_way_objective(DATA), make_one_way_space(Theta(MEAN), Theta(3)))
    assert (result.matrix, result.failed_matrix, result.unidentifiable_parameters) == (None, "R", ("THETA2",))


def test_a_saddle_is_indefinite():
    def compute_terms(estimates):
        return make_one_way_objective(DATA)(estimates) - estimates.theta[1] ** 2

    result, _ = run_covariance(compute_terms, make_one_way_space(Theta(MEAN), Theta(0)))
    assert (result.matrix, result.indefinite, result.unidentifiable_parameters) == (None, True, ("THETA2",))


def test_a_singular_s_still_gives_the_sandwich():
    values = DATA[:2]
    space = make_parameter_space([Theta(mean) for mean in values.mean(axis=0)])
    result, _ = run_covariance(lambda estimates: ((values - estimates.theta) ** 2).sum(axis=1), space)
    assert result.failed_matrix == "S"
    assert result.standard_errors == pytest.approx(values.std(axis=0) / np.sqrt(2))


def test_a_model_that_fails_on_both_sides_is_reported():
    def compute_terms(estimates):
        return make_one_way_objective(DATA)(estimates) if estimates.omega.real == BETWEEN else None

    result, _ = run_covariance(compute_terms, make_one_way_space())
    assert (result.matrix, result.failed_matrix) == (None, "R")
    assert "OMEGA(1,1)" in result.unidentifiable_parameters


def test_a_variance_at_zero_leaves_the_other_errors_as_if_it_were_fixed():
    values = DATA - DATA.mean(axis=1, keepdims=True) * 0.9
    space = make_parameter_space(
        [Theta(values.mean())], make_diagonal_blocks(1e-9), make_diagonal_blocks(values.var())
    )
    result, _ = run_covariance(make_one_way_objective(values), space, "R")
    expected = np.sqrt([values.var() / values.size, 2 * values.var() ** 2 / values.size])
    assert result.standard_errors[:2] == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("transforms_thetas", [True, False])
def test_away_from_the_minimum_r_is_that_of_the_unconstrained_parameters(transforms_thetas):
    values = DATA[:, :2]

    def compute_terms(estimates):
        return compute_normal_deviances(values - estimates.theta, estimates.omega)

    def transform_parameters(u):
        theta = [8 + np.exp(u[0]), 9 + 3 / (1 + np.exp(-u[1]))] if transforms_thetas else 9.7 + u[:2]
        root = np.array([[np.exp(u[2]), 0], [u[3], np.exp(u[4])]])
        return Estimates(np.array(theta), root @ root.T, np.zeros((0, 0)))

    point = np.array([0.5, -0.3, 0.1, 0.6, -0.4])
    start = transform_parameters(point)
    space = make_parameter_space(
        [Theta(start.theta[0], 8), Theta(start.theta[1], 9, 12)], [make_block(0, start.omega)]
    )
    objective = FunctionObjective(compute_terms)
    step = CovarianceStep("R", transforms_thetas=transforms_thetas)
    result = run_covariance_step(objective, space, objective.evaluate_objective(start), step)

    hessian = compute_central_differences(
        lambda u: compute_central_differences(
            lambda v: compute_terms(transform_parameters(v)).sum(), u, 1e-4
        ),
        point,
        1e-4,
    )
    inverse = np.linalg.inv(
        compute_central_differences(lambda u: transform_parameters(u).flatten_values(), point)
    )
    assert result.r_matrix == pytest.approx(0.5 * inverse.T @ hessian @ inverse, rel=0.01, abs=0.1)
