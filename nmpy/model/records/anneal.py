"""Reader of $ANNEAL."""

import re

from nmpy.control import numbers
from nmpy.control.input_errors import make_input_error
from nmpy.control.records import ControlRecord
from nmpy.control.terms import split_terms
from nmpy.model.semantic.scope import MAX_PARAMETERS

_ENTRY = re.compile(r"(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)(?::(\S+))?")


def read_annealed_variances(record: ControlRecord) -> tuple[tuple[int, float], ...]:
    """Return (1-based ETA number, initial variance or 0 if omitted) pairs. Raises InputError if invalid."""
    terms = list(split_terms(record))
    text = "".join(
        " " * (index > 0 and term.start != terms[index - 1].end) + term.text
        for index, term in enumerate(terms)
    )
    variances: dict[int, float] = {}
    for entry in re.sub(r" ?([-,:]) ?", r"\1", text).split():
        match = _ENTRY.fullmatch(entry)
        variance = numbers.parse_real(match[2], record.position, "a variance") if match and match[2] else 0.0
        if not match or variance < 0:
            hint = "Write ETA numbers and a positive variance, as in 1-3,5:0.3."
            raise make_input_error(f"$ANNEAL cannot contain {entry}", record.position, hint)
        for span in match[1].split(","):
            first, _, last = span.partition("-")
            start = numbers.parse_integer(first, record.position, "an ETA number", 1, MAX_PARAMETERS)
            stop = numbers.parse_integer(
                last or first, record.position, "an ETA number", start, MAX_PARAMETERS
            )
            variances |= dict.fromkeys(range(start, stop + 1), variance)
    return tuple(variances.items())
