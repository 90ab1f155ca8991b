from dataclasses import replace

import numpy as np
import pytest
from support.population_models import make_block, make_diagonal_blocks, make_parameter_space

from nmpy.common.errors import InputError
from nmpy.model.parameters import Theta
from nmpy.model.steps import Estimation

BAND = [[1.0, 0.2, 0], [0.2, 2.0, -0.3], [0, -0.3, 3.0]]
PAIR = [[0.5, 0.1], [0.1, 0.4]]


@pytest.fixture
def space():
    thetas = [Theta(2, 0), Theta(5, fixed=True), Theta(-1), Theta(0.5, -1, 1)]
    omegas = [
        make_block(0, BAND),
        make_block(3, PAIR),
        make_block(5, PAIR, same=True),
        make_block(7, 0, fixed=True),
    ]
    return make_parameter_space(thetas, omegas, make_diagonal_blocks(0.1))


def draw_coordinates(space):
    return np.random.default_rng(0).uniform(-2, 2, space.size).clip(space.lower + 0.1, space.upper - 0.1)


def test_coordinates_round_trip(space):
    assert space.compute_flat_values(space.compute_coordinates(space.initial)) == pytest.approx(
        space.initial.flatten_values()
    )


def test_constraints_hold_at_any_coordinates(space):
    estimates = space.compute_estimates(draw_coordinates(space))
    assert space.is_feasible(estimates)
    assert estimates.theta[1] == 5
    assert estimates.omega[2, 0] == estimates.omega[3, 2] == estimates.omega[7, 7] == 0
    assert np.array_equal(estimates.omega[3:5, 3:5], estimates.omega[5:7, 5:7])


def test_singular_coordinates_give_definite_blocks_with_the_same_structure(space):
    x = draw_coordinates(space)
    x[[space.free_names.index(name) for name in ("OMEGA(3,3)", "OMEGA(5,5)")]] = 0
    estimates = space.compute_estimates(x)
    omega = estimates.omega[:7, :7]
    deviations = np.sqrt(omega.diagonal())
    eigenvalues = np.linalg.eigvalsh(omega / np.outer(deviations, deviations))
    assert eigenvalues[:3] == pytest.approx([1e-8] * 3, rel=1e-4)
    assert estimates.flatten_values() == pytest.approx(space.compute_flat_values(x), rel=2e-8, abs=0)
    assert np.array_equal(omega[3:5, 3:5], omega[5:7, 5:7])


def test_jacobian_matches_differences(space):
    x = draw_coordinates(space)
    differences = [
        (space.compute_flat_values(x + step) - space.compute_flat_values(x - step)) / 2e-6
        for step in 1e-6 * np.eye(space.size)
    ]
    assert space.compute_jacobian(x) == pytest.approx(np.transpose(differences), abs=1e-7)


def test_same_blocks_are_estimated_but_not_free(space):
    estimated = np.array(space.initial.names)[space.estimated].tolist()
    assert estimated == [*space.free_names, "OMEGA(6,6)", "OMEGA(7,6)", "OMEGA(7,7)"]
    assert space.size == 3 + 1 + 5 + 3
    flat = space.compute_flat_values(draw_coordinates(space))
    assert space.expansion_matrix @ flat[space.free_indices] == pytest.approx(flat * space.estimated)


def test_zeros_that_a_cholesky_factor_would_fill_are_refused():
    with pytest.raises(InputError, match="zeros in this OMEGA block"):
        make_parameter_space(omegas=[make_block(0, [[1, 0.1, 0.1], [0.1, 1, 0], [0.1, 0, 1]])])


def test_boundary_test_names_thetas_and_singular_blocks():
    space = make_parameter_space(
        [Theta(2, 0), Theta(2, 0), Theta(1, 0, 2)], [make_block(0, PAIR)], make_diagonal_blocks(1)
    )
    near = replace(
        space.initial,
        theta=np.array([0.019, 0.021, 1.995]),
        omega=np.array([[1, 0.99999], [0.99999, 1]]),
        sigma=np.array([[9e-5]]),
    )
    assert space.find_near_boundary(near, Estimation()) == ("THETA1", "THETA3", "SIGMA(1,1)", "OMEGA(2,2)")
    untested = Estimation(theta_bound_test=False, sigma_bound_test=False)
    assert space.find_near_boundary(near, untested) == ("OMEGA(2,2)",)
