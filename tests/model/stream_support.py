"""A minimal valid control stream, and helpers that vary it."""

import re
from pathlib import Path

from nmpy.model import load_stream

BASE_RECORDS = {
    "PROBLEM": "$PROBLEM test",
    "INPUT": "$INPUT ID TIME WT DV",
    "DATA": "$DATA d.csv",
    "PRED": "$PRED\nCL = THETA(1)*WT + ETA(1)\nY = CL + EPS(1)",
    "THETA": "$THETA 1",
    "OMEGA": "$OMEGA 0.1",
    "SIGMA": "$SIGMA 0.2",
    "ESTIMATION": "$ESTIMATION",
}


def build_stream_text(records="", without=()):
    """Return `BASE_RECORDS`, with `records` replacing the records that they name in full."""
    replaced = {*re.findall(r"\$(\w+)", records), *without} - {"PROBLEM"}
    return "\n".join([*(text for name, text in BASE_RECORDS.items() if name not in replaced), records])


def load_stream_text(text):
    return load_stream(Path("run.ctl"), text)


def parse_problem(records="", without=()):
    return load_stream_text(build_stream_text(records, without)).problems[0]
