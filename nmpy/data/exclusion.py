"""Records of MDV 100 and 101, which estimation ignores and all other steps read as MDV 0 and 1."""

from dataclasses import replace

import numpy as np

from nmpy.data.dataset import Dataset

MDV_OFFSET = 100


def restore_excluded_records(dataset: Dataset) -> Dataset:
    """Return the data set for simulation and tables, in which a record of MDV 100 is an observation."""
    if not len(dataset.excluded_lines):
        return dataset
    excluded = np.isin(dataset.lines, dataset.excluded_lines)
    return replace(dataset, observed=dataset.observed | (excluded & (dataset.get_column("MDV") == 0)))


def drop_excluded_records(dataset: Dataset) -> Dataset:
    """Return the data set for estimation.

    A subject with only excluded records keeps one unobserved record, so subject indices do not change.
    """
    if not len(dataset.excluded_lines):
        return dataset
    excluded = np.isin(dataset.lines, dataset.excluded_lines)
    first_rows = dataset.starts[:-1]
    kept = ~excluded
    kept[first_rows] |= np.logical_and.reduceat(excluded, first_rows)
    reduced = replace(dataset, observed=dataset.observed & ~excluded, excluded_lines=dataset.lines[:0])
    return reduced.select_rows(np.flatnonzero(kept))
