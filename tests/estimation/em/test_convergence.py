import numpy as np
import pytest
from scipy import stats

from nmpy.estimation.em.convergence import _has_slope


@pytest.mark.parametrize("iteration_count", [3, 10, 40])
@pytest.mark.parametrize("significance_level", [0.05, 0.002])
def test_the_slope_test_agrees_with_scipy_linregress(iteration_count, significance_level):
    iterations = np.arange(iteration_count)
    noise = np.random.default_rng(0).normal(size=(iteration_count, 200))
    series = noise + np.outer(iterations, np.geomspace(1e-3, 1e3, 200) * np.tile([1, -1], 100))
    expected = [stats.linregress(iterations, column).pvalue < significance_level for column in series.T]
    assert any(expected) and not all(expected)
    assert _has_slope(series, significance_level).tolist() == expected
