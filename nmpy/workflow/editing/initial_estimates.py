"""In-place replacement of the values in $THETA, $OMEGA and $SIGMA, preserving their notation."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, takewhile

import numpy as np

from nmpy.control import option_tables
from nmpy.control.estimates import EntryKind, EstimateEntry, read_entries
from nmpy.control.stream import ProblemRecords
from nmpy.model.parameters import Theta, VarianceBlock
from nmpy.model.problem import Problem
from nmpy.model.records.variances import get_scale_factors

TextEdit = tuple[int, int, str]  # (start offset, end offset, replacement)
ValueProvider = Callable[[set[str]], str | None]  # maps options to the next value; None keeps the old value

_GROUP_PART = re.compile(r"(?i);.*|\(|\)(?:\s*X *\d+)?")
_BOUND_OFFSET = 1e-5  # relative; NONMEM rejects an initial estimate of 0 or on a bound


def rewrite_initial_estimates(text: str, file: str, records: ProblemRecords, problem: Problem) -> str:
    """Return `text` with the initial estimates of `problem`. Fixed values and priors are unchanged."""
    editor, edits = _EstimateEditor(text, file), list[TextEdit]()
    thetas = map(_format_theta_value, problem.thetas)
    for record in records.find_records("THETA"):
        edits += editor.build_edits(
            read_entries(record, option_tables.THETA), lambda _: next(thetas, None), has_bounds=True
        )
    for name, blocks in (("OMEGA", problem.omegas), ("SIGMA", problem.sigmas)):
        distinct_blocks = (block for block in blocks if not block.same)
        for record in records.find_records(name):
            edits += _build_variance_edits(
                editor, read_entries(record, option_tables.VARIANCE), distinct_blocks
            )
    return editor.apply_edits(edits, 0, len(text))


def _build_variance_edits(
    editor: "_EstimateEditor", entries: list[EstimateEntry], blocks: Iterator[VarianceBlock]
) -> list[TextEdit]:
    options = _collect_options(entries)
    if "SAME" in options:
        return []
    if "BLOCK" not in options:
        return editor.build_edits(
            entries,
            lambda entry_options: next(iter(_format_block_values(next(blocks, None), entry_options)), None),
        )
    texts = _format_block_values(next(blocks, None), options)
    if texts and (shorthand := next((entry for entry in entries if entry.text == "VALUES"), None)):
        factor = get_scale_factors(entries)[entries.index(shorthand)]
        values = " ".join(_divide_text(text, factor) for text in texts)
        return [(editor.get_offset(shorthand), editor.find_group_end(shorthand)[1], values)]
    remaining = iter(texts)
    return editor.build_edits(entries, lambda _: next(remaining, None))


def _divide_text(text: str, factor: float) -> str:
    return text if factor == 1 else f"{float(text) / factor:.6G}"


def _undo_scale_option(next_value: ValueProvider, factor: float) -> ValueProvider:
    """Divide each value by `factor`, since SCALE(factor) multiplies it when it is read."""
    return lambda options: (text := next_value(options)) and _divide_text(text, factor)


def _collect_options(entries: Sequence[EstimateEntry]) -> set[str]:
    return {entry.text for entry in entries if entry.kind is EntryKind.OPTION}.union(
        *(_collect_options(entry.children) for entry in entries if entry.kind is EntryKind.GROUP)
    )


def _format_theta_value(theta: Theta) -> str | None:
    if theta.fixed:
        return None
    value = theta.initial
    step = _BOUND_OFFSET * min(abs(value) or 0.1, theta.upper - theta.lower)
    if value >= theta.upper:
        value = theta.upper - step
    elif value <= theta.lower or value == 0:
        value = max(value, theta.lower) + step
    return f"{value:.10G}"


def _format_block_values(block: VarianceBlock | None, options: set[str]) -> list[str]:
    """Return the lower triangle in the parameterisation that `options` specify; empty if fixed."""
    if block is None or block.fixed:
        return []
    matrix = np.array(block.initial)
    sds = np.sqrt(np.diag(matrix))
    if "CHOLESKY" in options:
        values = np.linalg.cholesky(matrix)
    else:
        values = matrix / np.outer(sds, sds) if "CORRELATION" in options else matrix.copy()
        np.fill_diagonal(values, sds if "STANDARD" in options else np.diag(matrix))
    return [f"{value:.6G}" for value in values[np.tril_indices(block.size)]]


class _EstimateEditor:
    def __init__(self, text: str, file: str) -> None:
        self._text, self._file = text, file
        self._line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))

    def get_offset(self, entry: EstimateEntry) -> int:
        return self._line_starts[entry.position.line - 1] + entry.position.column - 1

    def find_group_end(self, entry: EstimateEntry) -> tuple[int, int]:
        """Return the offsets after the closing parenthesis and after any repeat count."""
        depth = 0
        for part in _GROUP_PART.finditer(self._text, self.get_offset(entry)):
            depth += {"(": 1, ")": -1, ";": 0}[part[0][0]]
            if depth == 0 and part[0][0] == ")":
                break
        return part.start() + 1, part.end()

    def apply_edits(self, edits: list[TextEdit], start: int, end: int) -> str:
        pieces = []
        for edit_start, edit_end, text in sorted(edits):
            pieces += [self._text[start:edit_start], text]
            start = edit_end
        return "".join(pieces) + self._text[start:end]

    def build_edits(
        self,
        entries: Sequence[EstimateEntry],
        next_value: ValueProvider,
        inherited_options: set[str] | None = None,
        *,
        has_bounds: bool = False,
    ) -> list[TextEdit]:
        """Return the edits for `entries`. With `has_bounds`, a group of numbers is a value and bounds."""
        leading = _collect_options(list(takewhile(_is_non_value, entries))) | (inherited_options or set())
        edits = []
        for index, (entry, factor) in enumerate(zip(entries, get_scale_factors(entries), strict=True)):
            unscaled = _undo_scale_option(next_value, factor)
            options = leading | _collect_options(list(takewhile(_is_non_value, entries[index + 1 :])))
            if entry.kind is EntryKind.NUMBER:
                edits += self._replace_entry(entry, len(entry.text), unscaled(options))
            elif entry.kind is EntryKind.GROUP:
                edits += self._build_group_edits(entry, unscaled, options, has_bounds)
        return edits

    def _build_group_edits(
        self, group: EstimateEntry, next_value: ValueProvider, options: set[str], has_bounds: bool
    ) -> list[TextEdit]:
        """Expand a repeated group, since its copies now have different values."""
        is_bounded_value = has_bounds and not any(child.kind is EntryKind.GROUP for child in group.children)
        copies = [
            self._replace_bounded_value(group, next_value(options))
            if is_bounded_value
            else self.build_edits(group.children, next_value, options, has_bounds=has_bounds)
            for _ in range(group.repeat_count)
        ]
        if not any(copies):
            return []
        start, (closing_offset, end) = self.get_offset(group), self.find_group_end(group)
        return [(start, end, " ".join(self.apply_edits(edits, start, closing_offset) for edits in copies))]

    def _replace_bounded_value(self, group: EstimateEntry, text: str | None) -> list[TextEdit]:
        children = [child for child in group.children if child.kind is not EntryKind.OPTION]
        if [child.kind for child in children[1:3]] == [EntryKind.COMMA, EntryKind.COMMA]:
            return self._replace_entry(children[1], 1, text and f",{text}")
        numbers = [child for child in children if child.kind is EntryKind.NUMBER]
        value = numbers[len(numbers) > 1 and children[0].kind is EntryKind.NUMBER]
        return self._replace_entry(value, len(value.text), text)

    def _replace_entry(self, entry: EstimateEntry, length: int, text: str | None) -> list[TextEdit]:
        if text is None or entry.position.file != self._file:  # included files are never modified
            return []
        return [(self.get_offset(entry), self.get_offset(entry) + length, text)]


def _is_non_value(entry: EstimateEntry) -> bool:
    return entry.kind not in (EntryKind.NUMBER, EntryKind.GROUP)
