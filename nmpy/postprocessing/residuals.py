"""The prediction and residual items of $TABLE."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.data.dataset import Dataset
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.model.methods import Method
from nmpy.model.steps import Estimation, ResidualOptions
from nmpy.postprocessing import low_rank
from nmpy.postprocessing.npde import MONTE_CARLO_ITEMS, compute_monte_carlo_columns
from nmpy.postprocessing.residual_variance import (
    ResidualVariance,
    apply_inverse_root,
    compute_quadratic_forms,
    compute_symmetric_root,
    find_normal_records,
    iter_subject_batches,
    map_records_to_subjects,
)
from nmpy.results.parameters import Estimates

_SYNONYMS = {
    synonym: name
    for name, synonyms in {
        "PRED": ("NPRED", "PREDI", "NIPRED", "IPREDI", "IPRD"),
        "RES": ("NRES", "RESI", "NIRES", "IRESI", "IRS"),
        "WRES": ("WRESI",),
        "NIWRES": ("IWRESI", "IWRS"),
        "CPRED": ("CPREDI",),
        "CRES": ("CRESI",),
        "CIPRED": ("CIPREDI",),
        "CIRES": ("CIRESI",),
        "EPRED": ("EIPRED",),
        "ERES": ("EIRES",),
    }.items()
    for synonym in synonyms
}


def compute_residual_columns(
    names: Collection[str],
    dataset: Dataset,
    estimates: Estimates,
    etas: Array,
    step: Estimation | None,
    options: ResidualOptions,
    predict: Callable[[Array], RecordPredictions],
    sample: Callable[[Array], RecordPredictions],
    objectives: Array | None,
) -> dict[str, Array]:
    """Return one value per record for each of `names`, which must be in `RESIDUAL_ITEMS`.

    `predict` and `sample` take ETAs of shape (subjects, ETAs). `sample` runs the code with NPDE_MODE=1.
    """
    linearization = _Linearization(dataset, estimates, etas, step or Estimation(), options.cholesky, predict)
    required = {_SYNONYMS.get(name, name) for name in names}
    columns = {name: _FORMULAS[name](linearization) for name in required & _FORMULAS.keys()}
    if sampled := required & MONTE_CARLO_ITEMS:
        conditional = linearization.variance if "ECWRES" in sampled else None
        columns |= compute_monte_carlo_columns(sampled, dataset, estimates, options, sample, conditional)
    if "OBJI" in required:
        by_subject = np.zeros(dataset.subject_count) if objectives is None else objectives
        columns["OBJI"] = by_subject[map_records_to_subjects(dataset)]
    return {name: columns[_SYNONYMS.get(name, name)] for name in names}


class _Linearization:
    """The model expanded about ETA = 0 and about the conditional estimates."""

    def __init__(
        self,
        dataset: Dataset,
        estimates: Estimates,
        etas: Array,
        step: Estimation,
        cholesky: bool,
        predict: Callable[[Array], RecordPredictions],
    ) -> None:
        self._dataset, self._estimates = dataset, estimates
        self._cholesky, self._predict = cholesky, predict
        self._etas = np.zeros_like(etas) if step.method is Method.FO else etas
        self._interaction = step.interaction

    @cached_property
    def at_zero(self) -> RecordPredictions:
        return self._predict(np.zeros_like(self._etas))

    @cached_property
    def at_etas(self) -> RecordPredictions:
        return self._predict(self._etas) if self._etas.any() else self.at_zero

    @cached_property
    def extrapolated(self) -> Array:
        """The individual prediction, linearly extrapolated to ETA = 0."""
        return np.asarray(self.at_etas.f - np.einsum("ij,ij->i", self.at_etas.g, self._record_etas))

    @property
    def variance(self) -> ResidualVariance:
        """The residual variance that the estimation step used."""
        return self.compute_variance(self.at_etas if self._interaction else self.at_zero)

    def compute_variance(self, predictions: RecordPredictions) -> ResidualVariance:
        return ResidualVariance.compute_from_predictions(predictions, self._estimates.sigma)

    def compute_interaction_variance(self, conditional: bool) -> ResidualVariance:
        """R averaged over the ETAs to first order: (h − Dη)′Σ(h − Dη) + tr(ΣDΩD′)."""
        if not self._interaction:
            return self.compute_variance(self.at_zero)
        predictions = self.at_etas if conditional else self.at_zero
        h = (
            predictions.h - np.einsum("rej,rj->re", predictions.d, self._record_etas)
            if conditional
            else predictions.h
        )
        sigma, omega = self._estimates.sigma, self._estimates.omega
        d, joint_covariance = predictions.d.reshape(len(h), -1), np.asarray(np.kron(sigma, omega))
        covariances = []
        for subject, eps_covariance in enumerate(predictions.residual_covariances or ()):
            first, last = self._dataset.starts[subject : subject + 2]
            records = first + np.flatnonzero(self._dataset.observed[first:last])
            # Each pair of records keeps the correlation of its EPSs.
            uncorrelated = predictions.h[records] @ sigma @ predictions.h[records].T
            correlations = np.divide(
                eps_covariance, uncorrelated, out=np.zeros_like(eps_covariance), where=uncorrelated != 0
            )
            covariances.append(
                correlations
                * (h[records] @ sigma @ h[records].T + d[records] @ joint_covariance @ d[records].T)
            )
        return ResidualVariance(
            compute_quadratic_forms(h, sigma) + compute_quadratic_forms(d, joint_covariance),
            covariances or None,
        )

    def compute_residuals(self, predicted: Array, predictions: RecordPredictions) -> Array:
        return np.where(
            self._find_normal_records(predictions), self._dataset.get_column("DV") - predicted, 0.0
        )

    def compute_iwres(self, predictions: RecordPredictions, variance: ResidualVariance) -> Array:
        return variance.compute_weighted_residuals(
            self.compute_residuals(predictions.f, predictions),
            self._dataset,
            self._find_normal_records(predictions),
            self._cholesky,
        )

    def compute_wres(
        self, predicted: Array, predictions: RecordPredictions, variance: ResidualVariance
    ) -> Array:
        """(GΩG′ + R)^-½ r."""
        residuals, omega = self.compute_residuals(predicted, predictions), self._estimates.omega
        if not omega.any():
            return variance.compute_weighted_residuals(
                residuals, self._dataset, self._find_normal_records(predictions), self._cholesky
            )
        result = np.zeros(len(residuals))
        root = compute_symmetric_root(omega)
        can_use_low_rank = variance.covariances is None and not self._cholesky
        for batch in iter_subject_batches(self._dataset, self._find_normal_records(predictions), len(omega)):
            g, batch_residuals, diagonal = (
                predictions.g[batch.records],
                residuals[batch.records],
                variance.diagonal[batch.records],
            )
            if can_use_low_rank and low_rank.is_applicable(diagonal, factors := g @ root):
                result[batch.records] = low_rank.compute_whitened_residuals(
                    diagonal, factors, batch_residuals
                )
            else:
                covariances = g @ omega @ g.mT + variance.build_matrices(batch)
                result[batch.records] = apply_inverse_root(
                    covariances, batch_residuals[..., None], self._cholesky
                )[..., 0]
        return result

    @cached_property
    def _record_etas(self) -> Array:
        return self._etas[map_records_to_subjects(self._dataset)]

    def _find_normal_records(self, predictions: RecordPredictions) -> Mask:
        return find_normal_records(self._dataset, predictions)


_FORMULAS: dict[str, Callable[[_Linearization], Array]] = {
    "PRED": lambda m: m.at_zero.f,
    "RES": lambda m: m.compute_residuals(m.at_zero.f, m.at_zero),
    "NWRES": lambda m: m.compute_wres(m.at_zero.f, m.at_zero, m.compute_variance(m.at_zero)),
    "WRES": lambda m: m.compute_wres(m.at_zero.f, m.at_zero, m.compute_interaction_variance(False)),
    "NIWRES": lambda m: m.compute_iwres(m.at_zero, m.compute_variance(m.at_zero)),
    "CPRED": lambda m: m.extrapolated,
    "CRES": lambda m: m.compute_residuals(m.extrapolated, m.at_etas),
    "CWRES": lambda m: m.compute_wres(m.extrapolated, m.at_etas, m.variance),
    "CWRESI": lambda m: m.compute_wres(m.extrapolated, m.at_etas, m.compute_interaction_variance(True)),
    "CIPRED": lambda m: m.at_etas.f,
    "CIRES": lambda m: m.compute_residuals(m.at_etas.f, m.at_etas),
    "CIWRES": lambda m: m.compute_iwres(m.at_etas, m.variance),
    "CIWRESI": lambda m: m.compute_iwres(m.at_etas, m.compute_variance(m.at_etas)),
}
