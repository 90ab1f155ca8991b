"""The CTYPE convergence test: no linear regression over the latest iterations has a significant slope."""

from collections import deque

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.estimation.em.settings import EmSettings
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.results.parameters import Estimates

_WITH_VARIANCES, _WITH_COVARIANCES = 2, 3  # values of CTYPE
_MIN_HISTORY_LENGTH = 3
_OBJECTIVE_TOLERANCE = 1e-2


class ConvergenceTest:
    """Ignores a significant slope that is too small to change the first `digits` significant digits."""

    def __init__(self, settings: EmSettings, space: ParameterSpace, digits: int) -> None:
        self._settings, self._tolerance = settings, 10.0**-digits
        self.is_active = 1 <= settings.ctype <= _WITH_COVARIANCES
        initial = space.initial
        omega = np.eye(len(initial.omega)) * (settings.ctype == _WITH_VARIANCES) + (
            settings.ctype == _WITH_COVARIANCES
        )
        is_tested = (
            Estimates(np.ones_like(initial.theta), omega, np.ones_like(initial.sigma)).flatten_values() > 0
        )
        self._indices = space.free_indices[is_tested[space.free_indices] & (not settings.eonly)]
        self._names = [initial.names[index] for index in self._indices]
        self._history: deque[Array] = deque(maxlen=max(settings.citer, _MIN_HISTORY_LENGTH))
        self._iteration_count = 0
        self.unconverged_parameters: tuple[str, ...] = ()  # the parameters that failed the last test

    def check_convergence(self, estimates: Estimates, objective: float) -> bool:
        """Record an iteration and return whether the test passes. Call once per iteration."""
        self._iteration_count += 1
        if not self.is_active or self._iteration_count % self._settings.cinterval:
            return False
        self._history.append(np.append(estimates.flatten_values()[self._indices], objective))
        if len(self._history) != self._history.maxlen:
            return False
        history = np.array(self._history)
        negligible_ranges = np.append(self._tolerance * np.abs(history[-1, :-1]), _OBJECTIVE_TOLERANCE)
        significance_level = self._settings.calpha / history.shape[1]  # by Bonferroni's correction
        has_trend = _has_slope(history, significance_level)
        # An exponential decrease fits a line too poorly to be significant, so test its ranks too.
        has_trend[-1] |= _has_slope(
            history[:, -1:].argsort(axis=0).argsort(axis=0).astype(float), significance_level
        )[0]
        has_trend &= np.ptp(history, axis=0) > negligible_ranges
        self.unconverged_parameters = tuple(
            name for name, is_unconverged in zip(self._names, has_trend, strict=False) if is_unconverged
        )
        return not has_trend.any()


def _has_slope(series: Array, significance_level: float) -> Mask:
    """Return, per column of `series`, whether a two-sided t test finds a nonzero slope."""
    # Equivalent to scipy.stats.linregress, which takes five times as long to import as scipy.special (1 s).
    from scipy.special import stdtrit

    times, degrees_of_freedom = np.arange(len(series)) - (len(series) - 1) / 2, len(series) - 2
    offsets = series - series.mean(axis=0)
    slopes = times @ offsets / (times @ times)
    errors = np.sqrt(
        ((offsets - np.outer(times, slopes)) ** 2).sum(axis=0) / degrees_of_freedom / (times @ times)
    )
    return np.asarray(np.abs(slopes) > stdtrit(degrees_of_freedom, 1 - 0.5 * significance_level) * errors)
