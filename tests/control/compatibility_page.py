"""Generates docs/compatibility.md from the option tables. Run this file to rewrite the page."""

from itertools import groupby
from pathlib import Path

from nmpy.control import option_tables
from nmpy.control.code import record_options
from nmpy.control.options import MIN_ABBREVIATION_LENGTH, SupportLevel, find_option

PAGE_PATH = Path(__file__).parents[2] / "docs" / "compatibility.md"

TABLES = {
    "Records": option_tables.RECORDS,
    "`$DATA`": option_tables.DATA,
    "`$SUBROUTINES`": record_options.SUBROUTINES_OPTIONS,
    "`$MODEL`": record_options.MODEL_OPTIONS,
    "`$MODEL`: a compartment": record_options.COMPARTMENT_ATTRIBUTES,
    "`$ABBREVIATED`": record_options.ABBREVIATED_OPTIONS,
    "`$THETA`": option_tables.THETA,
    "`$OMEGA` and `$SIGMA`": option_tables.VARIANCE,
    "`$PRIOR`": option_tables.PRIOR,
    "`$ETAS` and `$PHIS`": option_tables.ETAS,
    "`$MSFI`": option_tables.MSFI,
    "`$SIMULATION`": option_tables.SIMULATION,
    "`$SIMULATION`: a random source": option_tables.RANDOM_SOURCE,
    "`$ESTIMATION`": option_tables.ESTIMATION,
    "`$COVARIANCE`": option_tables.COVARIANCE,
    "`$TABLE`": option_tables.TABLE,
    "`$SCATTERPLOT`": option_tables.SCATTERPLOT,
    "`$DEFAULT`": option_tables.DEFAULT,
    "`$FORMAT`": option_tables.FORMAT,
}

INTRODUCTION = """\
# Records and options

Every record and option that nmpy knows is in one of three classes.

| Support | Meaning |
|---|---|
| supported | It does what it does in NONMEM. |
| accepted without effect | nmpy reads it and goes on. The note says why no result depends on it. |
| refused by name | It would change a result and is not built. The run stops at its line, with exit code 2. |

The part of a name in brackets may be cut short or left out: `MAX[EVALS]` is also `MAXEVAL` and `MAX`.
Other spellings follow a slash. [Control streams](control-streams.md) describes the records.

`python tests/control/compatibility_page.py` makes this page from the tables that the parser uses.
"""


def render_page():
    return "\n".join([INTRODUCTION, *(_render_section(title, table) for title, table in TABLES.items())])


def _render_section(title, table):
    rows = [
        *_render_rows(table),
        *(row for option in table for row in _render_rows(option.choices, f"`{option.name}=` ")),
    ]
    return "\n".join([f"## {title}", "", "| Name | Support | Note |", "|---|---|---|", *rows, ""])


def _render_rows(table, prefix=""):
    for (support, note), options in groupby(sorted(table, key=_get_row_key), _get_row_key):
        names = (
            " / ".join(_format_spelling(name, option, table) for name in option.spellings)
            for option in options
        )
        yield f"| {prefix}{', '.join(names)} | {list(SupportLevel)[support].value} | {note} |"


def _get_row_key(option):
    no_op_note = f"Accepted with {', '.join(map(str, option.no_op_values))}. " if option.no_op_values else ""
    return list(SupportLevel).index(option.support), (no_op_note + option.note).strip().replace("$", "\\$")


def _format_spelling(name, option, table):
    length = len(name)
    while length > MIN_ABBREVIATION_LENGTH and find_option(name[: length - 1], table) is option:
        length -= 1
    return f"`{name[:length]}[{name[length:]}]`".replace("[]", "")


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
