"""A COMP without a value in $MODEL defines an unnamed compartment."""

import pandas as pd
import pytest
from model.code_support import build_fragment, make_advan_records
from support.bound_models import run_model


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("COMP COMP", ["COMP1", "COMP2"]),
        ("COMP, COMPARTMENT, COMP=(GUT)", ["COMP1", "COMP2", "GUT"]),
        ("COMP COMP (GUT) COMP NCOMPS=4", ["COMP1", "GUT", "COMP3", "COMP4"]),
        ("COMP ; a comment\nCOMP GUT\n$MODEL COMP", ["COMP1", "GUT", "COMP3"]),
        ("COMP=COMP COMP", ["COMP", "COMP2"]),
    ],
)
def test_compartment_names(options, expected):
    model = build_fragment(make_advan_records("ADVAN5", "K10=1", f"$MODEL {options}"))
    assert [compartment.name for compartment in model.kinetics.compartments] == expected


def test_an_unnamed_compartment_receives_a_flow():
    text = make_advan_records(
        "ADVAN7", "S1=10\nK12=THETA(1)*EXP(ETA(1))", "$MODEL COMP=(CENTRAL,DEFDOSE,DEFOBS) COMP"
    )
    text += "$THETA 0.1\n$OMEGA 0 FIX\n$SIGMA 1\n$TABLE PRED NOAPPEND NOPRINT FILE=tab"
    frame = pd.DataFrame({"ID": 1, "TIME": [0, 1], "AMT": [100, 0], "DV": [0, 9]})
    assert run_model(text, frame).tables["tab"]["PRED"].tolist() == pytest.approx([10, 9.0484], rel=1e-5)
