"""Fixed-width files that $DATA describes with a Fortran format."""

import re
from dataclasses import dataclass

from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.data_spec import DataSpec

_MAX_LENGTH = 100_000  # of a format with its repeat counts expanded
_GROUP = re.compile(r"(\d{0,6})\(([^()]*)\)")
_NUMBER_FIELD = re.compile(r"(\d{0,4})[DEFG]([1-9]\d{0,3})(?:\.(\d{1,2}))?")
_POSITION_DESCRIPTOR = re.compile(r"(\d{0,4})X|T([1-9]\d{0,3})")


@dataclass(frozen=True)
class FormatField:
    """The location of one item in a fixed-width record. `start` (0-based) and `width` are in characters."""

    line: int  # within the record, from 0
    start: int
    width: int
    decimals: int  # implied where the cell has no point


def parse_format(spec: DataSpec, item_count: int) -> list[FormatField]:
    """Return `item_count` fields. Raises InputError for an unsupported descriptor or too few fields."""
    fields: list[FormatField] = []
    line = start = 0
    for descriptor in _expand_descriptors(spec):
        if descriptor == "/":
            line, start = line + 1, 0
        elif match := _POSITION_DESCRIPTOR.fullmatch(descriptor):
            start = int(match[2]) - 1 if match[2] else start + int(match[1] or 1)
        elif match := _NUMBER_FIELD.fullmatch(descriptor):
            for _ in range(min(int(match[1] or 1), item_count - len(fields))):
                fields.append(FormatField(line, start, int(match[2]), int(match[3] or 0)))
                start += int(match[2])
        else:
            raise _make_format_error(
                spec, f"the format code {descriptor} cannot read data", "Use F, E, X, T and /."
            )
    if len(fields) < item_count:
        raise _make_format_error(
            spec, f"the format has {len(fields)} fields for the {item_count} items of $INPUT"
        )
    return fields


def convert_to_delimited(text: str, fields: list[FormatField], comment: str) -> str:
    """Return `text` with each record's fields comma-separated on its first line. Line numbers are kept."""
    line_count = fields[-1].line + 1
    lines = [
        "".join(f"(?=.{{0,{field.start}}}+(.{{0,{field.width}}}))" for field in fields if field.line == line)
        for line in range(line_count)
    ]
    skipped = " *[A-Za-z@#]" if comment == "@" else re.escape(comment)
    record = re.compile(rf"^(?!{skipped}| *FIN *$|\Z)" + ".*\n?".join(lines) + ".*", re.MULTILINE)

    def join_fields(match: re.Match[str]) -> str:
        return ",".join(match.groups()) + "\n" * match[0].count("\n")

    # Fortran ignores spaces in a field. Separators in one must not shift the others.
    text = re.sub(r'[\x00-\t\v-\x1f,;"]', "?", text.removesuffix("\n"))
    return record.sub(join_fields, text).replace(" ", "") + "\n"


def _expand_descriptors(spec: DataSpec) -> list[str]:
    def repeat_group(group: re.Match[str]) -> str:
        count = int(group[1] or 1)
        if len(group.string) + count * len(group[0]) > _MAX_LENGTH:
            raise _make_format_error(spec, f"the format is longer than the limit of {_MAX_LENGTH} characters")
        return f",{group[2]}," * count

    text = "".join((spec.format or "").upper().split())
    while _GROUP.search(text):
        text = _GROUP.sub(repeat_group, text, count=1)
    return re.findall(r"/|[^,/]+", text)


def _make_format_error(spec: DataSpec, message: str, hint: str = "") -> InputError:
    return InputError(Diagnostic(message, spec.position, hint))
