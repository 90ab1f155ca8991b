"""Valid but probably unintended data get one notice, and other valid files get none."""

import pytest

from nmpy.data.dataset import RecordUsage


def format_notices(data):
    return [f"{notice.position.line}: {notice.message}" for notice in data.notices]


@pytest.mark.parametrize(
    ("labels", "header", "message"),
    [
        ("ID AGE WT DV", "ID,WT,AGE,DV", "$INPUT reads AGE from column 2, but the header has it in column 3"),
        ("ID WT DV", "#ID,AGE,WT,DV", "$INPUT reads WT from column 2, but the header has it in column 3"),
        (
            "ID AGE WT DV",
            "C id wt dv sex",
            "$INPUT reads WT from column 3, but the header has it in column 2",
        ),
    ],
)
def test_input_order_that_differs_from_the_header(read_data, labels, header, message):
    assert format_notices(read_data(labels, f"{header}\n1,2,3,4\n")) == [f"1: {message}"]


@pytest.mark.parametrize(
    ("labels", "header"),
    [
        ("ID BW AGE CP=DV", "ID,WT,AGE,CONC"),
        ("ID WT ODV DV", "ID,WT,DV,LNDV"),
        ("ID WT DROP DV", "ID,WT,DV,LNDV"),
        ("ID WT DV", "ID,WT,LNDV,DV"),
        ("ID WT DV ODV", "ID,WT,ODV,DV"),
        ("ID WT DV", "ID,WT,DV,AGE"),
        ("ID WT AGE DV", "# ID WT AGE DV"),
        ("ID WT AGE DV", "# the DV of each ID is in mg/L"),
    ],
)
def test_renamed_or_unread_columns_get_no_notice(read_data, labels, header):
    assert format_notices(read_data(labels, f"{header}\n1,2,3,4\n")) == []


def test_a_row_with_a_split_cell(read_data):
    assert format_notices(read_data("ID X DV", "ID,X,DV\n1,999,5\n1,1,234,5\n")) == [
        "3: this row has 4 cells where 3 are expected"
    ]


def test_blanks_in_a_cell_matter_only_before_the_last_item(read_data):
    assert format_notices(read_data("ID DV", "ID,DV,ARM\n1,5,placebo\n1,5,5 mg\n")) == []
    assert len(read_data("ID DV", "ID,DV,ARM\n1,5,placebo\n1,1 500,active\n").notices) == 1


def test_an_empty_covariate_that_the_code_reads(read_data):
    content = "1,70,5\n1,.,5\n1,,5\n1,0,5\n"
    assert format_notices(read_data("ID WT DV", content, code="WT")) == [
        "2: WT (item 2) is empty, so the code reads 0 (the first of 2 such records)"
    ]
    assert format_notices(read_data("ID WT DV", content)) == []
    assert format_notices(read_data("ID WT DV", content, code="WT", null="0")) == []


def test_an_empty_observation_that_is_fitted(read_data):
    assert format_notices(read_data("ID DV", "1,.\n1,0\n")) == [
        "1: DV (item 2) is empty, so it is fitted as an observed 0"
    ]
    assert format_notices(read_data("ID DV", "1,.\n", fitted=False)) == []


def test_a_text_filter_that_misses_another_spelling(read_data):
    content = "1,1,5\n1,1.0,5\n1,2,5\n"
    assert format_notices(read_data("ID X DV", content, ignore=["X.EQ.1"])) == [
        "2: X (item 2) is 1.0, which is not the text 1 that IGNORE=(X.EQ.1) tests for"
    ]
    assert len(read_data("ID X DV", content, ignore=["X.NE.1"]).notices) == 1
    assert format_notices(read_data("ID X DV", content, ignore=["X.EQ.1", "X.EQ.1.0"])) == []
    assert format_notices(read_data("ID X DV", content, ignore=["X.EQN.1"])) == []


def test_a_noncontiguous_id(read_data):
    assert format_notices(read_data("ID DV", "2,5\n1,5\n2,5\n2,5\n")) == [
        "3: ID (item 1) is 2 again, which starts a separate subject"
    ]


@pytest.mark.parametrize(
    ("record_usage", "line"),
    [(RecordUsage.ALL, 2), (RecordUsage.OBSERVATIONS, 3), (RecordUsage.FIRST, 4), (RecordUsage.NONE, None)],
)
def test_an_empty_covariate_counts_only_where_it_is_read(read_data, record_usage, line):
    content = "1,0,9,.,70\n1,1,9,.,.\n1,2,.,5,.\n2,0,9,.,.\n"
    data = read_data("ID TIME AMT DV WT", content, code="WT", record_usage={"WT": record_usage})
    assert [notice.position.line for notice in data.notices] == ([line] if line else [])


def test_a_fit_without_observations(read_data):
    assert [notice.message for notice in read_data("ID DV MDV", "1,5,1\n").notices] == [
        "d.csv has no observations"
    ]
    assert not read_data("ID DV MDV", "1,5,1\n", fitted=False).notices


def test_ids_that_are_parsed_as_comments(read_data):
    content = "ID,X,DV\nsee page 1\n1,0,5\nC1,1,5\nA02,0,5\nA02,1,5\n"
    assert format_notices(read_data("ID X DV", content, ignore_character="@")) == [
        "5: ID (item 1) is A02, so IGNORE=@ drops the record (the first of 2 such records)"
    ]


def test_a_dash_that_is_read_as_an_exponent(read_data):
    assert format_notices(read_data("ID X DAY=DROP DV", "1,-5,1-2,1E-3\n1,60-70,1-2,5\n")) == [
        "2: X (item 2) is 60-70, in which the dash begins an exponent"
    ]


def test_an_id_that_a_double_cannot_hold(read_data):
    assert format_notices(read_data("ID DV", "999999999999999,5\n12345678901234567,5\n")) == [
        "2: ID (item 1) is 12345678901234567, which has too many digits to tell subjects apart"
    ]
