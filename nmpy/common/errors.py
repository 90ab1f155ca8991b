"""Source positions, diagnostics and the public exception classes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Position:
    """A position in a user's file. `line` and `column` are 1-based; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0
    text: str = ""  # the whole line, as written

    def __str__(self) -> str:
        return ":".join([self.file, *(str(number) for number in (self.line, self.column) if number)])


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One error or notice: its cause (`message`), its `position` and the likely fix (`hint`)."""

    message: str
    position: Position | None = None
    hint: str = ""

    def __str__(self) -> str:
        position = self.position
        lines = [f"{position}: {self.message}" if position else self.message]
        if position and position.text:
            lines.append("    " + position.text.rstrip().replace("\t", " "))
            if position.column:
                lines.append("    " + "^".rjust(position.column))
        if self.hint:
            lines.append("    " + self.hint)
        return "\n".join(lines)


class NmpyError(Exception):
    """Base class of the errors that a user can correct. `diagnostics` has one entry per cause."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class InputError(NmpyError):
    """The control stream or the data are invalid, or request an unsupported feature."""


class RunError(NmpyError):
    """A run on valid input failed before completion."""
