"""The FO, FOCE and Laplace objectives against reference implementations."""

import numpy as np
import pytest
from scipy.special import gammaln, ndtr
from support.bound_models import run_model
from support.objective_models import EXAMPLES, LIKELIHOOD_DATA, LIKELIHOODS, make_assay_data, split_subjects
from support.objective_reference import METHODS, ReferencePosterior


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_objective(name, method):
    example = EXAMPLES[name]
    result, expected = (
        run_model(example.make_control_text(method), example.frame).final,
        example.compute_objectives(method),
    )
    assert result.individuals.objectives == pytest.approx(expected, abs=1e-5)
    assert result.objective == pytest.approx(expected.sum(), abs=4e-5)


def make_likelihood_posterior(rows):
    def compute_data_deviance(eta):
        mean, observed = 10 * np.exp(eta[0] - 0.2 * rows["TIME"]), rows["DV"]
        standard_deviation = 0.3 + 0.1 * mean
        normal, below = (
            2 * np.log(standard_deviation) + ((observed - mean) / standard_deviation) ** 2,
            ndtr((3 - mean) / standard_deviation),
        )
        truncated = normal + 2 * np.log(ndtr((14 - mean) / standard_deviation) - below)
        counts = -2 * (observed * np.log(mean) - mean - gammaln(observed + 1))
        return np.choose(rows["KIND"], [normal, -2 * np.log(below), truncated, counts]).sum()

    return ReferencePosterior(compute_data_deviance, np.array([[0.1]]))


@pytest.mark.parametrize("name", LIKELIHOOD_DATA)
def test_laplace_with_other_likelihoods(name):
    individuals = run_model(LIKELIHOODS, LIKELIHOOD_DATA[name]).final.individuals
    posteriors = [make_likelihood_posterior(rows) for rows in split_subjects(LIKELIHOOD_DATA[name])]
    assert individuals.etas == pytest.approx(
        np.array([posterior.find_mode() for posterior in posteriors]), abs=1e-5
    )
    assert individuals.objectives == pytest.approx(
        [posterior.compute_laplace_objective() for posterior in posteriors], abs=1e-5
    )
    # The approximation's own error falls with the number of observations, of which there are up to six.
    assert individuals.objectives == pytest.approx(
        [posterior.compute_quadrature_objective() for posterior in posteriors], abs=0.05
    )


@pytest.mark.parametrize("method", ["FO", "FOCEI", "Laplace"])
def test_two_threads_give_the_same_digits(method):
    frame = make_assay_data(340)  # enough records for a second thread
    stream = EXAMPLES["occasions"].make_control_text(method, "MAXEVAL=3")
    one, two = (run_model(stream, frame, threads).final for threads in (1, 2))
    assert one.objective == two.objective
    assert np.array_equal(one.estimates.flatten_values(), two.estimates.flatten_values())
    assert np.array_equal(one.individuals.etas, two.individuals.etas)


@pytest.mark.parametrize("name", ["L2", "oral", "carried variables and variances in code"])
def test_the_order_of_subjects_does_not_matter(name):
    example = EXAMPLES[name]
    frames = example.frame, example.frame.sort_values("ID", ascending=False, kind="stable")
    forward, backward = (
        run_model(example.make_control_text("FOCEI"), frame).final.individuals for frame in frames
    )
    assert np.array_equal(forward.objectives, backward.objectives[::-1])


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_etas_does_not_matter(method):
    example = EXAMPLES["occasions"]
    swapped = example.frame.assign(OCC=3 - example.frame.OCC)
    first, second = (
        run_model(example.make_control_text(method), frame).final for frame in (example.frame, swapped)
    )
    assert first.objective == pytest.approx(second.objective, abs=1e-6)
    assert first.individuals.etas == pytest.approx(second.individuals.etas[:, [0, 1, 3, 2, 4]], abs=1e-6)


def test_a_subject_without_observations_adds_nothing():
    example = EXAMPLES["occasions"]
    frame = example.frame.assign(MDV=1 * (example.frame.ID == 2))
    expected = example.compute_objectives("FO") * [1, 0, 1, 1]
    assert run_model(example.make_control_text("FO"), frame).final.individuals.objectives == pytest.approx(
        expected
    )
