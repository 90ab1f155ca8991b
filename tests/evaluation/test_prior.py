from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.population_models import make_block, make_diagonal_blocks, make_parameter_space

from nmpy.common.errors import RunError
from nmpy.evaluation.prior import (
    compute_prior_information,
    compute_prior_penalty,
    draw_from_prior,
    drop_fixed_parameters,
)
from nmpy.model.parameters import Prior, Theta, VariancePrior

MODE = ((0.3, 0.1), (0.1, 0.2))
PRIOR = Prior(
    theta_means=(1.0, 2.0),
    theta_covariance=((0.5, 0.1), (0.1, 0.25)),
    omegas=(VariancePrior(0, MODE, 12),),
    sigmas=(VariancePrior(0, ((0.1,),), 5),),
)
THETAS = [Theta(1.5), Theta(1), Theta(9)]
SPACE = make_parameter_space(THETAS, [make_block(0, [[1, -0.2], [-0.2, 0.5]])], make_diagonal_blocks(0.4))


def compute_gradient(estimates, flat):
    return compute_prior_penalty(PRIOR, estimates.unpack_values(flat))[1]


def test_normal_penalty_is_minus_twice_the_log_density_without_its_constant():
    value, _ = compute_prior_penalty(replace(PRIOR, omegas=(), sigmas=()), SPACE.initial)
    density = stats.multivariate_normal(PRIOR.theta_means, PRIOR.theta_covariance).logpdf
    assert value == pytest.approx(-2 * (density([1.5, 1]) - density(PRIOR.theta_means)))


def test_wishart_penalty_of_one_variance():
    value, _ = compute_prior_penalty(Prior(sigmas=PRIOR.sigmas), SPACE.initial)
    assert value == pytest.approx(5 * 0.1 / 0.4 + 5 * np.log(0.4))


def test_gradient_matches_differences():
    flat = SPACE.initial.flatten_values()
    values = [
        [
            compute_prior_penalty(PRIOR, SPACE.initial.unpack_values(flat + offset))[0]
            for offset in (step, -step)
        ]
        for step in 1e-6 * np.eye(len(flat))
    ]
    assert compute_gradient(SPACE.initial, flat) == pytest.approx(np.array(values) @ [5e5, -5e5], abs=1e-6)


def test_at_the_mode_the_gradient_is_zero_and_the_information_half_the_hessian():
    mode = replace(SPACE.initial, theta=np.array([1.0, 2, 9]), omega=np.array(MODE), sigma=np.array([[0.1]]))
    assert compute_gradient(mode, mode.flatten_values()) == pytest.approx(0, abs=1e-10)
    hessian = [compute_gradient(mode, mode.flatten_values() + step) / 1e-7 for step in 1e-7 * np.eye(7)]
    assert compute_prior_information(PRIOR, mode) == pytest.approx(
        0.5 * np.array(hessian), rel=1e-4, abs=1e-4
    )


def test_a_flat_prior_adds_nothing():
    value, gradient = compute_prior_penalty(
        Prior(omegas=(VariancePrior(0, ((0, 0), (0, 0)), -3),)), SPACE.initial
    )
    assert value == 0
    assert not gradient.any()


def test_fixed_parameters_add_nothing():
    space = make_parameter_space(
        [Theta(7, fixed=True), Theta(1)],
        [make_block(0, np.eye(2), fixed=True)],
        [make_block(0, 1, fixed=True)],
    )
    value, _ = compute_prior_penalty(drop_fixed_parameters(PRIOR, space), space.initial)
    assert value == pytest.approx(1 / 0.25)


def draw_samples(prior, space, count):
    generator = np.random.default_rng(0)
    return [draw_from_prior(prior, space, generator) for _ in range(count)]


def test_draws_follow_the_prior():
    samples = draw_samples(PRIOR, SPACE, 2000)
    thetas = np.array([sample.theta for sample in samples])
    assert thetas.mean(axis=0) == pytest.approx([1, 2, 9], abs=0.05)
    assert np.cov(thetas[:, :2].T) == pytest.approx(np.array(PRIOR.theta_covariance), abs=0.05)
    assert np.mean([sample.omega for sample in samples], axis=0) == pytest.approx(np.array(MODE), rel=0.06)


def test_omega_draws_have_the_distribution_of_scipy_invwishart():
    degrees_of_freedom = 3
    prior = replace(PRIOR, omegas=(VariancePrior(0, MODE, degrees_of_freedom),))
    actual = np.array([sample.omega for sample in draw_samples(prior, SPACE, 2000)])
    # With size 2, the mean scale / (df - size - 1) equals MODE.
    expected = stats.invwishart(degrees_of_freedom + 3, degrees_of_freedom * np.array(MODE)).rvs(20_000, 1)
    for row, column in ((0, 0), (1, 0), (1, 1)):
        assert stats.ks_2samp(actual[:, row, column], expected[:, row, column]).pvalue > 0.01


def test_draws_keep_bounds_the_ellipsoid_and_same_blocks():
    space = make_parameter_space([Theta(2, 1)], [make_block(0, 1), make_block(1, 1, same=True)])
    prior = Prior((1.0,), ((1.0,),), omegas=(VariancePrior(0, ((0.3,),), 8),), plev=0.6827)
    for sample in draw_samples(prior, space, 100):
        assert 1 < sample.theta[0] < 2.001
        assert sample.omega[0, 0] == sample.omega[1, 1] != 1


def test_a_prior_outside_the_bounds_is_an_error():
    with pytest.raises(RunError, match="within the parameters' bounds"):
        draw_samples(Prior((-100.0,), ((1.0,),)), make_parameter_space([Theta(1, 0)]), 1)
