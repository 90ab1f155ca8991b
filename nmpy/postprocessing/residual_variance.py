"""Residual covariance matrices, for batches of subjects with the same number of observations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array, Mask
from nmpy.data.dataset import Dataset
from nmpy.engine.core.model_data import ObservationType
from nmpy.engine.core.predictions import RecordPredictions

_MAX_BATCH_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class SubjectBatch:
    """Subjects with the same number of selected observations."""

    subjects: NDArray[np.intp]
    records: NDArray[np.intp]  # record indices, shape (subjects, observations)
    observation_indices: NDArray[np.intp]  # of those records among all the observations of their subject


def map_records_to_subjects(dataset: Dataset) -> NDArray[np.intp]:
    """Return the subject index of each record."""
    return np.repeat(np.arange(dataset.subject_count), np.diff(dataset.starts))


def find_normal_records(
    dataset: Dataset, predictions: RecordPredictions, excluded: Mask | None = None
) -> Mask:
    """Mark the observations that have residuals; none if a subject has a likelihood without MDVRES=1."""
    selected = dataset.observed & (predictions.variables.get("MDVRES", 0) == 0)
    if excluded is not None:
        selected &= ~excluded
    has_likelihood = np.logical_or.reduceat(
        selected & (predictions.observation_types != ObservationType.PREDICTION), dataset.starts[:-1]
    )
    return np.asarray(selected & ~np.repeat(has_likelihood, np.diff(dataset.starts)))


def iter_subject_batches(dataset: Dataset, selected: Mask, depth: int = 0) -> Iterator[SubjectBatch]:
    """Yield the `selected` records in batches of bounded memory.

    The bound covers a square matrix per subject, or `depth` values per observation.
    """
    records = np.flatnonzero(selected)
    offsets = np.searchsorted(records, dataset.starts)
    counts = np.diff(offsets)
    observed_before = np.cumsum(dataset.observed, dtype=np.intp) - dataset.observed.astype(np.intp)
    for count in sorted(set(counts.tolist()) - {0}):
        matching_subjects = np.flatnonzero(counts == count)
        size = max(1, _MAX_BATCH_ELEMENTS // (count * max(count, depth)))
        for start in range(0, len(matching_subjects), size):
            subjects = matching_subjects[start : start + size]
            batch_records = records[offsets[subjects, None] + np.arange(count)]
            yield SubjectBatch(
                subjects,
                batch_records,
                observed_before[batch_records] - observed_before[dataset.starts[subjects, None]],
            )


def compute_quadratic_forms(vectors: Array, matrix: Array) -> Array:
    """Return v′Mv for each row v of `vectors`."""
    return np.asarray(np.einsum("ij,ij->i", vectors @ matrix, vectors))


def compute_symmetric_root(variances: Array) -> Array:
    """Return the symmetric square root of a covariance matrix, which may be singular."""
    values, vectors = np.linalg.eigh(variances)
    return np.asarray((vectors * np.sqrt(values.clip(0))) @ vectors.T)


@dataclass(frozen=True)
class ResidualVariance:
    """R: each record's variance, and the covariances within each subject, if any."""

    diagonal: Array
    covariances: list[Array] | None

    @classmethod
    def compute_from_predictions(cls, predictions: RecordPredictions, sigma: Array) -> "ResidualVariance":
        """Return R from the EPS derivatives and covariances in `predictions`."""
        return cls(compute_quadratic_forms(predictions.h, sigma), predictions.residual_covariances)

    def build_matrices(self, batch: SubjectBatch) -> Array:
        """Return R for `batch`, shape (subjects, observations, observations)."""
        subjects, count = batch.records.shape
        matrices = np.zeros((subjects, count, count))
        if self.covariances is not None:
            for matrix, subject, indices in zip(
                matrices, batch.subjects, batch.observation_indices, strict=True
            ):
                matrix[:] = self.covariances[subject][np.ix_(indices, indices)]
        matrices[:, np.arange(count), np.arange(count)] = self.diagonal[batch.records]
        return matrices

    def compute_weighted_residuals(
        self, residuals: Array, dataset: Dataset, selected: Mask, cholesky: bool = False
    ) -> Array:
        """Return R^-½ r on the `selected` records, and zero on the others."""
        result = np.zeros(len(residuals))
        if self.covariances is None:
            usable = selected & (self.diagonal > 0)
            result[usable] = residuals[usable] / np.sqrt(self.diagonal[usable])
            return result
        for batch in iter_subject_batches(dataset, selected):
            batch_residuals = residuals[batch.records, None]
            result[batch.records] = apply_inverse_root(self.build_matrices(batch), batch_residuals, cholesky)[
                ..., 0
            ]
        return result


def apply_inverse_root(covariances: Array, columns: Array, cholesky: bool) -> Array:
    """Return C^-½ `columns` for `covariances` C of shape (subjects, n, n).

    Directions with zero variance give zero. A subject whose matrix is not finite gets NaN.
    """
    finite = np.isfinite(covariances).all(axis=(1, 2), keepdims=True)
    covariances = np.where(finite, covariances, 0.0)
    result = (_apply_inverse_cholesky if cholesky else _apply_inverse_symmetric_root)(covariances, columns)
    return np.where(finite, result, np.nan)


def _apply_inverse_symmetric_root(covariances: Array, columns: Array) -> Array:
    values, vectors = np.linalg.eigh(covariances)
    weights = np.where(values > 0, values, np.inf) ** -0.5
    return np.asarray(vectors @ (weights[..., None] * (vectors.mT @ columns)))


def _apply_inverse_cholesky(covariances: Array, columns: Array) -> Array:
    """Factorize and forward-substitute together, because LAPACK's Cholesky fails on a singular matrix."""
    root, result = np.zeros_like(covariances), np.zeros_like(columns)
    for index in range(covariances.shape[1]):
        row = root[:, index, None, :index]
        column = covariances[:, index:, index] - (root[:, index:, :index] * row).sum(axis=2)
        weight = np.where(column[:, :1] > 0, column[:, :1], np.inf) ** -0.5
        root[:, index:, index] = weight * column
        result[:, index] = weight * (columns[:, index] - (row @ result[:, :index])[:, 0])
    return result
