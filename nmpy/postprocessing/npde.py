"""The Monte Carlo predictions and residuals: EPRED, EWRES, NPDE, NPD and related items.

NPDE follows Brendel et al. (2006).
"""

from collections.abc import Callable, Iterator, Set
from functools import cached_property
from statistics import NormalDist
from tempfile import TemporaryFile

import numpy as np

from nmpy.common.arrays import Array
from nmpy.data.dataset import Dataset
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.engine.math.sobol import generate_sobol_normals
from nmpy.model.steps import ResidualOptions
from nmpy.postprocessing.residual_variance import (
    ResidualVariance,
    SubjectBatch,
    apply_inverse_root,
    compute_symmetric_root,
    find_normal_records,
    iter_subject_batches,
)
from nmpy.results.parameters import Estimates

MONTE_CARLO_ITEMS = frozenset({"EPRED", "ERES", "EWRES", "ECWRES", "EIWRES", "NPDE", "NPD"})

_DECORRELATED = frozenset({"EWRES", "ECWRES", "NPDE"})
_UNSET_LIMIT = 1e299  # DV_LOQ and DV_LAQ lie beyond this where the code does not set them
_MAX_ELEMENTS_IN_MEMORY = 1 << 25  # elements in one array of samples
_MIN_PROBABILITY = 1e-15


def compute_monte_carlo_columns(
    names: Set[str],
    dataset: Dataset,
    estimates: Estimates,
    options: ResidualOptions,
    sample: Callable[[Array], RecordPredictions],
    conditional_variance: ResidualVariance | None,
) -> dict[str, Array]:
    """Return one value per record for at least `names`. ECWRES requires `conditional_variance`."""
    simulation = _MonteCarloSamples(names, dataset, estimates, options, sample)
    columns = {
        "EPRED": simulation.mean,
        "ERES": np.where(simulation.measured, dataset.get_column("DV") - simulation.mean, 0.0),
        "EIWRES": simulation.mean_weighted_residual,
    }
    if "NPD" in names:
        columns["NPD"] = simulation.compute_npd()
    if decorrelated := names & _DECORRELATED:
        columns |= {name: np.zeros(len(simulation.mean)) for name in decorrelated}
        for batch in iter_subject_batches(dataset, simulation.normal, options.samples):
            for name, values in simulation.compute_decorrelated_columns(batch, conditional_variance).items():
                columns[name][batch.records] = values
    return columns


class _CensoringLimits:
    """The limits and distribution functions that the code sets for censored and categorical observations."""

    def __init__(self, dataset: Dataset, predictions: RecordPredictions) -> None:
        unset = np.full(len(predictions.f), np.nan)
        self.lower, self.upper = (
            predictions.variables.get("DV_LOQ", unset),
            predictions.variables.get("DV_LAQ", unset),
        )
        self.has_lower, self.has_upper = np.abs(self.lower) < _UNSET_LIMIT, np.abs(self.upper) < _UNSET_LIMIT
        self.has_cdf = dataset.observed & (
            (predictions.variables.get("CDF_L", unset) > 0) | (predictions.variables.get("CDF_LA", unset) > 0)
        )
        values = dataset.get_column("DV")
        # With both limits, the DV tells on which side the record lies, unless they enclose a category.
        between = self.has_lower & self.has_upper & (self.upper < self.lower)
        self.below = between | self.has_lower & (~self.has_upper | (values <= self.lower))
        self.above = between | self.has_upper & (~self.has_lower | (values >= self.upper))
        self.values = values


class _MonteCarloSamples:
    """Sums over ESAMPLE draws of every subject's ETAs, and the draws themselves if they are needed."""

    def __init__(
        self,
        names: Set[str],
        dataset: Dataset,
        estimates: Estimates,
        options: ResidualOptions,
        sample: Callable[[Array], RecordPredictions],
    ) -> None:
        self._names, self._dataset, self._options = names, dataset, options
        # Separate random streams make each column independent of the other requested columns.
        eta_generator, self._noise_generator, self._npd_generator, self._imputation_generator = (
            np.random.default_rng(abs(options.seed)).spawn(4)
        )
        count, record_count = options.samples, len(dataset.observed)
        self.mean, self.mean_weighted_residual, self._mean_variance = np.zeros((3, record_count))
        self._mean_covariances: list[Array] | None = None
        self._probabilities = np.zeros((2, record_count))  # of lying below each end of the observed interval
        stored_count = count if names & _DECORRELATED else 0
        self._draws, self._noise = (
            _allocate_samples(stored_count, record_count),
            _allocate_samples(stored_count, record_count),
        )
        root = compute_symmetric_root(estimates.omega)
        shape = (dataset.subject_count, len(root))
        normals: Iterator[Array] = (eta_generator.standard_normal(shape) for _ in range(count))
        if "S" in (options.ranmethod or "") and root.any():
            normals = generate_sobol_normals(count, shape, eta_generator)
        for index in range(count):
            if index == 0 or root.any():
                predictions = sample(next(normals) @ root)
            if index == 0:
                self._limits = _CensoringLimits(dataset, predictions)
                self.normal = find_normal_records(dataset, predictions, self._limits.has_cdf)
                self.measured = self.normal & ~(self._limits.below | self._limits.above)
            self._add_sample(
                index, predictions, ResidualVariance.compute_from_predictions(predictions, estimates.sigma)
            )

    def compute_npd(self) -> Array:
        from scipy.special import ndtri

        low, high = self._probabilities
        probability = low + self._npd_generator.random(len(low)) * (high - low)
        min_probability = 0.5 / self._options.samples if self._options.npd_type else _MIN_PROBABILITY
        return np.where(
            self.normal | self._limits.has_cdf,
            ndtri(probability.clip(min_probability, 1 - min_probability)),
            0.0,
        )

    def compute_decorrelated_columns(
        self, batch: SubjectBatch, conditional_variance: ResidualVariance | None
    ) -> dict[str, Array]:
        count, cholesky = self._options.samples, self._options.cholesky
        draws = _gather_samples(self._draws, batch)
        simulated = draws + _gather_samples(self._noise, batch)
        observed = self._impute_censored_values(batch, simulated)
        centre = self.mean[batch.records, None]
        between = (draws - centre) @ (draws - centre).mT / count
        covariances = between + ResidualVariance(self._mean_variance, self._mean_covariances).build_matrices(
            batch
        )
        # An imputed value is independent of the other records, so it is not decorrelated from them.
        measured = self.measured[batch.records]
        is_measured_pair = measured[:, :, None] & measured[:, None, :]
        is_imputed_diagonal = ~is_measured_pair & np.eye(measured.shape[1], dtype=bool)
        columns = {}
        if conditional_variance:
            conditional = (
                is_measured_pair * (between + conditional_variance.build_matrices(batch))
                + is_imputed_diagonal * covariances
            )
            columns["ECWRES"] = apply_inverse_root(conditional, observed - centre, cholesky)[..., 0]
        if self._options.npd_type:
            centre = simulated.mean(axis=2, keepdims=True)
            covariances = (simulated - centre) @ (simulated - centre).mT / count
        covariances *= is_measured_pair | is_imputed_diagonal
        weighted = apply_inverse_root(
            covariances, np.concatenate([observed, simulated], axis=2) - centre, cholesky
        )
        columns["EWRES"] = weighted[..., 0]
        if "NPDE" in self._names:
            ranks = (weighted[..., 1:] <= weighted[..., :1]).sum(axis=2)
            columns["NPDE"] = np.where(np.isnan(weighted[..., 0]), np.nan, self._normal_scores[ranks])
        return {name: values for name, values in columns.items() if name in self._names}

    @cached_property
    def _normal_scores(self) -> Array:
        """Normal quantiles, indexed by the number of samples below an observation."""
        count = self._options.samples
        probabilities = np.arange(count + 1).clip(0.5, count - 0.5) / count
        return np.array([NormalDist().inv_cdf(weight) for weight in probabilities])

    def _add_sample(self, index: int, predictions: RecordPredictions, variance: ResidualVariance) -> None:
        weight = 1 / self._options.samples
        self.mean += weight * predictions.f
        self._mean_variance += weight * variance.diagonal
        if variance.covariances is not None:
            sums = self._mean_covariances or [np.zeros_like(matrix) for matrix in variance.covariances]
            pairs = zip(sums, variance.covariances, strict=True)
            self._mean_covariances = [total + weight * matrix for total, matrix in pairs]
        if "EIWRES" in self._names:
            residuals = self._limits.values - predictions.f
            weighted = variance.compute_weighted_residuals(
                residuals, self._dataset, self.measured, self._options.cholesky
            )
            self.mean_weighted_residual += weight * weighted
        noise = self._draw_noise(variance)
        if len(self._draws):
            self._draws[index], self._noise[index] = predictions.f, noise
        if "NPD" in self._names:
            self._probabilities += weight * self._compute_interval_probabilities(predictions, variance, noise)

    def _draw_noise(self, variance: ResidualVariance) -> Array:
        normals = self._noise_generator.standard_normal(len(variance.diagonal))
        if variance.covariances is None:
            return np.asarray(np.sqrt(variance.diagonal) * normals)
        for batch in iter_subject_batches(self._dataset, self.normal):
            matrices = variance.build_matrices(batch)
            # R R^-½ z has the covariance R.
            whitened = apply_inverse_root(matrices, normals[batch.records, None], cholesky=False)
            normals[batch.records] = (matrices @ whitened)[..., 0]
        return normals

    def _compute_interval_probabilities(
        self, predictions: RecordPredictions, variance: ResidualVariance, noise: Array
    ) -> Array:
        """The distribution function at both ends of the interval that an observation is known to lie in."""
        from scipy.special import ndtr

        limits = self._limits
        ends = self._interval_ends - predictions.f
        if self._options.npd_type:
            probabilities = (noise <= ends).astype(float)
        else:
            probabilities = ndtr(ends / np.sqrt(variance.diagonal).clip(1e-150))
        if not limits.has_cdf.any():
            return np.asarray(probabilities)
        exact, above = predictions.variables.get("CDF_L", 0.0), predictions.variables.get("CDF_LA", 0.0)
        low = np.where(limits.above, above, np.where(limits.below, 0.0, exact))
        high = np.where(limits.above & ~limits.below, 1.0, exact)
        return np.where(limits.has_cdf, [low, high], probabilities)

    @cached_property
    def _interval_ends(self) -> Array:
        limits = self._limits
        low = np.where(limits.above, limits.upper, np.where(limits.below, -np.inf, limits.values))
        high = np.where(limits.below, limits.lower, np.where(limits.above, np.inf, limits.values))
        return np.array([low, high])

    def _impute_censored_values(self, batch: SubjectBatch, simulated: Array) -> Array:
        """Return the DVs, with each censored one replaced by a random simulated value in its interval."""
        observed = self._limits.values[batch.records, None]
        for index in zip(*np.nonzero(~self.measured[batch.records]), strict=True):
            low, high = self._interval_ends[:, batch.records[index]]
            values = simulated[index]
            within = (low <= values) & (values <= high)
            if within.any():
                observed[index] = self._imputation_generator.choice(values[within])
            else:
                observed[index] = np.clip(values.mean(), low, high)
        return observed


def _allocate_samples(samples: int, record_count: int) -> Array:
    """Return an array (samples, records), backed by a temporary file if it is large."""
    if samples * record_count <= _MAX_ELEMENTS_IN_MEMORY:
        return np.empty((samples, record_count))
    with TemporaryFile() as file:
        return np.memmap(file, np.float64, "w+", shape=(samples, record_count))


def _gather_samples(store: Array, batch: SubjectBatch) -> Array:
    """Return the samples of `batch`, shape (subjects, observations, samples)."""
    return np.moveaxis(store[:, batch.records], 0, 2)
