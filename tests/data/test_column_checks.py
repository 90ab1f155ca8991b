"""Misordered or empty columns are errors; intentionally renamed columns are not."""

import math

import pandas as pd
import pytest
from support.bound_models import parse_stream_for_frame, run_model

import nmpy
from nmpy.common.errors import InputError

LINEAR_MODEL = "$PRED\nY=THETA(1)+ETA(1)+EPS(1)\n$THETA 1\n$OMEGA 1\n$SIGMA 1\n"
LIKELIHOOD_MODEL = "$PRED\nY=(THETA(1)+ETA(1)-{})**2\n$THETA 1\n$OMEGA 1\n$ESTIMATION METHOD=1 LAPLACE -2LL"
EMPTY_DV = pd.DataFrame({"ID": [1, 2], "WT": [70, 80], "DV": ["", ""]})


@pytest.mark.parametrize(
    ("labels", "header", "expected"),
    [
        ("ID WT AGE DV", "ID,AGE,WT,DV", "WT from column 2, but the header has AGE there and WT in column 3"),
        (
            "ID X TIME DV",
            "id x dv time",
            "TIME from column 3, but the header has DV there and TIME in column 4",
        ),
        ("ID X DV MDV", "#ID,X,MDV,DV", "DV from column 3, but the header has MDV there and DV in column 4"),
        (
            "ID X DV DVID",
            "ID,X,DVID,DV",
            "DV from column 3, but the header has DVID there and DV in column 4",
        ),
        ("ID X CP=DV Z", "ID,X,Z,CP", "CP from column 3, but the header has Z there and CP in column 4"),
        ("ID X DV Z=DROP", "ID,X,Z,DV", "DV from column 3, but the header has Z there and DV in column 4"),
        ("ID DV WT", "ID,WT,DV,NOTE", "DV from column 2, but the header has WT there and DV in column 3"),
        ("ID X DV WT Z", "ID,X,WT,Z", "DV from column 3, but the header has WT there and no DV"),
    ],
)
def test_labels_in_another_order_are_an_error(collect_errors, labels, header, expected):
    assert collect_errors(labels, f"{header}\n1,2,3,4\n", code="WT") == [f"1: $INPUT reads {expected}"]


def test_the_comment_character_is_not_part_of_the_first_label(collect_errors):
    (message,) = collect_errors("ID WT DV", "CID,DV,WT\n1,2,3\n", ignore_character="C")
    assert "DV from column 3" in message


def test_frame_columns_in_another_order_are_an_error(collect_errors):
    (message,) = collect_errors("ID TIME DV", "", frame=pd.DataFrame({"ID": [1], "DV": [2], "TIME": [3]}))
    assert "TIME from column 2, but the header has DV there" in message


@pytest.mark.parametrize(
    ("labels", "header"),
    [
        ("ID X LNDV DV", "ID,X,DV,LNDV"),
        ("ID TIME2 TIME DV", "ID,TIME,TIME2,DV"),
        ("ID TIME=DROP TAD=TIME DV", "ID,TIME,TAD,DV"),
        ("ID OLDTIME TIME DV", "ID,TIME,TAD,DV"),
        ("ID X DROP DV", "ID,X,DV,CONC"),
        ("ID AGE SEX DV", "ID,SEX,AGE,DV"),
        ("ID WT TIME DV", "ID,WT,WT,DV"),
    ],
)
def test_renamed_exchanged_or_unused_columns_are_read_by_position(read_data, labels, header):
    assert read_data(labels, f"{header}\n1,2,3,4\n", code="WT").get_column("DV").tolist() == [4]


def test_a_simulation_template_may_lack_columns(read_data):
    assert read_data("ID WT DV TIME", "ID,WT,TIME\n1,2,3\n", fitted=False).get_column("WT").tolist() == [2]


@pytest.mark.parametrize("content", ["1,0,.\n2,0,.\n", "1,0,\n2,0,\n", "1,0\n2,0\n", "1,0,\n2,0,\n2,1,0\n"])
def test_an_empty_or_missing_dv_column_is_an_error(collect_errors, content):
    assert collect_errors("ID MDV DV", content, requires_dv=True) == [
        "1: DV (item 3) is empty on all 2 observation records, so there is nothing to fit"
    ]


def test_a_search_stops_at_a_frame_with_an_empty_dv():
    with pytest.raises(InputError, match="empty on all 2 observation records"):
        run_model(LINEAR_MODEL + "$ESTIMATION METHOD=1", EMPTY_DV)


@pytest.mark.filterwarnings("ignore:.*fitted as an observed 0")
def test_an_evaluation_reads_an_empty_dv_as_zero(tmp_path):
    control = tmp_path / "m.ctl"
    control.write_text(f"$PROBLEM\n$INPUT ID WT DV\n$DATA d.csv\n{LINEAR_MODEL}$ESTIMATION METHOD=1")
    result = nmpy.run(control, data=EMPTY_DV, search=False)
    assert result.final.objective == pytest.approx(2 * (math.log(2) + 1 / 2))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LINEAR_MODEL + "$ESTIMATION METHOD=SAEM", True),
        (LINEAR_MODEL + "$ESTIMATION METHOD=1 MAXEVAL=0\n$ESTIMATION MAXEVAL=99", True),
        (LINEAR_MODEL + "$ESTIMATION METHOD=1 MAXEVAL=0", False),
        (LINEAR_MODEL + "$ESTIMATION METHOD=IMP EONLY=1", False),
        (LINEAR_MODEL + "$SIMULATION (1)\n$ESTIMATION METHOD=1", False),
        (LINEAR_MODEL, False),
        (LIKELIHOOD_MODEL.format("DV"), True),
        (LIKELIHOOD_MODEL.format("WT"), False),
    ],
)
def test_only_a_search_that_reads_dv_requires_it(text, expected):
    assert parse_stream_for_frame(text, EMPTY_DV).problems[0].data_requirements.requires_dv is expected
