"""Conversion of a file's text to numbers."""

import pandas as pd
import pytest

from nmpy.common.errors import InputError

LABELS = "ID TIME AMT WT DV"
CLEAN = "1,0,25,1.4,.\n1,2.5,.,1.4,17.3\n2,0,1500,0.75,.\n2,12,.,0.75,9\n"
EXPECTED = [
    [1, 0, 25, 1.4, 0, 1, 1],
    [1, 2.5, 0, 1.4, 17.3, 0, 0],
    [2, 0, 1500, 0.75, 0, 1, 1],
    [2, 12, 0, 0.75, 9, 0, 0],
]
HEADER = "ID,TIME,AMT,WT,DV\n"
EMPTY = CLEAN.replace(",.", ",")


def quote_cells(text):
    return "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in text.splitlines())


FORMS = {
    "clean": CLEAN,
    "blanks": CLEAN.replace(",", "   "),
    "indented": "  " + CLEAN.replace(",", " ").replace("\n", " \n  "),
    "blanks around commas": CLEAN.replace(",", " , "),
    "tabs": EMPTY.replace(",", "\t"),
    "empty cells": EMPTY,
    "short rows": CLEAN.replace(",.\n", "\n"),
    "extra columns": CLEAN.replace("\n", ",7,note\n"),
    "no last line end": CLEAN.rstrip(),
    "CR LF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "end-of-file mark": CLEAN + "\x1a",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": (HEADER + CLEAN).encode("utf-16"),
    "Windows code page": ("# données, µg/L\n" + CLEAN).encode("cp1252"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n"),
    "comma rows": CLEAN + ",,,,\n, ,\n",
    "header": HEADER + CLEAN,
    "title, header and units": "Study 12\n\nExported 2024-01-05,,,,\n" + HEADER + "-,h,mg,kg,mg/L\n" + CLEAN,
    "a rule under the header": HEADER + "-,-,---,-,-\n" + CLEAN,
    "quotes": quote_cells(HEADER + EMPTY),
    "quotes and blanks": quote_cells(EMPTY).replace(",", " "),
    "semicolons": (HEADER + CLEAN).replace(",", ";"),
    "decimal commas": "sep=;\n" + (HEADER + EMPTY).replace(",", ";").replace(".", ","),
    "quoted decimal commas": quote_cells(EMPTY).replace(".", ","),
    "NA": CLEAN.replace(",.", ",NA"),
    "other spellings of NA": CLEAN.replace(",.,", ",#N/A,").replace(",.", ",NaN"),
    "exponents": CLEAN.replace("1500", "1.5E+03").replace("17.3", "1.73d1").replace("0.75", "+7.5-1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_records_and_no_notice(read_data, form):
    data = read_data(LABELS, FORMS[form], code="WT DV AMT")
    assert data.labels == ("ID", "TIME", "AMT", "WT", "DV", "EVID", "MDV")
    assert data.values.tolist() == EXPECTED
    assert data.values.flags.c_contiguous
    assert data.notices == ()


def test_lines_are_those_of_the_file(read_data):
    assert read_data("ID DV", "ID,DV\n\n1,5\n# note\n1,6\n").lines.tolist() == [3, 5]


def test_a_leading_comma_is_an_empty_cell(read_data):
    assert read_data("C ID DV", ",1,5\n , 1 6\n").values.tolist() == [[0, 1, 5], [0, 1, 6]]


def test_null_gives_empty_cells_a_value(read_data):
    assert read_data("ID X Y DV", "1,.,,5\n1\n", null="9").values.tolist() == [[1, 9, 9, 5], [1, 9, 9, 9]]


def test_misdat_is_read_as_zero(read_data):
    assert read_data("ID X DV", "1,-99,5\n1,3,5\n", missing_values=(-99.0,)).get_column("X").tolist() == [
        0,
        3,
    ]


def test_a_lone_sign_is_zero(read_data):
    assert read_data("ID X Y DV", "1,-,+,5\n").values.tolist() == [[1, 0, 0, 5]]


def test_dropped_columns_hold_any_text(read_data):
    data = read_data("DROP ID NOTE=DROP CP=DV", 'S-01,1,"late, ""very"" late",5\nS-01,1,µ,6\n')
    assert (data.labels, data.synonyms) == (("ID", "DV"), {"CP": "DV"})
    assert data.get_column("CP").tolist() == [5, 6]


def test_a_semicolon_comment_does_not_change_the_separator(read_data):
    assert read_data("ID DV", "1,2 ; first\n1,3 ; second\n").get_column("DV").tolist() == [2, 3]


def test_rows_commented_out_by_semicolons_do_not_change_the_separator(read_data):
    data = read_data("ID X Y DV", "1,2,3,4\n;1,2,3,5\n;1,2,3,6\n", ignore_character=";")
    assert data.values.tolist() == [[1, 2, 3, 4]]


def test_other_cells_determine_whether_three_digits_are_decimals(read_data):
    assert read_data("ID DV", "1;1,234\n1;0,5\n").get_column("DV").tolist() == [1.234, 0.5]
    assert read_data("ID DV", "1;1.234\n1;5\n").get_column("DV").tolist() == [1.234, 5]


def test_a_file_name_may_be_spelled_as_on_windows(read_data):
    assert read_data("ID DV", "1,5\n", file=".\\D.CSV").file.endswith("d.csv")


def test_text_is_allowed_in_a_dv_that_is_not_fitted(read_data):
    assert read_data("ID DV MDV", "1,BLQ,1\n1,4,0\n").get_column("DV").tolist() == [0, 4]
    assert read_data("ID DV", "1,NA\n", fitted=False).get_column("DV").tolist() == [0]


def test_na_is_allowed_in_an_item_that_the_code_does_not_read(read_data):
    assert read_data("ID WT DV", "1,NA,5\n").get_column("WT").tolist() == [0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,70,BLQ\n", "1: DV (item 3) is BLQ on an observation record"),
        (
            "1,70,1\n1,70,<0.05\n1,70,NA\n",
            "2: DV (item 3) is <0.05 on an observation record (the first of 2 such records)",
        ),
        ("1,70,inf\n", "1: DV (item 3) is inf on an observation record"),
        ("1,NA,5\n", "1: WT (item 2) is NA, but the model needs its value"),
        ("NA,70,5\n", "1: ID (item 1) is NA, but the model needs its value"),
        ("1,7O,5\n", "1: WT (item 2) is 7O, which is not a number"),
        ("1,7_0,5\n", "1: WT (item 2) is 7_0, which is not a number"),
        ("1,1e999,5\n", "1: WT (item 2) is 1e999, which is not a number"),
        ("1," + "1" * 70 + ",5\n", "1: WT (item 2) is " + "1" * 40 + "…, which is not a number"),
        ("l,70,5\n2,70,5\n", "1: ID (item 1) is l, which is not a number"),
        ('1,70.5,"1,234"\n', "1: DV (item 3) is 1,234, which could be a fraction or thousands"),
        ("1;70;1,234\n", "1: DV (item 3) is 1,234, which could be a fraction or thousands"),
        ("1;70,5;1.234\n", "1: DV (item 3) is 1.234, which could be a fraction or thousands"),
        ("1;1 234;5\n", "1: WT (item 2) is 1 234, which is not a number"),
        ("", "0: d.csv leaves no data records"),
        ("ID,WT,DV\n", "0: d.csv leaves no data records"),
    ],
)
def test_an_invalid_or_ambiguous_cell_is_an_error(collect_errors, content, message):
    assert collect_errors("ID WT DV", content, code="WT") == [message]


def test_an_error_shows_the_file_the_line_and_the_cell(read_data):
    with pytest.raises(InputError) as caught:
        read_data("ID SEX DV", "1, 1, 5\n1, M, 5\n")
    assert str(caught.value).partition("d.csv")[2] == (
        ":2:4: SEX (item 2) is M, which is not a number\n"
        "    1, M, 5\n"
        "       ^\n"
        "    Write SEX=DROP in $INPUT if the model does not need it."
    )


def test_independent_errors_are_reported_together(collect_errors):
    assert [message[:5] for message in collect_errors("ID WT DV", "1,1,x\n1,y,1\n")] == ["1: DV", "2: WT"]


def test_a_missing_file_or_item_is_named(collect_errors):
    assert collect_errors("ID DV", "", file="other.csv")[0].startswith("0: there is no data file ")
    assert collect_errors("AMT Y", "1,2\n") == ["0: $INPUT has no DV or ID or TIME item"]


def test_a_frame_replaces_the_file(read_data):
    frame = pd.DataFrame(
        {"ID": [1, 1, 2], "A B": ["x, y", "", "z"], "OCC": [1.0, 2.0, 1.0], "DV": [0.1, 2, 1 / 3]}
    )
    data = read_data("ID DROP OCC DV", "", frame=frame, ignore=["OCC.EQ.2"])
    assert data.values.tolist() == [[1, 1, 0.1], [2, 1, 1 / 3]]


def test_nan_in_a_frame_is_na(collect_errors):
    frame = pd.DataFrame({"ID": [1, 1], "DV": [1.0, None]})
    assert collect_errors("ID DV", "", frame=frame) == ["3: DV (item 2) is <NA> on an observation record"]


@pytest.mark.parametrize(
    ("format", "content", "expected"),
    [
        ("(F2.0,2F4.0)", " 112.5 3.5\n 2     1 7\n 3\n", [[1, 12.5, 3.5], [2, 0, 17], [3, 0, 0]]),
        ("(F1.0,3X,F4.2,E6.1)", "1abc1234 2.5E1\n", [[1, 12.34, 25]]),
        ("(F1.0,2(1X,F2.0))", "# note\n1-23-45\n", [[1, 23, 45]]),
        ("(T5,F1.0,T1,2F2.0)", "12345\n", [[5, 12, 34]]),
        ("(2F2.0/F3.0)", " 1 2\n  3\n 4 5\n  6\n", [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_a_fortran_format_reads_fixed_columns(read_data, format, content, expected):
    assert read_data("ID X DV", content, format=format).values.tolist() == expected


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("(I2,2F4.0)", "0: the format code I2 cannot read data"),
        ("(2F4.0)", "0: the format has 2 fields for the 3 items of $INPUT"),
        ("(999(999(F1.0)))", "0: the format is longer than the limit of 100000 characters"),
    ],
)
def test_an_invalid_format_is_an_error(collect_errors, format, message):
    assert collect_errors("ID X DV", "123\n", format=format) == [message]


def test_a_long_padded_file_loses_no_record(read_data):
    count = 30_000
    data = read_data("ID DV", "".join(f"{number:8d} {number / 8:12.3f}  \n" for number in range(count)))
    assert data.values.tolist() == [[number, number / 8] for number in range(count)]
