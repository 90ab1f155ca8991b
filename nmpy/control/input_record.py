"""$INPUT: the labels of the data file's columns."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from nmpy.control.data_spec import RESERVED_LABELS, InputItem, InputSpec
from nmpy.control.input_errors import ErrorCollector, format_spelling_hint, make_input_error
from nmpy.control.options import pop_equals_sign
from nmpy.control.records import ControlRecord
from nmpy.control.terms import RecordTerm, split_terms

MAX_COLUMNS = 2000
LABEL_PATTERN = re.compile(r"[A-Z][A-Z0-9_]*")
_DROP_LABELS = frozenset({"DROP", "SKIP"})


def read_input_record(record: ControlRecord) -> InputSpec:
    """Parse $INPUT. Raises InputError for invalid or duplicate labels, too many columns or no DV."""
    errors = ErrorCollector()
    terms = split_terms(record)
    items = []
    for names in _split_columns(deque(terms)):
        with errors.collect_errors():
            item = _parse_item(names)
            spellings = {name.word: name.text for name in names}
            items.append(replace(item, spelling=spellings.get(item.printed_label, item.printed_label)))
    if len(items) > MAX_COLUMNS:
        errors.add_error(f"$INPUT has at most {MAX_COLUMNS} columns", record.position)
    _check_duplicate_labels(items, errors)
    if not errors and not any(item.label == "DV" and not item.dropped for item in items):
        errors.add_error(
            "$INPUT has no DV", record.position, "Name the column of observations DV, or CONC=DV."
        )
    errors.raise_errors()
    return InputSpec(tuple(items), record.position, has_l1_label=any(term.word == "L1" for term in terms))


def find_input_column(label: str, spec: InputSpec) -> int | None:
    """Return the 0-based column with the label or synonym `label`, or None. Kept columns take precedence."""
    columns = [index for index, item in enumerate(spec.items) if label in (item.label, item.synonym)]
    return min(columns, key=lambda index: spec.items[index].dropped, default=None)


def list_input_labels(spec: InputSpec) -> list[str]:
    """Return every label and synonym, including those of dropped columns."""
    return [name for item in spec.items for name in (item.label, item.synonym) if name]


def _split_columns(remaining: deque[RecordTerm]) -> Iterator[list[RecordTerm]]:
    """Yield the one or two name terms of each column."""
    while remaining:
        term = remaining.popleft()
        if term.text != ",":
            yield [term, remaining.popleft()] if len(remaining) > 1 and pop_equals_sign(remaining) else [term]


def _parse_item(terms: list[RecordTerm]) -> InputItem:
    position = terms[0].position
    names = list(dict.fromkeys(term.word for term in terms if term.word not in _DROP_LABELS))
    if any(term.word in _DROP_LABELS for term in terms):
        return InputItem("".join(names), dropped=True, position=position)
    for term in terms:
        _check_label(term)
    if "L1" in names:
        others = [name for name in names if name != "L1"] or ["L1"]
        return InputItem("ID", None if others == ["ID"] else others[0], position=position)
    if len(names) == 1:
        return InputItem(names[0], position=position)
    label, synonym = sorted(
        names, key=lambda name: (name not in RESERVED_LABELS, name != "DV", name != "TIME")
    )
    if label not in RESERVED_LABELS:
        hint = format_spelling_hint(synonym, sorted(RESERVED_LABELS | _DROP_LABELS))
        raise make_input_error(
            f"one of {label} and {synonym} must be a reserved label, such as DV", position, hint
        )
    return InputItem(label, synonym, position=position)


def _check_label(term: RecordTerm) -> None:
    if not LABEL_PATTERN.fullmatch(term.word):
        hint = "A label is a letter, then letters, digits and underscores."
        raise make_input_error(f"{term.text} cannot be a label", term.position, hint)


def _check_duplicate_labels(items: list[InputItem], errors: ErrorCollector) -> None:
    seen = set()
    for item in items:
        for name in () if item.dropped else filter(None, (item.label, item.synonym)):
            if name in seen:
                errors.add_error(
                    f"two columns are called {name}", item.position, f"Write {name}=DROP for one."
                )
            seen.add(name)
