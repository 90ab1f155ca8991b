"""Matrices and vectors here have one more axis, the last: a value, then its derivatives."""

import math

import numpy as np
import pytest
from scipy.linalg import expm_frechet

from nmpy.engine.core.layout import KernelLayout

OUT = None


def make_chain(*rates):
    return {(source, source + 1 if source + 1 < len(rates) else OUT): k for source, k in enumerate(rates)}


def make_mammillary(size):
    exchanges = {(0, other): 0.1 * other for other in range(1, size)}
    return {(0, OUT): 0.3, **exchanges, **{(other, 0): 1 / other for other in range(1, size)}}


TWO_COMPARTMENTS = {(0, 1): 1.2, (1, OUT): 0.05, (1, 2): 0.06, (2, 1): 0.09}
SYSTEMS = {
    "one compartment": make_chain(0.3),
    "oral": make_chain(1.2, 0.1),
    "KA = K": make_chain(0.4, 0.4),
    "KA just above K": make_chain(0.4 + 1e-9, 0.4),
    "KA near K": make_chain(0.401, 0.4),
    "close chain": make_chain(1.0, 1.01, 1.02, 1.03, 1.04),
    "two compartments": TWO_COMPARTMENTS,
    "no exchange": TWO_COMPARTMENTS | {(1, 2): 0, (2, 1): 0},
    "no return": TWO_COMPARTMENTS | {(2, 1): 0},
    "no flow at all": make_chain(0, 0, 0),
    "two areas": {(0, OUT): 0.2, (0, 1): 0.1, (0, 2): 0.3},
    "slow": make_chain(1e-7, 1e-9, 0),
    "equal depots": {(0, 2): 1.0, (1, 2): 1.0, (2, OUT): 0.1},
    "three compartments": make_mammillary(3),
    "equal peripherals": make_mammillary(3) | {(2, 0): 1.0},
    "catenary": {(0, OUT): 0.2, (0, 1): 1, (1, 0): 2, (1, 2): 0.3, (2, 1): 0.1, (2, 3): 0.5, (3, 2): 0.02},
    "metabolite": {(3, 1): 2, (1, 4): 0.3, (4, 1): 0.2, (1, 0): 0.1, (0, 2): 0.7, (2, 0): 0.04, (0, OUT): 1},
    "transit": make_chain(*[3.0] * 7, 0.1),
    "cycle": {(0, 1): 1.0, (1, 2): 1.1, (2, 0): 0.9, (0, OUT): 0.05},
    "growth": {(0, OUT): -0.05, (0, 1): 0.01, (1, OUT): 0.3},
    "oscillator": {(0, 1): 2, (0, OUT): -2, (1, 0): -2, (1, OUT): 2},
    "forty compartments": make_mammillary(40),
}
INTERVAL_LENGTHS = [0.003, 0.25, 0.25, 1.7, 12, 0.25, 12, 5.1, 1.7, 30]


def build_matrix(flows, stride, rng):
    size = 1 + max(index for pair in flows for index in pair if index is not OUT)
    matrix = np.zeros((size, size, stride))
    for (source, target), rate in flows.items():
        dual = np.append(rate, (abs(rate) or 0.1) * rng.normal(size=stride - 1))
        matrix[source, source] -= dual
        if target is not OUT:
            matrix[target, source] += dual
    return matrix


def make_linear_driver(driver_class, matrix, constants=0):
    pattern = tuple(map(tuple, np.argwhere(matrix.any(axis=2)).tolist()))
    driver = driver_class(KernelLayout(jacobian_pattern=pattern), len(matrix), matrix.shape[2])
    driver.set_linear_system(matrix, constants)
    return driver


def compute_exact_solution(matrix, inflow, amounts, length):
    """Use the exponential of `matrix` augmented with `inflow` as an extra column."""
    size, stride = amounts.shape
    augmented = np.zeros((size + 1, size + 1, stride))
    augmented[:size, :size], augmented[:size, size] = matrix * length, inflow * length
    start = np.vstack([amounts, np.eye(1, stride)])
    # expm itself loses digits on triangular matrices with close eigenvalues.
    result = expm_frechet(augmented[..., 0], augmented[..., 0])[0] @ start
    for tangent_index in range(1, stride):
        result[:, tangent_index] += (
            expm_frechet(augmented[..., 0], augmented[..., tangent_index], compute_expm=False) @ start[:, 0]
        )
    return result[:size]


def assert_close(actual, expected):
    absolute_tolerance = 1e-14 * np.abs(expected).max()  # SciPy is accurate in the norm only
    np.testing.assert_allclose(actual[:, 0], expected[:, 0], rtol=1e-11, atol=absolute_tolerance)
    scales = np.abs(expected).max(axis=1, keepdims=True)
    assert np.all(np.abs(actual - expected) <= 1e-10 * scales + absolute_tolerance)


@pytest.mark.parametrize("stride", [1, 3, 8, 17])
@pytest.mark.parametrize("has_infusion", [False, True])
@pytest.mark.parametrize("name", SYSTEMS)
def test_agrees_with_the_matrix_exponential(driver_class, name, has_infusion, stride):
    rng = np.random.default_rng(1)
    matrix = build_matrix(SYSTEMS[name], stride, rng)
    amounts, constants, inflow = np.zeros((3, len(matrix), stride))
    amounts[0] = 100 * rng.uniform(size=stride)
    if has_infusion:
        constants[-1], inflow[0] = rng.uniform(size=(2, stride))
    driver = make_linear_driver(driver_class, matrix, constants)
    for length in INTERVAL_LENGTHS:
        expected = compute_exact_solution(matrix, constants + inflow, amounts, length)
        amounts = driver.advance_interval(amounts, 0, length, inflow if has_infusion else None)
        assert_close(amounts, expected)


@pytest.mark.parametrize("time", [1e-4, 0.1, 3, 90])
def test_small_transit_amounts_have_full_relative_accuracy(driver_class, time):
    matrix = build_matrix(make_chain(*[2.0] * 20), 1, np.random.default_rng(1))
    amounts = make_linear_driver(driver_class, matrix).advance_interval(np.eye(20, 1), 0, time)
    poisson = [(2 * time) ** n * math.exp(-2 * time) / math.factorial(n) for n in range(20)]
    np.testing.assert_allclose(amounts[:, 0], poisson, rtol=1e-12)


def test_a_slow_compartment_is_accurate_downstream_of_a_fast_chain(driver_class):
    fast, slow, time = 1e7, 1e-3, 1000.1
    matrix = build_matrix(make_chain(fast, fast, slow), 1, np.random.default_rng(1))
    amounts = make_linear_driver(driver_class, matrix).advance_interval(np.eye(3, 1), 0, time)
    assert amounts[2, 0] == pytest.approx((fast / (fast - slow)) ** 2 * math.exp(-slow * time), rel=1e-13)


@pytest.mark.parametrize("name", ["two compartments", "transit"])
def test_handles_changes_of_coefficients_and_tangent_count(driver_class, name):
    rng = np.random.default_rng(2)
    matrix = build_matrix(SYSTEMS[name], 10, rng)
    amounts = rng.uniform(size=(len(matrix), 10))
    driver = make_linear_driver(driver_class, matrix)
    driver.advance_interval(amounts, 0, 24)
    driver.set_linear_system(0.5 * matrix, 0)
    expected = compute_exact_solution(0.5 * matrix, 0, amounts, 24)
    driver.set_tangent_count(0)
    assert_close(driver.advance_interval(amounts, 0, 24)[:, :1], expected[:, :1])
    driver.set_tangent_count(9)
    assert_close(driver.advance_interval(amounts, 0, 24), expected)


def test_a_compartment_that_is_off_stays_empty(driver_class):
    matrix = build_matrix(TWO_COMPARTMENTS, 1, np.random.default_rng(1))
    driver = make_linear_driver(driver_class, matrix, 1.0)
    driver.disable_compartment(2)
    amounts = np.array([[0.0], [5.0], [0.0]])
    result = driver.advance_interval(amounts, 0, 3)
    assert_close(result[:2], compute_exact_solution(matrix[:2, :2], 1.0, amounts[:2], 3))
    assert result[2, 0] == 0
    np.testing.assert_allclose(driver.compute_rates(amounts, 0, 1, np.ones((3, 1))), [2, 2 - 5 * 0.11, 0])


@pytest.mark.parametrize(
    ("rate", "status"), [(math.nan, "not finite"), (-1e3, "not finite"), (math.inf, "not finite")]
)
def test_a_failure_reports_its_compartment(driver_class, rate, status):
    matrix = np.zeros((2, 2, 1))
    matrix[0, 0], matrix[1, 1] = -1, -rate
    with pytest.raises(ArithmeticError) as failure:
        make_linear_driver(driver_class, matrix).advance_interval(np.ones((2, 1)), 2, 9)
    assert failure.value.args == (status, 2, 1)
