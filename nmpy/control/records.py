"""Control records, as lines with source positions."""

from dataclasses import dataclass, replace

from nmpy.common.errors import Position


@dataclass(frozen=True)
class RecordLine:
    """One line of a record. The record name is replaced by spaces, so `text` keeps the file's columns."""

    text: str  # without the comment; a verbatim line, which starts with ", is whole
    position: Position
    comment: str = ""  # what follows the semicolon

    def get_position(self, offset: int) -> Position:
        """Return the source position of `text[offset]`."""
        return replace(self.position, column=offset + 1)


@dataclass(frozen=True)
class ControlRecord:
    """One record, from its $ to the start of the next record."""

    name: str  # in full and without the $, such as PK or SUBROUTINES
    lines: tuple[RecordLine, ...]  # at least the line of the name; blank and comment lines are kept
    position: Position
