import pytest
from model.stream_support import parse_problem

from nmpy.control.data_spec import DataSpec, InputItem, TimeTranslation


def test_synonyms_work_on_either_side():
    items = parse_problem(
        "$INPT subj=L1, TAD=TIME DV = CONC\n$INPT WT SKIP DATE=DROP DROP=WT", ["INPUT"]
    ).input.items
    assert items == (
        InputItem("ID", "SUBJ"),
        InputItem("TIME", "TAD"),
        InputItem("DV", "CONC"),
        InputItem("WT"),
        InputItem("", dropped=True),
        InputItem("DATE", dropped=True),
        InputItem("WT", dropped=True),
    )


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("..\\Data\\a.csv IGN=@,NULL=. WIDE", DataSpec("..\\Data\\a.csv", ignore_character="@", null=".")),
        ("\n'my; data.csv' IGNORE=';' ; it's", DataSpec("my; data.csv", ignore_character=";")),
        ('a IGNORE="', DataSpec("a", ignore_character='"')),
        ("a (2F4.0, 2(1X,F5.0)) REW CHECK", DataSpec("a", "(2F4.0,2(1X,F5.0))", rewind=True, checkout=True)),
        ("a NRECS=9 LAST20=-1 BLANKOK", DataSpec("a", record_count=9, last20=-1, blank_ok=True)),
        (
            "a RECORDS=IR MISDAT=-9 REPL=2",
            DataSpec("a", record_label="ID", missing_values=(-9,), replicates=2),
        ),
    ],
)
def test_data_options(written, expected):
    assert parse_problem(f"$DATA {written}").data == expected


@pytest.mark.parametrize(("written", "decimals"), [("24", 2), ("24.000", 3), ("24/4", 4), ("24/0", 2)])
def test_translate_keeps_the_requested_decimals(written, decimals):
    assert parse_problem(f"$DATA a TRANSLATE=(TIME/{written})").data.translations == (
        TimeTranslation("TIME", 24, decimals),
    )


def test_conditions():
    data = parse_problem(
        "$DATA a IGNORE(DV.EQ.., wt .nen. -1.\nID='a=b') IGNORE = (TIME>=1E2,ID/=X,ID 3)"
    ).data
    assert [(condition.column, condition.operator, condition.value) for condition in data.ignore] == [
        (3, "EQ", "."),
        (2, "NEN", "-1."),
        (0, "EQ", "a=b"),
        (1, "GE", "1E2"),
        (0, "NE", "X"),
        (0, "EQ", "3"),
    ]
