"""Each option reaches the field whose effect the tests of estimation and output check."""

import pytest
from model.stream_support import parse_problem

from nmpy.model.methods import Method
from nmpy.model.steps import Likelihood, TableRowSelection


@pytest.mark.parametrize(
    ("options", "field", "expected"),
    [
        ("METHOD=FOCE", "method", Method.CONDITIONAL),
        ("METHOD=1\n$EST METHOD=FO", "method", Method.FO),
        ("METHOD=IMP NOINTERACTION", "interaction", False),
        ("METHOD=1 LAPLACE\n$EST NOLAPLACIAN", "laplace", False),
        ("-2LOGLIKELIHOOD", "likelihood", Likelihood.MINUS_2LL),
        ("LIKELIHOOD\n$EST PREDICTION", "likelihood", Likelihood.PREDICTION),
        ("NUMERICAL", "numerical", True),
        ("NOHABORT", "abort", False),
        ("FNLETA=2\n$EST FNLETA=1", "max_evaluations", None),
    ],
)
def test_estimation_option(options, field, expected):
    assert getattr(parse_problem(f"$ESTIMATION {options}").estimations[-1], field) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("LASTONLY", {"rows": TableRowSelection.LAST}),
        ("FIRSTLASTONLY", {"rows": TableRowSelection.FIRST_AND_LAST}),
        ("NOHEADER", {"title": False, "labels": False}),
        ("FORWARD NOFORWARD", {"forward": False}),
        ("FILE=a\n$TABLE ID FILE=a NOFORWARD", {"forward": True}),
        ("IDFORMAT=I6", {"id_format": "I6"}),
        ('LFORMAT="(A4," LFORMAT="4A8)"', {"label_format": "(A4,4A8)"}),
        ('LFORMAT="(5A8)"\n$TABLE ID LFORMAT="NONE"', {"label_format": None}),
    ],
)
def test_table_option(options, expected):
    table = parse_problem(f"$TABLE ID {options}").tables[-1]
    assert {field: getattr(table, field) for field in expected} == expected


def test_residual_options_come_from_the_first_table():
    options = parse_problem(
        "$TABLE ID WRESCHOL NPDTYPE=1 ESAMPLE=50 SEED=7\n$TABLE ID ESAMPLE=60"
    ).residual_options
    assert (options.cholesky, options.npd_type, options.samples, options.seed) == (True, 1, 50, 7)


def test_residual_options_of_a_later_table_are_ignored_with_a_notice():
    loaded = parse_problem("$TABLE ID\n$TABLE ID WRESCHOL ESAMPLE=60 SEED=7 RANMETHOD=S2")
    options = loaded.residual_options
    assert (options.cholesky, options.samples, options.seed, options.ranmethod) == (False, 300, 11456, None)
    expected = [f"{name} has no effect here" for name in ("WRESCHOL", "ESAMPLE", "SEED", "RANMETHOD")]
    assert [notice.message for notice in loaded.notices] == expected
    assert not parse_problem("$TABLE ID SEED=7\n$TABLE ID SEED=7").notices


def test_scatterplot_options():
    (plot,) = parse_problem("$SCATTERPLOT WT VS TIME ORD0 NOABS0 OBSONLY").scatters
    assert (plot.ordinate_zero, plot.abscissa_zero, plot.observations_only) == (True, False, True)


@pytest.mark.parametrize(
    ("option", "is_single_subject"), [("NPOPETAS", False), ("NPOPETAS=1", False), ("NPOPETAS=0", True)]
)
def test_npopetas_decides_the_analysis_type(option, is_single_subject):
    records = f"$PRED\nY = THETA(1) + ETA(1)\n$MSFI msf {option}"
    assert parse_problem(records, without=("THETA", "OMEGA", "SIGMA")).single_subject == is_single_subject
