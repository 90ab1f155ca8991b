"""The data reader's input (a model's requirements) and output (flat arrays)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Flag, auto

import numpy as np
from numpy.typing import NDArray

from nmpy.common.errors import Diagnostic


@dataclass(frozen=True)
class CompartmentRules:
    """The compartments that PREDPP's items may refer to. Numbers are 1-based; the output is `count + 1`."""

    count: int
    default_dose: int
    default_observation: int
    dosable: frozenset[int]
    may_turn_off: frozenset[int]
    modelled_rate: frozenset[int]  # those with an Rn in the code
    modelled_duration: frozenset[int]  # those with a Dn
    initially_off: frozenset[int] = frozenset()


class RecordUsage(Flag):
    """The records on which the code's result depends on an item's value."""

    NONE = 0
    FIRST = auto()  # of a subject, or a reset
    OBSERVATIONS = auto()
    ALL = auto()


@dataclass(frozen=True)
class DataRequirements:
    """What a model requires of its data set."""

    code_labels: frozenset[str]  # the items that the code reads
    reported_labels: frozenset[str]  # those that are only tabled or plotted
    compartments: CompartmentRules | None  # None for $PRED
    single_subject: bool = False
    fitted: bool = True  # False when no objective depends on DV: no estimation, or simulated first
    record_usage: Mapping[str, RecordUsage] = field(
        default_factory=dict, compare=False
    )  # of `code_labels`; else ALL
    requires_dv: bool = False  # a search fits DV, so a column that is empty throughout is an error
    ignores_mdv_100: bool = True  # False with MDVI1=1, by which estimation reads records of MDV 100 and 101


@dataclass(frozen=True)
class EventItems:
    """PREDPP's items, validated and with defaults applied. Each array has shape (record_count,)."""

    time: NDArray[np.float64]
    evid: NDArray[np.int32]
    amount: NDArray[np.float64]
    rate: NDArray[np.float64]
    interval: NDArray[np.float64]  # II
    additional: NDArray[np.int32]  # ADDL
    steady_state: NDArray[np.int32]  # SS
    compartment: NDArray[np.int32]  # CMT with the default compartment applied; negative turns off
    predicted: NDArray[np.int32]  # the compartment whose scaled amount is F on this record
    call: NDArray[np.int32]  # the CALL item, else 0


@dataclass(frozen=True)
class Dataset:
    """The records that a problem keeps, in file order."""

    file: str
    labels: tuple[
        str, ...
    ]  # of the kept items, then the generated EVID, MDV and .ID.; keyed by reserved label
    synonyms: Mapping[str, str]  # the user's other label for an item, to its label above
    values: NDArray[np.float64]  # C-contiguous, records by labels
    lines: NDArray[np.int64]  # each record's line in the file
    starts: NDArray[np.int64]  # each subject's first record, then the number of records
    observed: NDArray[np.bool_]  # MDV is 0, and estimation reads the record
    events: EventItems | None  # None for $PRED
    notices: tuple[Diagnostic, ...] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)  # rows removed, by the filter as written
    misdat: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # what MISDAT made 0; else 0
    next_row: int | None = None  # the number of file lines consumed; None if the whole file was requested
    # The lines that estimation ignores, by MDV 100 or 101. `values` holds their MDV as 0 or 1.
    excluded_lines: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def get_column(self, label: str) -> NDArray[np.float64]:
        """Return a view of item or synonym `label`, shape (record_count,). Raises ValueError if absent."""
        return self.values[:, self.labels.index(self.synonyms.get(label, label))]

    def restore_misdat(self, columns: Mapping[str, NDArray[np.float64]]) -> dict[str, NDArray[np.float64]]:
        """Return `columns` with the MISDAT values restored, for tables. All other steps read them as 0."""
        return {
            label: np.where(column == 0, self.misdat[label], column) if label in self.misdat else column
            for label, column in columns.items()
        }

    def select_rows(self, rows: NDArray[np.intp], starts: NDArray[np.int64] | None = None) -> "Dataset":
        """Return a copy with the records at indices `rows`, which may repeat, and the subjects `starts`.

        Without `starts`, `rows` must ascend; records keep their subjects, and empty subjects are dropped.
        """
        events = self.events and EventItems(
            *(getattr(self.events, item.name)[rows] for item in fields(EventItems))
        )
        return replace(
            self,
            values=self.values[rows],
            lines=self.lines[rows],
            starts=np.unique(np.searchsorted(rows, self.starts)) if starts is None else starts,
            observed=self.observed[rows],
            events=events,
            misdat={label: column[rows] for label, column in self.misdat.items()},
        )

    def select_subjects(self, subjects: NDArray[np.intp]) -> "Dataset":
        """Return a copy with the 0-based `subjects` in order. A repeated index gives separate subjects."""
        sizes = np.diff(self.starts)[subjects]
        starts = np.r_[0, sizes.cumsum()]
        rows = np.repeat(self.starts[subjects] - starts[:-1], sizes) + np.arange(starts[-1])
        return self.select_rows(rows, starts)

    @property
    def subject_count(self) -> int:
        return len(self.starts) - 1
