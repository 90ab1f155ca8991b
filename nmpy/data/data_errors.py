"""Data errors, each reported once, at the first affected record."""

from collections.abc import Callable

import numpy as np

from nmpy.common.arrays import Mask
from nmpy.common.errors import Diagnostic, InputError, Position

# Maps a record index and an item label to the cell's position and a description such as "WT is NA".
CellDescriber = Callable[[int, str], tuple[Position, str]]


def report_first_record(
    mask: Mask, describe: CellDescriber, label: str, cause: str, hint: str = ""
) -> list[Diagnostic]:
    """Return one diagnostic, for the first record in `mask`, or none if `mask` selects no record.

    `cause` is appended to a cell description such as "WT is NA".
    """
    count = int(np.count_nonzero(mask))
    if not count:
        return []
    position, statement = describe(int(mask.argmax()), label)
    count_note = f" (the first of {count} such records)" if count > 1 else ""
    return [Diagnostic(statement + cause + count_note, position, hint)]


class DataErrorCollector:
    """Collects independent data errors, so that one run reports them all."""

    def __init__(self, describe: CellDescriber) -> None:
        self._describe = describe
        self._diagnostics: list[Diagnostic] = []

    def add_error(self, mask: Mask, label: str, cause: str, hint: str = "") -> None:
        """Add an error about item `label` if `mask`, of shape (record_count,), selects any record."""
        self._diagnostics += report_first_record(mask, self._describe, label, cause, hint)

    def raise_errors(self) -> None:
        """Raise one InputError with all diagnostics, sorted by line. Does nothing if there are none."""
        if self._diagnostics:
            raise InputError(
                *sorted(self._diagnostics, key=lambda error: error.position.line if error.position else 0)
            )
