"""Each problem's derivatives are with respect to the logarithms of its parameters, by complex steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from nmpy.engine.core.layout import KernelLayout

COMPLEX_STEP = 1e-40
ABSOLUTE_TOLERANCE = 1e-12  # the default of SolverDriver


@dataclass(frozen=True)
class OdeProblem:
    rates: Callable  # of time, amounts and parameters
    parameters: tuple
    initial: tuple
    times: tuple

    def make_initial_state(self):
        return np.outer(self.initial, np.eye(1, len(self.parameters) + 1))

    def compute_dual_rates(self, time, duals):
        parameters = np.array(self.parameters)[:, None] * (
            1 + 1j * COMPLEX_STEP * np.eye(len(self.parameters))
        )
        with np.errstate(all="ignore"):
            rates = np.array(self.rates(time, duals[:, :1] + 1j * COMPLEX_STEP * duals[:, 1:], parameters))
            return np.hstack([rates[:, :1].real, rates.imag / COMPLEX_STEP])

    def compute_jacobian(self, time, amounts):
        perturbed = amounts[:, None] + 1j * COMPLEX_STEP * np.eye(len(amounts))
        with np.errstate(all="ignore"):
            return (
                np.array(self.rates(time, perturbed, np.outer(self.parameters, np.ones(len(amounts))))).imag
                / COMPLEX_STEP
            )

    def create_driver(self, driver_class, tolerance=1e-6):
        size, stride = self.make_initial_state().shape
        pattern = np.argwhere(self.compute_jacobian(3.0, np.linspace(0.3, 0.4, size))).tolist()
        layout = KernelLayout(is_linear=False, jacobian_pattern=tuple(map(tuple, pattern)))
        driver = driver_class(layout, size, stride, tolerance)
        driver.des, driver.jacobian = self.compute_dual_rates, self.compute_jacobian
        return driver

    def solve_intervals(self, driver):
        trajectory = [self.make_initial_state()]
        for key, (start, end) in enumerate(pairwise(self.times)):
            trajectory.append(driver.advance_interval(trajectory[-1], start, end, key=key))
        return np.array(trajectory[1:])

    def solve_with_scipy(self):
        shape = self.make_initial_state().shape
        solution = solve_ivp(
            lambda time, flat: self.compute_dual_rates(time, flat.reshape(shape)).ravel(),
            (self.times[0], self.times[-1]),
            self.make_initial_state().ravel(),
            "LSODA",
            self.times[1:],
            rtol=1e-12,
            atol=1e-15,
        )
        return solution.y.T.reshape(-1, *shape)


def compute_michaelis_menten_rates(t, a, p):
    return -p[0] * a[0], p[0] * a[0] - p[1] * a[1] / (p[2] + a[1])


def compute_turnover_rates(t, a, p):
    return -p[0] * a[0], p[0] * a[0] - p[1] * a[1], p[2] * (100 * (1 - 0.9 * a[1] / (p[3] + a[1])) - a[2])


def compute_robertson_rates(t, a, p):
    first, second, third = p[0] * a[0], p[1] * a[1] ** 2, p[2] * a[1] * a[2]
    return third - first, first - second - third, second


def compute_van_der_pol_rates(t, a, p):
    return a[1], p[0] * (1 - a[0] ** 2) * a[1] - a[0]


def compute_target_mediated_rates(t, a, p):
    binding = p[0] * a[0] * a[1] - p[1] * a[2]
    return -0.05 * a[0] - binding, p[2] * (2 - a[1]) - binding, binding - 0.1 * a[2]


def compute_circadian_rates(t, a, p):
    return (p[0] * (2 + math.sin(t)) - p[1] * a[0] ** 2,)


PROBLEMS = {
    "Michaelis-Menten": OdeProblem(
        compute_michaelis_menten_rates, (1.2, 1e3, 2e4), (1e4, 0), (0, 0.25, 1, 4, 12, 24, 72)
    ),
    "turnover": OdeProblem(
        compute_turnover_rates, (0.8, 0.02, 0.05, 8), (100, 0, 100), (0, 0.5, 2, 9, 24, 72, 144)
    ),
    "circadian": OdeProblem(compute_circadian_rates, (1, 0.3), (0,), (3, 4, 50)),
    "van der Pol": OdeProblem(compute_van_der_pol_rates, (1,), (2, 0), (0, 1, 6)),
    "stiff van der Pol": OdeProblem(compute_van_der_pol_rates, (1000,), (2, 0), (0, 500, 800)),
    "Robertson": OdeProblem(compute_robertson_rates, (0.04, 3e7, 1e4), (1, 0, 0), (0, 0.4, 40, 4e3, 4e5)),
    "target-mediated": OdeProblem(
        compute_target_mediated_rates, (500, 20, 0.5), (50, 2, 0), (0, 0.1, 1, 7, 28, 56, 112)
    ),
}
STIFF_PROBLEMS = ["stiff van der Pol", "Robertson", "target-mediated"]


def compute_scaled_errors(actual, expected, tolerance):
    """Return the maximum errors of the values and of the derivatives, relative to `tolerance`."""
    errors = np.abs(actual - expected)
    values = errors[..., 0] / (ABSOLUTE_TOLERANCE + tolerance * np.abs(expected[..., 0]))
    derivatives = errors[..., 1:] / (
        ABSOLUTE_TOLERANCE + tolerance * np.abs(expected).max(axis=-1, keepdims=True)
    )
    return values.max(), derivatives.max()


@pytest.mark.parametrize("name", PROBLEMS)
def test_agrees_with_scipy(driver_class, name):
    problem = PROBLEMS[name]
    expected = problem.solve_with_scipy()
    for tolerance in 1e-6, 1e-9:
        actual = problem.solve_intervals(problem.create_driver(driver_class, tolerance))
        values, derivatives = compute_scaled_errors(actual, expected, tolerance)
        assert values < 1
        assert derivatives < 100


def test_a_relaxation_oscillator_is_accurate_across_fast_transitions(driver_class):
    problem = replace(PROBLEMS["stiff van der Pol"], times=(0, 1200, 2000))
    values, _ = compute_scaled_errors(
        problem.solve_intervals(problem.create_driver(driver_class)), problem.solve_with_scipy(), 1e-6
    )
    assert values < 1


@pytest.mark.parametrize("name", STIFF_PROBLEMS)
def test_stiff_problems_take_few_evaluations(driver_class, name):
    """An explicit method alone needs over 100,000."""
    driver = PROBLEMS[name].create_driver(driver_class)
    PROBLEMS[name].solve_intervals(driver)
    assert driver.des_call_count < 10_000


@pytest.mark.parametrize("name", ["turnover", "Robertson", "target-mediated"])
def test_replayed_steps_give_smooth_differences(driver_class, name):
    problem = PROBLEMS[name]
    driver = problem.create_driver(driver_class)
    centre = problem.solve_intervals(driver)
    driver.begin_pass(is_replaying=True)
    np.testing.assert_array_equal(problem.solve_intervals(driver), centre)

    perturbed_solutions = []
    for step in 1e-6, -1e-6:
        perturbed = replace(
            problem, parameters=(problem.parameters[0] * math.exp(step), *problem.parameters[1:])
        )
        driver.des, driver.jacobian = perturbed.compute_dual_rates, perturbed.compute_jacobian
        driver.begin_pass(is_replaying=True)
        perturbed_solutions.append(perturbed.solve_intervals(driver))
    scales = np.abs(centre).max(axis=(0, 2))[:, None]
    assert np.abs((perturbed_solutions[0] - 2 * centre + perturbed_solutions[1]) / scales).max() < 1e-10
    assert (
        np.abs(
            ((perturbed_solutions[0] - perturbed_solutions[1])[..., :1] / 2e-6 - centre[..., 1:2]) / scales
        ).max()
        < 1e-6
    )


def test_a_different_interval_with_the_same_key_is_not_replayed(driver_class):
    problem = OdeProblem(lambda t, a, p: (-p[0] * a[0] ** 2,), (1.0,), (1.0,), (0, 0.1))
    driver = problem.create_driver(driver_class)
    problem.solve_intervals(driver)
    driver.begin_pass(is_replaying=True)
    assert driver.advance_interval(problem.make_initial_state(), 0, 8)[0, 0] == pytest.approx(1 / 9, rel=1e-6)


def test_a_depot_is_exact_far_below_the_absolute_tolerance(driver_class):
    problem = PROBLEMS["Michaelis-Menten"]
    depot = problem.solve_intervals(problem.create_driver(driver_class))[-1, 0]
    np.testing.assert_allclose(depot, 1e4 * math.exp(-1.2 * 72) * np.array([1, -1.2 * 72, 0, 0]), rtol=1e-11)


@pytest.mark.parametrize(
    "rate",
    [
        lambda t, a, p: -0.1 * a * (1 + p * math.sin(math.pi * t) ** 2),
        lambda t, a, p: -0.1 * a * (1 + (p - 1) * math.cos(2 * math.pi * t)),
        lambda t, a, p: -0.1 * a + 1e-3 * p,
        lambda t, a, p: -0.1 * a + (p - 1),
    ],
)
def test_nearly_exponential_decay_is_integrated_numerically(driver_class, rate):
    problem = OdeProblem(lambda t, a, p: (rate(t, a[0], p[0]),), (1.0,), (1.0,), (0, 1, 2, 5))
    values, derivatives = compute_scaled_errors(
        problem.solve_intervals(problem.create_driver(driver_class)), problem.solve_with_scipy(), 1e-6
    )
    assert values < 1
    assert derivatives < 100


def test_derivatives_are_accurate_where_the_value_is_constant(driver_class):
    problem = OdeProblem(lambda t, a, p: (p[0] - 1 - 3 * a[0],), (1.0,), (0,), (0, 1, 50))
    trajectory = problem.solve_intervals(problem.create_driver(driver_class))
    np.testing.assert_allclose(trajectory[:, 0], [[0, (1 - math.exp(-3)) / 3], [0, 1 / 3]], rtol=1e-4)


def test_time_stays_inside_the_interval(driver_class):
    problem = OdeProblem(lambda t, a, p: (p[0] * (1 if 2 < t < 5 else math.nan),), (1.0,), (0,), (2, 5))
    driver = problem.create_driver(driver_class)
    np.testing.assert_allclose(problem.solve_intervals(driver), [[[3, 3]]])
    assert (
        driver.compute_rates(problem.make_initial_state(), 2, +1)
        == driver.compute_rates(problem.make_initial_state(), 5, -1)
        == 1
    )


def test_integrates_across_an_amount_dependent_discontinuity(driver_class):
    def compute_rates(t, a, p):
        return -p[0] * a[0], 1e4 * (a[0].real < 0.5)

    problem = OdeProblem(compute_rates, (1.0,), (1, 0), (0, 3))
    assert problem.solve_intervals(problem.create_driver(driver_class))[0, 1, 0] == pytest.approx(
        1e4 * (3 - math.log(2)), rel=1e-5
    )


def test_a_power_of_an_amount_that_decays_to_zero(driver_class):
    def compute_rates(t, a, p):
        return -p[0] * a[0], a[0].real ** 1.5

    problem = OdeProblem(compute_rates, (5.0,), (1, 0), (0, 10, 20, 2000))
    driver = problem.create_driver(driver_class)
    np.testing.assert_allclose(problem.solve_intervals(driver)[:, 1, 0], 1 / 7.5, rtol=1e-6)
    assert driver.des_call_count < 2000


def test_inflow_and_a_compartment_that_is_off(driver_class):
    problem = OdeProblem(lambda t, a, p: (-p[0] * a[0], p[0] * a[0]), (1.0,), (0, 0), ())
    driver = problem.create_driver(driver_class)
    driver.disable_compartment(1)
    amounts = driver.advance_interval(problem.make_initial_state(), 0, 2, np.array([[3.0, 3.0], [1.0, 0.0]]))
    np.testing.assert_allclose(amounts, [[3 * (1 - math.exp(-2)), 6 * math.exp(-2)], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("rate", "status", "time"),
    [
        (lambda t, a: a**2, "not finite", 1),
        (lambda t, a: a * np.sqrt(1.5 - t), "not finite", 1.5),
        (lambda t, a: a * math.nan, "not finite", 0),
    ],
)
def test_a_failure_names_its_time_and_compartment(driver_class, rate, status, time):
    problem = OdeProblem(lambda t, a, p: (-p[0] * a[0], rate(t, a[1])), (1.0,), (1, 1), (0, 2))
    with pytest.raises(ArithmeticError) as failure:
        problem.solve_intervals(problem.create_driver(driver_class))
    assert failure.value.args == (status, pytest.approx(time, abs=1e-5), 1)


def test_an_interval_that_needs_too_many_steps_fails(driver_class):
    driver = driver_class(KernelLayout(is_linear=False, jacobian_pattern=((0, 1), (1, 0))), 2, 1)
    matrix = np.array([[0, 1e6], [-1e6, 0]])
    driver.des, driver.jacobian = lambda t, a: matrix @ a, lambda t, a: matrix
    with pytest.raises(ArithmeticError, match="too many steps"):
        driver.advance_interval(np.eye(2, 1), 0, 1000)
