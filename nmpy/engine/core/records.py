"""Conversion of a data set to the arrays that the engine reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.data.dataset import Dataset
from nmpy.engine.core.model_data import RECORD_DTYPE


def build_data_matrix(dataset: Dataset, labels: Sequence[str]) -> Array:
    """Return an array of shape (record count, len(labels)).

    DV is zero if the data set lacks it, which is allowed for simulation and table output.
    """
    data = np.zeros((len(dataset.values), len(labels)))
    for index, label in enumerate(labels):
        if label != "DV" or label in dataset.labels:
            data[:, index] = dataset.get_column(label)
    return data


def build_record_table(
    dataset: Dataset, l2_groups: NDArray[np.int64], guarded_data: Array
) -> NDArray[np.void]:
    """Return one RECORD_DTYPE element per record.

    `guarded_data` holds the columns KernelLayout.guarded_columns; a change in them increments
    `input_version`.
    """
    records = np.zeros(len(dataset.values), RECORD_DTYPE)
    if (events := dataset.events) is not None:
        for name in ("time", "amount", "rate", "interval", "evid", "steady_state", "compartment", "call"):
            records[name] = getattr(events, name)
        records["additional_dose_count"] = events.additional
        records["prediction_compartment"] = events.predicted
    records["is_observed"] = dataset.observed
    records["l2_group"] = l2_groups
    if "RPT_" in dataset.labels:
        records["repetition_series"] = dataset.get_column("RPT_")
    records["input_version"][1:] = np.cumsum((guarded_data[1:] != guarded_data[:-1]).any(axis=1))
    return records


def compute_l2_groups(dataset: Dataset) -> NDArray[np.int64]:
    """Return each record's 1-based L2 group number. Records of a group share their EPSs.

    Without an L2 item, each record is its own group.
    """
    is_group_start = np.zeros(len(dataset.values), dtype=bool)
    if "L2" in dataset.labels:
        is_group_start[1:] = np.diff(dataset.get_column("L2")) != 0
    else:
        is_group_start[:] = True
    is_group_start[dataset.starts[:-1]] = True
    return np.cumsum(is_group_start)
