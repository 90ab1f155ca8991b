"""Parsing of Fortran numeric literals."""

import math
import re

from nmpy.common.errors import Position
from nmpy.control.input_errors import make_input_error

NUMBER_PATTERN = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([ED][-+]?[0-9]+)?", re.IGNORECASE)
_MAX_INTEGER = 10**15  # doubles represent every integer up to this exactly


def parse_real(text: str, position: Position, value_name: str) -> float:
    """Parse `text` as a finite number. Otherwise raise InputError, whose message cites `value_name`."""
    if not NUMBER_PATTERN.fullmatch(text):
        raise make_input_error(f"{value_name} needs a number, not {text}", position)
    value = float(text.upper().replace("D", "E"))
    if math.isinf(value):
        raise make_input_error(f"{text} is too large for {value_name}", position)
    return value


def parse_integer(
    text: str, position: Position, value_name: str, minimum: int = 0, maximum: int = _MAX_INTEGER
) -> int:
    """Parse `text` as an integer from `minimum` to `maximum` inclusive. Otherwise raise InputError."""
    value = parse_real(text, position, value_name)
    if not value.is_integer() or value < minimum:
        raise make_input_error(
            f"{value_name} needs a whole number of at least {minimum}, not {text}", position
        )
    if value > maximum:
        raise make_input_error(f"{value_name} is at most {maximum}, not {text}", position)
    return int(value)
