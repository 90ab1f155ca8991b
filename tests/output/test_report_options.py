"""Options that decide the labels and number formats of the listing and of tables."""

import re

import pytest
from model.stream_support import build_stream_text, load_stream_text, parse_problem
from support import balanced_study

import nmpy
from nmpy.common.errors import InputError

LABELLED_MODEL = (
    balanced_study.HEADER
    + "$ABBREVIATED REPLACE ETA_B=ETA(1)\n$THETA M=1.234567\n$OMEGA 1\n$SIGMA W=2\n"
    + "$PRED\nY = THETA(M) + ETA_B + EPS(W)\n"
)
ODE = "$SUBROUTINES ADVAN13 TOL=7 ATOL=8\n$MODEL COMP=(ONE)\n"
ODE += "$PK\nK=THETA(1)+ETA(1)\n$DES\nDADT(1)=-K*A(1)\n$ERROR\nY=F+EPS(1)\n"


def read_listing(directory, text):
    return (
        nmpy.run(balanced_study.write_run_files(directory, text))
        .listing.read_text()
        .partition("FINAL PARAMETER")[2]
    )


def test_a_variable_is_labelled_as_the_code_spells_it():
    records = "$PRED\nKA=THETA(1)\nRel=KA+ETA(1)\nY=REL+EPS(1)\n$TABLE Ka REL wt NOAPPEND"
    assert [item.label for item in parse_problem(records).tables[0].items] == ["KA", "Rel", "WT"]


@pytest.mark.parametrize(
    ("default", "option", "is_substituted"),
    [
        ("", "", True),
        ("", "NOSUB=1", False),
        ("$DEFAULT NOSUB=1", "", False),
        ("$DEFAULT NOSUB=1", "NOSUB=0", True),
    ],
)
def test_nosub_disables_aliases_in_the_final_estimates(tmp_path, default, option, is_substituted):
    listing = read_listing(tmp_path, f"{LABELLED_MODEL}{default}\n$ESTIMATION MAXEVAL=0 {option}")
    expected = {"THETA(M)", "ETA_B", "EPS(W)"} if is_substituted else {"TH 1", "ETA1", "EPS1"}
    assert set(re.findall(r"THETA\(M\)|ETA_B|EPS\(W\)|TH 1|ETA1|EPS1", listing)) == expected


def test_fmtn_sets_the_digits_of_estimates_and_printed_tables(tmp_path):
    listing = read_listing(
        tmp_path, f"{LABELLED_MODEL}$FORMAT FMTN=6\n$ESTIMATION MAXEVAL=0\n$TABLE PRED NOAPPEND"
    )
    assert listing.count("1.23457E+00") == 1 + balanced_study.VALUES.size
    (tmp_path / "run1.ext").unlink()
    assert nmpy.read(tmp_path / "run1.lst").final.estimates.flatten_values().tolist() == [1.23457, 2, 1]


def test_default_and_format_apply_to_later_problems():
    text = (
        build_stream_text("$DEFAULT NOSUB=1\n$FORMAT FMTN=5\n$PROBLEM second\n")
        + "$THETA 1\n$OMEGA 1\n$SIGMA 1"
    )
    second = load_stream_text(text).problems[1]
    assert (second.no_sub, second.listing_digits) == (1, 5)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ("$FORMAT FMTN=-4", "FMTN=-4 is not supported"),
        ("$COVARIANCE CHOLROFF=2", "CHOLROFF is not supported"),
    ],
)
def test_unsupported_values_are_rejected(records, message):
    with pytest.raises(InputError, match=message):
        parse_problem(records)


@pytest.mark.parametrize("record", ["$ESTIMATION", "$ESTIMATION\n$COVARIANCE"])
def test_invalid_side_file_format_is_an_input_error(tmp_path, record):
    with pytest.raises(InputError, match="does not start with a delimiter"):
        nmpy.run(balanced_study.write_run_files(tmp_path, f"{balanced_study.MODEL}{record} FORMAT=x1PE12.5"))


@pytest.mark.parametrize(
    ("options", "expected"), [("TOL=9 ATOL=10", [1e-9, 1e-10]), ("TOL=6 ATOL=6", [1e-7, 1e-8])]
)
def test_covariance_tolerances_only_tighten(options, expected):
    kinetics = parse_problem(f"$INPUT ID TIME AMT DV\n{ODE}$COVARIANCE {options}", without=["PRED"]).kinetics
    assert [kinetics.relative_tolerance, kinetics.absolute_tolerance] == pytest.approx(
        expected, rel=1e-9, abs=0
    )
