import numpy as np
import pytest
from scipy import stats
from support.population_models import make_dataset, make_predictions

from nmpy.model.steps import Estimation
from nmpy.postprocessing.shrinkage import compute_shrinkage
from nmpy.results.estimation import IndividualEstimates
from nmpy.results.parameters import Estimates

ETAS = np.array([[1.0, 0.6, 0], [-1, 0, 0], [3, -0.6, 0], [0, 0, 0]])
IS_ACTIVE = ETAS != 0
IS_INCLUDED = np.array([True, True, True, False])


def compute_statistics(weights=None, **options):
    covariances = np.tile(np.diag([7.0, 0.19, 0]), (4, 1, 1))
    individuals = IndividualEstimates(np.arange(4), ETAS, covariances, np.zeros(4))
    estimates = Estimates(np.zeros(0), np.diag([16.0, 1, 0]), np.diag([4.0, 1, 0]))
    dataset = make_dataset([2, 1, 1, 1], [1, 99, -1, 3, 99], observed=[1, 0, 1, 1, 0])
    h = [[1, 0, 1], [1, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]]
    predictions = make_predictions(np.zeros(5), np.zeros((5, 3)), h)
    step = Estimation(**options)
    return compute_shrinkage(
        individuals, estimates, IS_ACTIVE, IS_INCLUDED, weights, predictions, dataset, step
    )


def test_etabar_and_its_test():
    result = compute_statistics()
    assert result.subject_counts.tolist() == [3, 3, 3]
    assert result.eta_mean == pytest.approx([1, 0, 0])
    assert result.eta_mean_error[0] == pytest.approx(np.sqrt(8) / 3)
    assert result.eta_p_value == pytest.approx([2 * stats.norm.sf(3 / np.sqrt(8)), 1, 1])


def test_eta_shrinkages_are_zero_for_a_variance_of_zero():
    result = compute_statistics()
    assert result.eta == pytest.approx([100 * (1 - np.sqrt(8 / 3 / 16)), 100 * (1 - np.sqrt(0.72 / 3)), 0])
    assert result.ebv == pytest.approx([25, 10, 0])
    assert result.relative_information == pytest.approx([56.25, 81, 0])


def test_each_eps_shrinks_on_its_own_records():
    assert compute_statistics().eps.tolist() == [50, 1e-10, 100]


def test_etastype_excludes_subjects_with_an_inactive_eta():
    result = compute_statistics(etastype=1)
    assert result.subject_counts.tolist() == [3, 2, 0]
    assert result.eta[1] == pytest.approx(40)


def test_the_eta_mean_is_weighted():
    assert compute_statistics(np.array([1, 0.5, 0.5, 1])).eta_mean[:2] == pytest.approx([1, 0.15])
