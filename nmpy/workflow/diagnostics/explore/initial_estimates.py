"""Approximate initial estimates from a naive pooled fit and from non-compartmental analysis (NCA)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nmpy.model.methods import Method
from nmpy.model.steps import Estimation
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.estimation import EstimationResult
from nmpy.results.initial_estimates import get_initial_estimates
from nmpy.workflow.common.fitted_model import LoadedModel
from nmpy.workflow.diagnostics.doses import TIME_AFTER_DOSE

NCA_MEASURES = ["Cmax", "Tmax", "AUC to last", "half-life", "AUC", "extrapolated (%)", "CL/F", "Vz/F"]
_TERMINAL_POINT_COUNT = 3


def fit_naive_pooled(model: LoadedModel, threads: int | None) -> EstimationResult:
    """Fit the model with OMEGA fixed at zero and no prior. Raise NmpyError on failure."""
    problem = model.problem
    step = Estimation()
    if problem.estimations:
        last_step = problem.estimations[-1]
        step = replace(step, likelihood=last_step.likelihood, laplace=last_step.laplace)
        step = replace(step, method=Method.CONDITIONAL) if last_step.laplace else step
    omegas = tuple(
        replace(block, initial=((0.0,) * block.size,) * block.size, fixed=True) for block in problem.omegas
    )
    pooled = replace(problem, prior=None)
    if not problem.single_subject:
        pooled = replace(pooled, omegas=omegas)
    with BoundModel(pooled, model.data, threads) as bound_model:
        return bound_model.fit(get_initial_estimates(pooled), [step])[0]


def select_first_dose_profiles(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the concentrations between each subject's first and second dose, unless at steady state.

    `bolus` marks a bolus into the observed compartment. Zeros are kept only before absorption starts.
    """
    profiles = rows[(rows["dose number"] == 1) & (rows["steady state"] == 0) & (rows["last dose"] > 0)]
    pairs = zip(profiles["bolus compartment"], profiles["prediction"], strict=True)
    is_bolus = np.array([target in prediction.compartments for target, prediction in pairs], bool)
    profiles = profiles.assign(time=profiles[TIME_AFTER_DOSE], bolus=is_bolus)
    is_positive = profiles["DV"] > 0
    is_leading_zero = (
        (profiles["DV"] == 0) & ~is_bolus & (is_positive.groupby(profiles["subject"]).cumsum() == 0)
    )
    profiles = profiles[is_positive | is_leading_zero]
    columns = {"DV": "mean", "ID": "first", "last dose": "first", "bolus": "first"}
    return profiles.groupby(["subject", "time"]).agg(columns).reset_index()


def compute_nca(profiles: pd.DataFrame) -> pd.DataFrame:
    """Return NCA_MEASURES, in the data's units, for each subject with three declining terminal points.

    The points must follow the peak, or may include it after a bolus. AUC uses the linear-up/log-down rule.
    """
    subjects = profiles.groupby("subject")
    peaks = profiles.loc[subjects["DV"].idxmax()].set_index("subject")
    tail = subjects.tail(_TERMINAL_POINT_COUNT)
    peak_time = tail["subject"].map(peaks["time"])
    tail = tail[(tail["time"] > peak_time) | (tail["bolus"] & (tail["time"] == peak_time))]
    terminal_rate = -_compute_log_slopes(tail, _TERMINAL_POINT_COUNT)
    auc_last = _compute_interval_aucs(profiles).groupby(profiles["subject"]).sum()
    auc_infinity = auc_last + subjects["DV"].last() / terminal_rate.where(terminal_rate > 0)
    clearance = peaks["last dose"] / auc_infinity
    measures = [
        peaks["DV"],
        peaks["time"],
        auc_last,
        np.log(2) / terminal_rate,
        auc_infinity,
        100 * (1 - auc_last / auc_infinity),
    ]
    columns = dict(zip(NCA_MEASURES, [*measures, clearance, clearance / terminal_rate], strict=True))
    return (
        pd.DataFrame({"ID": peaks["ID"], "dose": peaks["last dose"], **columns})
        .dropna()
        .reset_index(drop=True)
    )


def _compute_log_slopes(points: pd.DataFrame, count: int) -> pd.Series:
    """Return the least-squares slope of log DV on time for each subject with `count` points."""
    subjects = points["subject"]
    time = points["time"] - points["time"].groupby(subjects).transform("mean")
    logarithms = np.log(points["DV"].where(points["DV"] > 0))
    slopes = (time * logarithms).groupby(subjects).sum() / (time**2).groupby(subjects).sum()
    return pd.Series(slopes[time.groupby(subjects).size() == count])


def _compute_interval_aucs(profiles: pd.DataFrame) -> pd.Series:
    """Return the AUC since the previous point. DV at time 0 is zero, or back-extrapolated after a bolus."""
    subjects, time, current = profiles.groupby("subject"), profiles["time"], profiles["DV"]
    early_slope = (
        profiles["subject"].map(_compute_log_slopes(subjects.head(2), 2)).astype(float).clip(upper=0)
    )
    start = (current * np.exp(-early_slope * time)).where(profiles["bolus"], 0.0)
    previous = subjects["DV"].shift().fillna(start)
    logarithmic_mean = (previous - current) / np.log((previous / current).where(previous > current))
    return pd.Series(
        logarithmic_mean.fillna((previous + current) / 2) * (time - subjects["time"].shift().fillna(0))
    )
