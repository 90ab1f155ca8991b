"""Seeded random files: valid ones round-trip exactly, and invalid ones raise only InputError."""

import re

import numpy as np
from fuzzing import make_fuzz_test, mutate_text, seeded_settings
from hypothesis import given
from hypothesis import strategies as st

from nmpy.common.errors import InputError

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-99, 99).map(float)
rows = st.lists(st.tuples(numbers, st.none() | numbers, numbers), min_size=1, max_size=8)
cells = st.sampled_from(["0", "1", "2", "4", "-1", "-2", ".", ""]) | st.sampled_from(
    ["NA", "1.5", "1e308", "-1e308", "8:30", "1/2/20", "FIN", "ID", "BLQ", "µ", '"1,234"', '"']
)
DOSING = """ID,DATE,TIME,AMT,RATE,SS,II,ADDL,CMT,EVID,MDV,DV
1,1/2/20,8:30,100,0,1,12,2,1,1,1,.
1,1/3/20,9:00,.,.,.,.,.,2,0,0,4.5
2,12/31/19,0,50,-2,0,0,0,1,4,1,.
2,1/1/20,1.5,.,.,.,.,.,-2,2,1,.
2,1/1/20,2,50,10,0,0,0,2,1,1,.
2,1/1/20,3,.,.,.,.,.,2,0,0,1E-1
"""
FRAGMENTS = [*",;.:/-+\"'\t\r\0#ED0123é", "NA", "1e308", "99999999999", "inf", "nan"]


@seeded_settings
@given(
    rows,
    st.sampled_from([",", " , ", "\t", "  ", ";"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["{}", '"{}"']),
    st.booleans(),
)
def test_numbers_round_trip_exactly(read_data, rows, separator, line_end, encoding, quoting, header):
    lines = [("ID", "X", "DV")] * header + rows
    text = "".join(
        separator.join(quoting.format("." if cell is None else cell) for cell in line) + line_end
        for line in lines
    )
    expected = [[cell or 0.0 for cell in row] for row in rows]
    assert read_data("ID X DV", text.encode(encoding)).values.tolist() == expected


@seeded_settings
@given(st.lists(st.text("12., \t", max_size=12), max_size=5))
def test_cells_are_those_of_a_plain_splitter(read_data, tails):
    lines = [f"1,{tail}" for tail in ["", *tails]]
    split = [[*re.split(r" *[,\t] *| +", line.strip(" ")), "", ""][:3] for line in lines]
    try:
        expected = [[0.0 if cell in ("", ".") else float(cell) for cell in row] for row in split]
    except ValueError:
        expected = None
    try:
        actual = read_data("ID X DV", "\n".join(lines)).values.tolist()
    except InputError:
        actual = None
    assert actual == expected


def assert_valid_or_rejected(read_data, labels, content, **keywords):
    try:
        data = read_data(labels, content, **keywords)
    except InputError as error:
        assert all(diagnostic.message for diagnostic in error.diagnostics)
        return
    assert np.isfinite(data.values).all()
    assert data.starts[0] == 0
    assert data.starts[-1] == len(data.values)
    assert (np.diff(data.starts) > 0).all()


@make_fuzz_test
@given(
    st.sampled_from(["ID TIME AMT DV", "ID TIME AMT RATE SS II ADDL CMT DV", "ID DATE=DROP TIME DV", "DV"]),
    st.lists(st.lists(cells, max_size=10), max_size=5),
    st.sampled_from([",", ";", " "]),
    st.sampled_from([{}, {"ignore": ["DV.GT.1"]}, {"record_label": "DV"}, {"single_subject": True}]),
)
def test_arbitrary_cells_are_read_or_refused(read_data, labels, rows, separator, keywords):
    assert_valid_or_rejected(read_data, labels, "\n".join(map(separator.join, rows)), **keywords)


@make_fuzz_test
@given(mutate_text(DOSING, FRAGMENTS))
def test_mutated_events_are_read_or_refused(read_data, content):
    assert_valid_or_rejected(read_data, "ID DATE=DROP TIME AMT RATE SS II ADDL CMT EVID MDV DV", content)


@make_fuzz_test
@given(st.binary(max_size=60) | st.text(max_size=60), st.sampled_from([None, "(2F2.1/F3.0)"]))
def test_any_bytes_are_read_or_refused(read_data, content, format):
    assert_valid_or_rejected(read_data, "ID TIME DV", content, format=format)
