"""The items XVID1 to XVID5, by which one data record represents several events."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.data.dataset import Dataset

_XVID_LABELS = tuple(f"XVID{number}" for number in range(1, 6))
_END_MARKER = -1
_DOSE_EVIDS = (1, 4)


def expand_repeated_records(dataset: Dataset) -> tuple[Dataset, NDArray[np.intp] | None]:
    """Return a data set with one record per event, and the row that tables show for each input record.

    Without XVID items, returns `dataset` itself and None. Raises InputError for an invalid XVID value.
    """
    labels = [label for label in _XVID_LABELS if label in dataset.labels]
    if dataset.events is None or not labels:
        return dataset, None
    xvid_values = np.column_stack([dataset.get_column(label) for label in labels])
    used = np.logical_and.accumulate(xvid_values != _END_MARKER, axis=1)
    xvid_values[:, 0] = np.where(used[:, 0], xvid_values[:, 0], dataset.events.evid)
    used[:, 0] = True
    source_rows, evid = np.nonzero(used)[0], xvid_values[used]
    invalid = ~np.isin(evid, range(5)) | (
        np.isin(evid, _DOSE_EVIDS) & ~np.isin(dataset.events.evid[source_rows], _DOSE_EVIDS)
    )
    if invalid.any():
        position = Position(dataset.file, int(dataset.lines[source_rows[invalid.argmax()]]))
        raise InputError(
            Diagnostic("an XVID must be -1 or an EVID, and a dose only on a dose record", position)
        )
    expanded = dataset.select_rows(source_rows)
    assert expanded.events is not None
    expanded.values[:, dataset.labels.index("EVID")] = evid
    expanded.values[evid != 0, dataset.labels.index("MDV")] = 1
    expanded = replace(
        expanded,
        observed=expanded.observed & (evid == 0),
        events=replace(expanded.events, evid=evid.astype(np.int32)),
    )
    table_rows = np.searchsorted(source_rows, np.arange(len(dataset.values)))
    matching_rows = np.flatnonzero(evid == dataset.events.evid[source_rows])
    table_rows[source_rows[matching_rows]] = matching_rows
    return expanded, table_rows
