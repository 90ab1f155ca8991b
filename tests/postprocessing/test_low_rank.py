import numpy as np
import pytest
from scipy.linalg import sqrtm

from nmpy.postprocessing import low_rank


def make_subject_arrays(rows, columns, variance_range):
    random = np.random.default_rng(5)
    variances = variance_range ** random.random((4, rows))
    factors = random.normal(size=(4, rows, columns)) * np.sqrt(variances)[..., None]
    return variances, factors, random.normal(size=(4, rows)) * np.sqrt(variances)


@pytest.mark.parametrize(("rows", "columns", "variance_range"), [(30, 1, 1.0), (50, 3, 1e2), (80, 8, 1e4)])
def test_equals_the_inverse_of_the_symmetric_root(rows, columns, variance_range):
    variances, factors, residuals = make_subject_arrays(rows, columns, variance_range)
    expected = [
        np.linalg.solve(sqrtm(np.diag(diagonal) + factor @ factor.T), residual)
        for diagonal, factor, residual in zip(variances, factors, residuals, strict=True)
    ]
    assert low_rank.is_applicable(variances, factors)
    np.testing.assert_allclose(
        low_rank.compute_whitened_residuals(variances, factors, residuals), expected, atol=1e-9
    )


def test_keeps_the_mahalanobis_length_when_variances_span_30_decades():
    variances, factors, residuals = make_subject_arrays(40, 3, 1e-30)
    scaled_factors, scaled = factors / np.sqrt(variances)[..., None], residuals / np.sqrt(variances)
    solved = np.linalg.solve(np.eye(40) + scaled_factors @ scaled_factors.mT, scaled[..., None])[..., 0]
    lengths = (low_rank.compute_whitened_residuals(variances, factors, residuals) ** 2).sum(axis=1)
    np.testing.assert_allclose(lengths, (scaled * solved).sum(axis=1), rtol=1e-9)


@pytest.mark.parametrize("variance", [0.0, 1e-9, np.nan, np.inf])
def test_leaves_a_degenerate_variance_to_the_dense_method(variance):
    variances, factors, _ = make_subject_arrays(40, 3, 10.0)
    variances[2, 7] = variance
    assert not low_rank.is_applicable(variances, factors)
