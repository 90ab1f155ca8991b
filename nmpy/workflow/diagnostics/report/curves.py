"""Predictions on a dense time grid, for smooth curves of selected subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmpy.common.errors import NmpyError
from nmpy.data.dataset import Dataset
from nmpy.workflow.common.fitted_model import FittedModel
from nmpy.workflow.diagnostics.evaluation import evaluate_individuals
from nmpy.workflow.diagnostics.records import AnnotatedRecords

_GRID_POINT_COUNT = 150  # per occasion
_OTHER_EVENT = 2
_DOSE_ITEM_FIELDS = {
    "AMT": "amount",
    "RATE": "rate",
    "II": "interval",
    "ADDL": "additional",
    "SS": "steady_state",
}
_PREDICTION_TOLERANCE = 0.01  # relative


def predict_curves(fitted: FittedModel, records: AnnotatedRecords, rows: pd.DataFrame) -> pd.DataFrame:
    """Return PRED and IPRED on a time grid that spans `rows`, the observations of one endpoint.

    Return `rows` itself if inserting records would change the model's predictions.
    """
    # A time-like data item, such as the time after dose, would be wrong on an inserted record.
    if not records.data.events or fitted.problem.single_subject or _uses_time_like_item(fitted, records):
        return rows
    grid = _build_time_grid(records, rows)
    subjects = np.unique(rows["subject"])
    stored = tuple(
        entry.select_subjects(subjects)
        for entry in fitted.result.conditional_individuals
        if len(entry.ids) == records.data.subject_count
    )
    try:
        columns, _ = evaluate_individuals(
            fitted.problem,
            _build_grid_dataset(records, grid),
            fitted.estimates,
            ["PRED", "CIPRED"],
            1,
            stored,
        )
    except NmpyError:  # for example LOG(0) before absorption starts
        return rows
    grid = grid.assign(PRED=columns["PRED"], IPRED=columns["CIPRED"])
    is_observation = ~grid["added"] & grid["record"].isin(rows.index)
    if not np.allclose(grid.loc[is_observation, "IPRED"], rows["IPRED"], rtol=_PREDICTION_TOLERANCE):
        return rows
    return grid[(is_observation | grid["added"]) & ~columns["is likelihood"]]


def _uses_time_like_item(fitted: FittedModel, records: AnnotatedRecords) -> bool:
    labels = [label for label in records.covariates if label in fitted.problem.data_requirements.code_labels]
    increments = records.frame[["TIME", *labels]].groupby(records.frame["occasion"]).diff()
    increments = increments[increments["TIME"] > 0]
    return any(
        np.isclose(increments[label], increments["TIME"], rtol=0.01).any()
        for label in labels
        if increments[label].nunique() > 2
    )


def _build_time_grid(records: AnnotatedRecords, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the subjects' records merged with grid records, in order.

    A grid record copies the following `record`, which preserves the interval's parameters. Its endpoint items
    come from the observation `template`.
    """
    frame = records.frame.loc[records.frame["subject"].isin(rows["subject"]), ["subject", "occasion", "TIME"]]
    parts = [frame.assign(record=frame.index, template=frame.index, added=False)]
    for occasion, observations in rows.groupby("occasion"):
        occasion_rows = frame[frame["occasion"] == occasion]
        start, end = occasion_rows["TIME"].iloc[0], observations["TIME"].iloc[-1]
        near_events = occasion_rows["TIME"].to_numpy()[:, None] + (end - start) * np.array([0, 1e-4])
        times = np.union1d(np.linspace(start, end, _GRID_POINT_COUNT), near_events)
        times = times[(start < times) & (times < end)]
        added = occasion_rows.iloc[np.searchsorted(occasion_rows["TIME"], times)]
        parts.append(added.assign(TIME=times, record=added.index, template=observations.index[0], added=True))
    return pd.concat(parts).sort_values(
        ["record", "added", "TIME"], ascending=[True, False, True], ignore_index=True
    )


def _build_grid_dataset(records: AnnotatedRecords, grid: pd.DataFrame) -> Dataset:
    source, added = records.data, grid["added"].to_numpy()
    data, template = source.select_rows(grid["record"].to_numpy()), grid["template"].to_numpy()[added]
    assert source.events is not None and data.events is not None
    values: dict[str, ArrayLike] = {"TIME": grid["TIME"][added], "EVID": _OTHER_EVENT, "MDV": 1}
    values |= dict.fromkeys(_DOSE_ITEM_FIELDS, 0)
    copied_labels = {*records.endpoint_items, "CMT"} & {*data.labels}
    values |= {label: source.get_column(label)[template] for label in copied_labels}
    for label in values.keys() & {*data.labels}:
        data.get_column(label)[added] = values[label]
    events = {name: getattr(source.events, name)[template] for name in ("compartment", "predicted")}
    events |= {"time": values["TIME"], "evid": _OTHER_EVENT} | dict.fromkeys(_DOSE_ITEM_FIELDS.values(), 0)
    for name, value in events.items():
        getattr(data.events, name)[added] = value
    return replace(data, observed=data.observed & ~added)
