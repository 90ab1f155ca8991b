"""The header, footer and error sections of a listing."""

from collections.abc import Iterable
from datetime import UTC, datetime

from nmpy import __version__
from nmpy.common.errors import Diagnostic, NmpyError
from nmpy.output.estimation_report import NONMEM_VERSION
from nmpy.output.listing.layout import indent_lines, join_lines

AUTHORSHIP = (
    f" This file was written by nmpy {__version__}, not by NONMEM. nmpy is independent of NONMEM and ICON."
)
PROGRAM_LINES = (
    f"1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION {NONMEM_VERSION}",
    AUTHORSHIP,
    " The line that names NONMEM only tells other tools which layout to expect.",
)


def format_header(control_text: str, notices: Iterable[Diagnostic], start_time: datetime) -> str:
    """Return the start time, the control stream, the notices and the program banner."""
    return _format_preamble(control_text, start_time) + join_lines(
        [*format_notice_lines(notices), "", *PROGRAM_LINES]
    )


def format_notice_lines(notices: Iterable[Diagnostic]) -> list[str]:
    """Return the NM-TRAN warnings section with one entry for each notice."""
    lines = [" ", " WARNINGS AND ERRORS (IF ANY) FOR PROBLEM    1"]
    for notice in notices:
        lines += [" ", " (NOTICE)", *indent_lines(notice)]
    return lines


def format_input_error(control_text: str, error: NmpyError, start_time: datetime) -> str:
    """Return the header of a run that `error` rejected, which has no program banner."""
    lines = [" ", " AN ERROR WAS FOUND IN THE CONTROL STATEMENTS.", " ", *indent_lines(error), "", AUTHORSHIP]
    return _format_preamble(control_text, start_time) + join_lines(lines)


def format_run_error(error: NmpyError) -> str:
    """Return the termination message of a run that raised `error`."""
    return join_lines(
        ["0PROGRAM TERMINATED BY OBJ", *indent_lines(error), " MESSAGE ISSUED FROM ESTIMATION STEP"]
    )


def format_footer(cpu_seconds: float, stop_time: datetime) -> str:
    """Return the CPU time and the stop time."""
    return join_lines(
        [f" #CPUT: Total CPU Time in Seconds, {cpu_seconds:12.3f}", "Stop Time:", _format_date(stop_time)]
    )


def _format_preamble(control_text: str, start_time: datetime) -> str:
    return join_lines([_format_date(start_time), control_text.removesuffix("\n"), "", "NM-TRAN MESSAGES"])


def _format_date(timestamp: datetime) -> str:
    """Format `timestamp` in English and UTC, since other tools parse few locales and time zone names."""
    day_and_time, _, year = timestamp.astimezone(UTC).ctime().rpartition(" ")
    return f"{day_and_time} UTC {year}"
