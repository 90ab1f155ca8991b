"""Reads verbatim Fortran. Lines that only tune NONMEM are dropped, and plain assignments are kept."""

import re
from contextlib import suppress

from nmpy.common.errors import InputError
from nmpy.control.code.statement_parser import parse_statement
from nmpy.control.code.statement_text import StatementText
from nmpy.control.code.syntax import AssignmentNode
from nmpy.control.options import make_unsupported_error

_COMMENT = re.compile(r'"([C*"]|\s*[!;])', re.I)
_SECTION = re.compile(r"(FIRST|MAIN|LAST)?", re.I)
_DECLARES_GLOBALS = re.compile(r"USE\s+\w+\s*(,|$)|COMMON\s*/\s*PRCOMG\s*/", re.I)
_INTEGERS = re.compile(r"INTEGER\b(?:\s*\(.*?\))?(?P<names>[\s\w,:]*)", re.I)
_INTEGER_DIVISION = re.compile(r"(?<![\w.])[0-9]+\s*/\s*[0-9]+(?![\w.])")
_STEP_LIMITS = frozenset({"IMAX", "MXSTEP", "MXSTP0", "MXSTP01", "IDUM1", "IDUM2", "IDUM4", "IDUM5"})


class VerbatimReader:
    """Reads the verbatim lines of one record in order."""

    def __init__(self) -> None:
        self._globals: set[str] = set()  # NONMEM's internal variables imported so far
        self._has_lines = self._uses_modules = self._is_last = False

    @property
    def allows_undefined(self) -> bool:
        """Whether an undefined name is legal and cannot be one of NONMEM's own variables."""
        return self._has_lines and not self._uses_modules

    def read_line(self, statement: StatementText) -> AssignmentNode | None:
        """Return the assignment in `statement`, or None if it is dropped. Raise InputError if unsupported."""
        code = re.split("[!;]", statement.text[1:])[0].rstrip()
        line = statement.slice_text(len(code) - len(code.lstrip()) + 1, len(code) + 1)
        if _COMMENT.match(statement.text):
            return None
        self._has_lines = True
        if _SECTION.fullmatch(line.text):
            self._is_last |= line.text.upper() == "LAST"
            return None
        if _DECLARES_GLOBALS.match(line.text):
            self._uses_modules |= line.text.upper().startswith("USE")
            self._globals |= _collect_words(line.text)
            return None
        integers = _INTEGERS.fullmatch(line.text)
        if integers and _collect_words(integers["names"]) <= self._globals | _STEP_LIMITS:
            return None
        return self._parse_assignment(line)

    def _parse_assignment(self, line: StatementText) -> AssignmentNode | None:
        parsed = None
        with suppress(InputError):
            parsed = parse_statement(line)
        if not isinstance(parsed, AssignmentNode):
            hint = "nmpy compiles no Fortran: it takes only plain assignments and lines that tune NONMEM."
            raise make_unsupported_error("this verbatim code", line.get_position(), hint)
        if division := _INTEGER_DIVISION.search(line.text):
            hint = "Fortran drops the remainder here. Write the value that you mean."
            raise make_unsupported_error(
                "integer division in verbatim code", line.get_position(division.start()), hint
            )
        name = parsed.target.name
        if self._is_last and name in ("F", "Y"):  # NONMEM has already copied Y to F
            raise make_unsupported_error(
                f'assigning {name} after "LAST', line.get_position(), "Assign Y in abbreviated code."
            )
        if name not in self._globals or name == "IERPRD":
            return parsed
        if name in _STEP_LIMITS:
            return None
        raise make_unsupported_error(f"setting NONMEM's internal variable {name}", line.get_position())


def _collect_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.upper()))
