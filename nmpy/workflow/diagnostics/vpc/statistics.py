"""Binning and statistics of a visual predictive check. A cell is one bin of one stratum."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmpy.common.arrays import Array

CENSORED_STATISTIC = "share censored"
_MAX_AUTOMATIC_BIN_COUNT = 12
_MIN_BIN_SIZE = 15
_MAX_CANDIDATE_EDGES = 400
_VALUES_PER_BATCH = 1 << 22


def compute_bin_edges(x: Array, bin_count: int | None = None) -> Array:
    """Return the inner bin edges. They lie between distinct values, so a nominal time is never split.

    Fisher's exact grouping minimises the within-bin sum of squares on a scale halfway between values and
    ranks, so edges tend to lie in gaps between samples and bins have similar sizes.
    """
    values, counts = np.unique(x, return_counts=True)
    default_bin_count = int(np.clip(len(x) // _MIN_BIN_SIZE, 1, _MAX_AUTOMATIC_BIN_COUNT))
    is_nominal = len(values) <= 2 * _MAX_AUTOMATIC_BIN_COUNT and counts.min() >= _MIN_BIN_SIZE / 2
    bin_count = bin_count or (len(values) if is_nominal else default_bin_count)
    cuts = np.arange(1, len(values))
    if bin_count < len(values):
        ranks = (np.cumsum(counts) - counts / 2) / len(x)
        cuts = _find_optimal_cuts(ranks + (values - values[0]) / np.ptp(values), counts, bin_count)
    return np.asarray((values[cuts - 1] + values[cuts]) / 2)


def _find_optimal_cuts(positions: Array, counts: NDArray[np.intp], bin_count: int) -> NDArray[np.intp]:
    bounds = np.unique(np.linspace(0, len(positions), _MAX_CANDIDATE_EDGES + 1).round().astype(np.intp))
    totals = [np.r_[0, np.cumsum(counts * positions**power)][bounds] for power in range(3)]
    sizes, sums, squares = (total - total[:, None] for total in totals)
    costs = squares - sums**2 / np.maximum(sizes, 1)
    costs += counts.sum() * (sizes < counts.sum() / bin_count / 2)  # penalise small bins
    costs[sizes <= 0] = np.inf
    min_costs, choices = costs[0], []
    for _ in range(bin_count - 1):
        choices.append(np.argmin(min_costs[:, None] + costs, axis=0))
        min_costs = np.min(min_costs[:, None] + costs, axis=0)
    cuts = [len(bounds) - 1]
    for choice in reversed(choices):
        cuts.append(choice[cuts[-1]])
    return bounds[cuts[:0:-1]]


@dataclass(frozen=True)
class VpcDesign:
    """Binning, censoring and correction for observed and simulated values. Arrays are per observation."""

    cells: Sequence[NDArray[np.intp]]  # observation indices of each cell
    percentiles: Sequence[float]
    limit: Array  # limit of quantification, or -inf
    factor: Array  # the prediction-corrected value is value * factor + shift
    shift: Array

    def compute_statistics(self, values: Array) -> Array:
        """Map `values` (data sets, observations) to statistics (data sets, cells, percentiles + 1).

        The last statistic is the censored fraction. A censored value is -inf, as is a percentile that depends
        on one.
        """
        censored = values < self.limit
        corrected = np.where(censored, -np.inf, values * self.factor + self.shift)
        result = np.empty((len(values), len(self.cells), len(self.percentiles) + 1))
        for cell_index, cell in enumerate(self.cells):
            result[:, cell_index, :-1] = _compute_percentiles(corrected[:, cell].T, self.percentiles).T
            result[:, cell_index, -1] = censored[:, cell].mean(axis=1)
        return result

    def compare_with_simulations(
        self, observed: Array, simulated: Iterable[Array], level: float
    ) -> pd.DataFrame:
        """Return a row per cell and statistic: observed value, simulated median and `level`% interval."""
        remaining, batch_size = iter(simulated), max(1, _VALUES_PER_BATCH // len(observed))
        batches = iter(lambda: list(itertools.islice(remaining, batch_size)), [])
        samples = np.concatenate([self.compute_statistics(np.array(batch)) for batch in batches])
        low, median, high = _compute_percentiles(samples, [50 - level / 2, 50, 50 + level / 2])
        columns = {
            "observed": self.compute_statistics(observed[None])[0],
            "low": low,
            "median": median,
            "high": high,
        }
        names = [*(f"{percentile:g}%" for percentile in self.percentiles), CENSORED_STATISTIC]
        index = pd.MultiIndex.from_product([range(len(self.cells)), names], names=["cell", "statistic"])
        table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()
        table["outside"] = (table["observed"] < table["low"]) | (table["observed"] > table["high"])
        if not np.isfinite(self.limit).any():
            table = table[table["statistic"] != CENSORED_STATISTIC]
        return table.replace(-np.inf, np.nan)


def _compute_percentiles(values: Array, percentiles: Sequence[float]) -> Array:
    """Return the percentiles along the first axis, by linear interpolation."""
    ordered = np.sort(values, axis=0)
    positions = np.array(percentiles) * (len(values) - 1) / 100
    below, above = ordered[np.floor(positions).astype(np.intp)], ordered[np.ceil(positions).astype(np.intp)]
    differences = np.subtract(above, below, out=np.zeros_like(below), where=np.isfinite(below))
    return np.asarray(below + (differences.T * (positions % 1)).T)
