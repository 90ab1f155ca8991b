"""Bias and precision of predictions, after Sheiner and Beal (1981). Subjects are the independent units."""

import math
from typing import NamedTuple

import pandas as pd

_CONFIDENCE_LEVEL = 0.95


class IntervalEstimate(NamedTuple):
    """A point estimate with its 95% confidence interval and p-value; NaN where undefined."""

    value: float
    low: float
    high: float
    p: float  # two-sided, of a true mean of zero unless stated otherwise


def estimate_clustered_mean(values: pd.Series, subjects: pd.Series) -> IntervalEstimate:
    """Return the mean with a t interval from the sandwich variance, clustered by `subjects`.

    With balanced data this equals the t test of the subject means.
    """
    from scipy.special import stdtr, stdtrit

    values = values.dropna()
    mean = float(values.mean())
    sums = (values - mean).groupby(subjects).sum()
    if len(sums) < 2 or not sums.any():
        return IntervalEstimate(mean, math.nan, math.nan, math.nan)
    degrees_of_freedom = len(sums) - 1
    standard_error = math.sqrt(len(sums) / degrees_of_freedom * (sums**2).sum()) / len(values)
    half_width = float(stdtrit(degrees_of_freedom, (1 + _CONFIDENCE_LEVEL) / 2)) * standard_error
    return IntervalEstimate(
        mean,
        mean - half_width,
        mean + half_width,
        2 * float(stdtr(degrees_of_freedom, -abs(mean) / standard_error)),
    )


def estimate_clustered_sd(values: pd.Series, subjects: pd.Series) -> IntervalEstimate:
    """Return the sample SD, with a delta-method t interval for its logarithm. `p` tests SD = 1."""
    sd = float(values.std())
    if not sd > 0:
        return IntervalEstimate(sd, math.nan, math.nan, math.nan)
    squares = (values - values.mean()) ** 2
    # Each value's influence on log(SD), shifted so that their mean is log(SD).
    logarithm = estimate_clustered_mean(math.log(sd) + (squares / squares.mean() - 1) / 2, subjects)
    return IntervalEstimate(sd, math.exp(logarithm.low), math.exp(logarithm.high), logarithm.p)


def summarise_prediction_errors(
    predicted: pd.Series, observed: pd.Series, subjects: pd.Series
) -> list[dict[str, object]]:
    """Return table rows of the mean and RMS of `predicted - observed`, absolute and relative.

    Relative errors omit non-positive observations.
    """
    errors = predicted - observed
    rows = []
    for kind, values in (
        ("error", errors),
        ("relative error (%)", 100 * errors / observed.where(observed > 0)),
    ):
        bias, mse = estimate_clustered_mean(values, subjects), estimate_clustered_mean(values**2, subjects)
        rmse = [math.sqrt(max(value, 0)) for value in mse[:3]]
        for measure, estimate in ((f"mean {kind}", bias[:3]), (f"root mean squared {kind}", rmse)):
            columns = dict(zip(("value", "95% low", "95% high"), estimate, strict=True))
            rows.append({"measure": measure, "observations": values.count(), **columns})
    return rows
