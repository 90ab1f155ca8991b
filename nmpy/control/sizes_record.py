"""Parser of $SIZES. nmpy allocates dynamically, but abbreviated code may use the sizes in declarations."""

from collections import deque
from collections.abc import Sequence

from nmpy.control import numbers
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import pop_equals_sign
from nmpy.control.records import ControlRecord
from nmpy.control.terms import split_terms


def read_sizes(records: Sequence[ControlRecord], errors: ErrorCollector) -> dict[str, int]:
    """Return the absolute value of each size by its upper-case name. Errors are added to `errors`."""
    sizes = {}
    for record in records:
        with errors.collect_errors():
            remaining = deque(term for term in split_terms(record) if term.text != ",")
            while remaining:
                name = remaining.popleft()
                if not pop_equals_sign(remaining) or not remaining:
                    raise make_input_error("$SIZES takes pairs such as LVR=50", name.position)
                value = remaining.popleft()
                sizes[name.word] = abs(int(numbers.parse_real(value.text, value.position, name.word)))
    return sizes
