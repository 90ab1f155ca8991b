"""Collects independent errors of a control stream, so that one InputError reports them all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from nmpy.common.errors import Diagnostic, InputError, Position

MAX_ERROR_COUNT = 50


def make_input_error(message: str, position: Position | None, hint: str = "") -> InputError:
    """Return, without raising it, an InputError with one diagnostic."""
    return InputError(Diagnostic(message, position, hint))


def find_closest_match(word: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate most similar to upper-cased `word`, or None if none is similar."""
    from difflib import get_close_matches  # imported only on the error path

    return next(iter(get_close_matches(word.upper(), list(candidates), n=1)), None)


def format_spelling_hint(word: str, candidates: Iterable[str]) -> str:
    """Return a hint that names the candidate most similar to `word`, or "" if none is similar."""
    match = find_closest_match(word, candidates)
    return f"Did you mean {match}?" if match else ""


class ErrorCollector:
    """Accumulates distinct diagnostics, and raises them on reaching `MAX_ERROR_COUNT` to bound the work."""

    def __init__(self) -> None:
        self._diagnostics: dict[Diagnostic, None] = {}

    def __len__(self) -> int:
        return len(self._diagnostics)

    def add_error(self, message: str, position: Position | None, hint: str = "") -> None:
        """Add one diagnostic. Raises InputError if that reaches `MAX_ERROR_COUNT`."""
        self.add_exception(make_input_error(message, position, hint))

    def add_exception(self, error: InputError) -> None:
        """Add the diagnostics of `error`. Raises InputError if that reaches `MAX_ERROR_COUNT`."""
        self._diagnostics |= dict.fromkeys(error.diagnostics)
        if len(self._diagnostics) >= MAX_ERROR_COUNT:
            self.raise_errors()

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Catch and add an InputError raised in the `with` block; execution continues after the block."""
        try:
            yield
        except InputError as error:
            self.add_exception(error)

    def raise_errors(self) -> None:
        """Raise one InputError with all diagnostics, sorted by position. Does nothing if there are none."""
        if self._diagnostics:
            raise InputError(*sorted(self._diagnostics, key=_get_sort_key))


def _get_sort_key(diagnostic: Diagnostic) -> tuple[str, int, int]:
    position = diagnostic.position or Position("")
    return position.file, position.line, position.column
