from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares, lsq_linear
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

from nmpy.model.parameters import Theta
from nmpy.model.steps import Estimation
from nmpy.optimization.hessian import SecantHistory
from nmpy.optimization.minimizer import minimize_objective
from nmpy.optimization.quadratic import minimize_quadratic_in_box
from nmpy.results.estimation import Status

DATA = simulate_one_way_data(40, between=1)


def make_one_way_space(theta=8.0, omega=0.3, sigma=1.0, upper=np.inf):
    return make_parameter_space(
        [Theta(theta, 0, upper)], make_diagonal_blocks(omega), make_diagonal_blocks(sigma)
    )


def run_minimizer(objective, space, start=None, on_iteration=lambda _: None, **options):
    initial = objective.evaluate_objective(start or space.initial)
    objective.accept_evaluation()
    result, termination = minimize_objective(objective, space, initial, Estimation(**options), on_iteration)
    assert result.estimates is objective.accepted
    return result, termination


@pytest.mark.parametrize("seed", range(10))
def test_reaches_the_closed_form_from_distant_starts(seed):
    start = np.array([10, 1, 0.25]) * 5 ** np.random.default_rng(seed).uniform(-1, 1, 3)
    result, termination = run_minimizer(
        FunctionObjective(make_one_way_objective(DATA)), make_one_way_space(*start)
    )
    assert termination.status is Status.CONVERGED
    assert termination.significant_digits >= 3
    assert termination.evaluation_count < 30
    assert result.estimates.flatten_values() == pytest.approx(compute_one_way_estimates(DATA), rel=2e-3)


def test_reaches_the_requested_significant_digits():
    result, _ = run_minimizer(
        FunctionObjective(make_one_way_objective(DATA)), make_one_way_space(), significant_digits=7
    )
    assert result.estimates.flatten_values() == pytest.approx(compute_one_way_estimates(DATA), rel=1e-6)


def test_reports_every_iteration_from_zero():
    iterations = []
    objective = FunctionObjective(make_one_way_objective(DATA))
    result, termination = run_minimizer(objective, make_one_way_space(), on_iteration=iterations.append)
    assert [iteration.number for iteration in iterations] == list(range(len(iterations)))
    assert iterations[-1].objective == result.value
    assert termination.evaluation_count == len(objective.evaluated)


def test_converges_on_the_bound_of_a_theta():
    result, termination = run_minimizer(
        FunctionObjective(make_one_way_objective(DATA)), make_one_way_space(upper=9)
    )
    assert (termination.status, termination.near_boundary) == (Status.CONVERGED, ("THETA1",))
    assert 9 - 1e-4 < result.estimates.theta[0] <= 9


def test_a_variance_converges_at_zero():
    values = DATA - DATA.mean(axis=1, keepdims=True) + 10
    result, termination = run_minimizer(
        FunctionObjective(make_one_way_objective(values)), make_one_way_space()
    )
    assert (termination.status, termination.near_boundary) == (Status.CONVERGED, ("OMEGA(1,1)",))
    assert result.value == pytest.approx(values.size * (np.log(values.var()) + 1), abs=1e-3)


def test_a_variance_leaves_a_start_near_zero():
    space = make_one_way_space()
    start = replace(space.initial, omega=np.array([[1e-12]]))
    result, _ = run_minimizer(FunctionObjective(make_one_way_objective(DATA)), space, start)
    assert result.estimates.flatten_values() == pytest.approx(compute_one_way_estimates(DATA), rel=2e-3)


@pytest.mark.parametrize("subjects", [4, 8, 100])
def test_a_block_reaches_the_sample_covariance(subjects):
    values = np.random.default_rng(2).normal(size=(subjects, 3)) @ [[1, -2, 0], [0, 1, 1], [0, 0, 0.5]]
    objective = FunctionObjective(lambda estimates: compute_normal_deviances(values, estimates.omega))
    result, termination = run_minimizer(
        objective, make_parameter_space(omegas=[make_block(0, 0.1 + np.eye(3))])
    )
    assert termination.status is Status.CONVERGED
    assert result.estimates.omega == pytest.approx(values.T @ values / subjects, abs=0.02)


def test_a_block_converges_where_it_is_singular():
    values = np.random.default_rng(3).normal(size=(60, 2)) @ [[2, 1], [0.3, -0.6]]
    objective = FunctionObjective(
        lambda estimates: compute_normal_deviances(values, estimates.omega + np.eye(2))
    )
    result, termination = run_minimizer(
        objective, make_parameter_space(omegas=[make_block(0, 0.1 + np.eye(2))])
    )
    variances, axes = np.linalg.eigh(values.T @ values / 60)
    assert (termination.status, termination.near_boundary) == (Status.CONVERGED, ("OMEGA(2,2)",))
    assert result.estimates.omega == pytest.approx(axes * (variances - 1).clip(0) @ axes.T, abs=0.01)


def test_one_subject_reaches_least_squares():
    times = np.array([0.5, 1, 2, 4, 6, 9, 12, 24])
    values = np.array([5.1, 7.9, 9.3, 8.2, 6.9, 5.0, 3.9, 1.1])

    def compute_residuals(theta):
        return values - theta[0] * (np.exp(-theta[1] * times) - np.exp(-theta[2] * times))

    def compute_terms(estimates):
        return compute_normal_deviances(
            compute_residuals(estimates.theta)[None], estimates.sigma[0, 0] * np.eye(8)
        )

    space = make_parameter_space([Theta(5, 0), Theta(0.3, 0), Theta(3, 0)], sigmas=make_diagonal_blocks(1))
    result, termination = run_minimizer(FunctionObjective(compute_terms), space)
    assert termination.status is Status.CONVERGED
    assert result.estimates.theta == pytest.approx(least_squares(compute_residuals, [12, 0.1, 1]).x, rel=2e-3)


def test_backtracks_from_points_where_the_model_fails():
    compute_terms, expected = make_one_way_objective(DATA), compute_one_way_estimates(DATA)
    objective = FunctionObjective(
        lambda estimates: None if estimates.sigma.real < 0.9 * expected[1] else compute_terms(estimates)
    )
    result, _ = run_minimizer(objective, make_one_way_space(sigma=5))
    assert any(objective.terms(estimates) is None for estimates in objective.evaluated)
    assert result.estimates.flatten_values() == pytest.approx(expected, rel=2e-3)


def test_a_failing_region_before_the_minimum_gives_stalled():
    compute_terms = make_one_way_objective(DATA)
    objective = FunctionObjective(
        lambda estimates: None if estimates.theta.real > 9 else compute_terms(estimates)
    )
    _, termination = run_minimizer(objective, make_one_way_space())
    assert termination.status is Status.STALLED
    assert "THETA1" in termination.unconverged_parameters


def test_converges_with_noise_in_the_objective():
    compute_terms, random = make_one_way_objective(DATA), np.random.default_rng(4)
    objective = FunctionObjective(
        lambda estimates: compute_terms(estimates) + random.uniform(-1e-4, 1e-4) / len(DATA)
    )
    result, termination = run_minimizer(objective, make_one_way_space(), significant_digits=5)
    assert termination.status is Status.CONVERGED
    assert result.estimates.flatten_values() == pytest.approx(compute_one_way_estimates(DATA), rel=1e-4)


def test_converges_at_a_nondifferentiable_minimum():
    values = DATA[:21, 0]

    def compute_terms(estimates):
        residuals, scale = values - estimates.theta[0], estimates.sigma[0, 0]
        return 2 * (np.log(scale) + np.sign(residuals.real) * residuals / scale)

    result, termination = run_minimizer(
        FunctionObjective(compute_terms), make_parameter_space([Theta(8)], sigmas=make_diagonal_blocks(1))
    )
    assert termination.status is Status.CONVERGED
    assert result.estimates.theta[0] == pytest.approx(np.median(values), abs=5e-3)


def test_redundant_parameters_converge():
    compute_terms = make_one_way_objective(DATA)
    objective = FunctionObjective(
        lambda estimates: compute_terms(replace(estimates, theta=estimates.theta[:1] * estimates.theta[1]))
    )
    space = make_parameter_space(
        [Theta(2, 0), Theta(3, 0), Theta(7)], make_diagonal_blocks(0.3), make_diagonal_blocks(1)
    )
    result, termination = run_minimizer(objective, space)
    assert termination.status is Status.CONVERGED
    assert result.estimates.theta[:2].prod() == pytest.approx(DATA.mean(), rel=1e-3)
    assert result.estimates.theta[2] == 7


def test_continues_after_better_modes():
    class TwoModes(FunctionObjective):
        def find_better_modes(self):
            if self.terms is better:
                return None
            self.terms = better
            return self.evaluate_objective(self.accepted)

    better = make_one_way_objective(DATA / 2 + 5)
    result, _ = run_minimizer(TwoModes(make_one_way_objective(DATA)), make_one_way_space())
    assert result.estimates.flatten_values() == pytest.approx(
        compute_one_way_estimates(DATA / 2 + 5), rel=2e-3
    )


def test_stops_at_the_limit_on_evaluations():
    objective = FunctionObjective(make_one_way_objective(DATA))
    _, termination = run_minimizer(objective, make_one_way_space(), max_evaluations=3)
    assert (termination.status, len(objective.evaluated)) == (Status.OUT_OF_EVALUATIONS, 3)
    assert termination.unconverged_parameters


def test_an_interrupt_returns_the_last_accepted_point():
    def raise_interrupt(iteration):
        if iteration.number == 2:
            raise KeyboardInterrupt

    _, termination = run_minimizer(
        FunctionObjective(make_one_way_objective(DATA)), make_one_way_space(), on_iteration=raise_interrupt
    )
    assert termination.status is Status.INTERRUPTED


def test_no_free_parameters_gives_converged():
    space = make_parameter_space(
        [Theta(8, fixed=True)], [make_block(0, 1, fixed=True)], [make_block(0, 1, fixed=True)]
    )
    _, termination = run_minimizer(FunctionObjective(make_one_way_objective(DATA)), space)
    assert (termination.status, termination.evaluation_count) == (Status.CONVERGED, 1)


@pytest.mark.parametrize("seed", range(5))
def test_box_minimum_matches_bounded_least_squares(seed):
    random = np.random.default_rng(seed)
    design, target, limits = random.normal(size=(9, 8)), random.normal(size=9), random.uniform(0, 0.5, 8)
    step, decrease = minimize_quadratic_in_box(design.T @ design, -design.T @ target, -limits, limits)
    expected = lsq_linear(design, target, (-limits, limits), method="bvls")
    assert step == pytest.approx(expected.x)
    assert decrease == pytest.approx(0.5 * target @ target - expected.cost)


def test_secants_give_the_bfgs_matrix():
    secants, hessian = SecantHistory(), np.eye(4)
    for step in np.random.default_rng(0).normal(size=(6, 4)):
        change, mapped = step * [1, 2, 3, 4], hessian @ step
        secants.add_pair(step, change, hessian)
        hessian = (
            hessian + np.outer(change, change) / (step @ change) - np.outer(mapped, mapped) / (step @ mapped)
        )
    assert secants.apply_bfgs_updates(np.eye(4)) == pytest.approx(hessian, abs=1e-6)
