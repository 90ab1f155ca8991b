from math import inf

import numpy as np
import pytest
from model.stream_support import parse_problem

from nmpy.common.errors import InputError
from nmpy.model.ir.nodes import Number
from nmpy.model.parameters import Prior, VariancePrior


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2 3 FIX", [(-inf, 2, inf, False), (-inf, 3, inf, True)]),
        ("(0,.6,1),(0 2)", [(0, 0.6, 1, False), (0, 2, inf, False)]),
        ("(-INF,-2.7,0) (1,2,INF)", [(-inf, -2.7, 0, False), (1, 2, inf, False)]),
        ("(-1000000,1,1000000)", [(-inf, 1, inf, False)]),
        ("(37 FIXED) (FIX 1D2) (0, FIX) 0FIX", [(-inf, value, inf, True) for value in (37, 100, 0, 0)]),
        ("(0,1,2) fixed (2,2,2)", [(0, 1, 2, True), (2, 2, 2, True)]),
        ("(1,,5) (,1,5) (0,1,)", [(1, 3, 5, False), (-inf, 1, 5, False), (0, 1, inf, False)]),
        ("(0.1 FIX)x2 (0,1) X 1", [(-inf, 0.1, inf, True)] * 2 + [(0, 1, inf, False)]),
        ("((0,1) FIX 2)x2", [(0, 1, inf, True), (-inf, 2, inf, False)] * 2),
        ("1 NUMBERPOINTS=3 NOABORT &\n (0,\n2)", [(-inf, 1, inf, False), (0, 2, inf, False)]),
        ("1\n$THTA 2\n$THETAS 3", [(-inf, value, inf, False) for value in (1, 2, 3)]),
    ],
)
def test_theta_forms(written, expected):
    assert [
        (t.lower, t.initial, t.upper, t.fixed) for t in parse_problem(f"$THETA {written}").thetas
    ] == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("0.64 -0.24 0.25", [[0.64, -0.24], [-0.24, 0.25]]),
        ("SD 0.8 -0.24 0.5", [[0.64, -0.24], [-0.24, 0.25]]),
        ("0.8 -0.6 0.5 STANDARD CORRELATION", [[0.64, -0.24], [-0.24, 0.25]]),
        ("VARIANCE CORR 0.64 -0.6 0.25", [[0.64, -0.24], [-0.24, 0.25]]),
        ("CHOLESKY 0.8 -0.3 0.4", [[0.64, -0.24], [-0.24, 0.25]]),
        ("VALUES(0.3,0.1)", [[0.3, 0.1], [0.1, 0.3]]),
        ("(1,0)x1 2", [[1, 0], [0, 2]]),
        ("(0)x3 FIX", [[0, 0], [0, 0]]),
        ("", [[0.1, 0.01], [0.01, 0.1]]),
        ("1 1 1", [[1.0000011, 1], [1, 1.0000011]]),
        ("1 1.001 1", [[1.0011, 1.001], [1.001, 1.0011]]),
    ],
)
def test_block_forms(written, expected):
    (block,) = parse_problem(f"$OMEGA BLOCK (2) {written}").omegas
    np.testing.assert_allclose(block.initial, expected)


def test_block_is_read_row_by_row():
    (block,) = parse_problem("$OMEGA BLOCK(3) 6 .1 5 .2 FIX .3 4").omegas
    assert (block.initial, block.fixed) == (((6, 0.1, 0.2), (0.1, 5, 0.3), (0.2, 0.3, 4)), True)


def test_options_of_a_diagonal_hold_for_one_value():
    blocks = parse_problem("$SIGMA DIAG(6) 1 2 FIX (SD 3) 4 SD (5 FIX)x2").sigmas
    assert [block.initial[0][0] for block in blocks] == [1, 2, 9, 16, 5, 5]
    assert [block.start for block in blocks if block.fixed] == [1, 4, 5]


def test_same_repeats_the_block_before():
    blocks = parse_problem(
        "$OMEGA 1\n$OMEGA BLOCK(2) 2 1 2 FIX\n$OMEGA BLOCK SAME(2)\n$OMEGA BLOCK(2) SAME"
    ).omegas
    assert [(block.start, block.same) for block in blocks[1:]] == [
        (1, False),
        (3, True),
        (5, True),
        (7, True),
    ]
    assert {(block.initial, block.fixed) for block in blocks[1:]} == {(((2, 1), (1, 2)), True)}


def test_labels_come_from_names_or_comments():
    loaded = parse_problem(
        "$THETA 1 ; 1. CL (L/h)\n2 ; [V]\n3 4 ; two at once\nka=5 ; ignored\n$THETA NAMES(Q,V2) 6 7\n"
        "$OMEGA BLOCK(2) 1 ;[P] IIV CL\n0.1 ; covariance\n1 ; 2 - IIV V\n$OMEGA BLOCK(2) E3=1 E4=0.1 1"
    )
    assert [theta.label for theta in loaded.thetas] == ["CL (L/h)", "V", "", "", "KA", "Q", "V2"]
    assert [block.labels for block in loaded.omegas] == [("IIV CL", "IIV V"), ("E3", "E4")]


def test_names_serve_as_indices():
    named = parse_problem("$THETA A=1 B=2\n$OMEGA E=1\n$PRED Y=THETA(B)+ETA(E)+EPS(1)")
    assert named.code == parse_problem("$THETA 1 2\n$PRED Y=THETA(2)+ETA(1)+EPS(1)").code


def test_a_missing_variance_record_is_supplied_for_a_search():
    assert [block.initial for block in parse_problem(without=["SIGMA"]).sigmas] == [((0.1,),)]


MODEL = "$THETA 1 2\n$OMEGA BLOCK(1) 0.1\n$OMEGA BLOCK SAME\n$OMEGA 0.3\n$SIGMA 1\n"


@pytest.mark.parametrize(
    "records",
    [
        "$PRIOR NWPRI PLEV=0.99\n$THETAP 5 FIX\n$THETAPV 4 FIX\n$OMEGAP BLOCK(1) 0.2 FIX\n"
        "$OMEGAP BLOCK SAME\n$OMEGAP 0.4 FIX\n$OMEGAPD 10 FIX 11 FIX\n$SIGMAP 2 FIX\n$SIGMAPD 12 FIX",
        "$PRIOR NWPRI NTHETA=2, NETA=3, NEPS=1, NTHP=1, NETP=3, NEPP=1, PLEV=.99\n"
        "$THETA 5 FIX 10 FIX 11 FIX 12 FIX\n"
        "$OMEGA 4 FIX\n$OMEGA BLOCK(1) 0.2 FIX\n$OMEGA BLOCK SAME\n$OMEGA 0.4 FIX\n$SIGMA 2 FIX",
    ],
)
def test_both_styles_of_prior(records):
    loaded = parse_problem(MODEL + records)
    omegas = (VariancePrior(0, ((0.2,),), 10), VariancePrior(2, ((0.4,),), 11))
    assert loaded.prior == Prior((5,), ((4,),), omegas, (VariancePrior(0, ((2,),), 12),), 0.99)
    assert (len(loaded.thetas), loaded.eta_count, loaded.eps_count) == (2, 3, 1)


def test_the_code_may_read_a_prior_mean():
    loaded = parse_problem(
        "$PRIOR NWPRI\n$THETAP 5 FIX\n$THETAPV 4 FIX\n$PRED M=THETA(2)\nY=M*THETA(1)+ETA(1)+EPS(1)"
    )
    assert loaded.code.error[0].value == Number(5)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("SCALE(2.0) 0.5", [[[1]]]),
        ("0.5 SCALE(2) 0.25 (1 FIX)x2 sca (4) 2", [[[0.5]], [[0.5]], [[2]], [[2]], [[8]]]),
        ("0.5 SCALE(2) SD 0.5", [[[0.25]], [[1]]]),
        ("SCALE(3) BLOCK(2) 1 0.5 SCALE(2) 4", [[[3, 1.5], [1.5, 8]]]),
        ("BLOCK(2) SCALE(2) VALUES(1,0.25)", [[[2, 0.5], [0.5, 2]]]),
        ("SCALE(2) 1\n$OMEGA 1", [[[2]], [[1]]]),
        ("SCALE=SCALE(2) 1", [[[2]]]),
    ],
)
def test_scale_multiplies_the_following_values_of_its_record(record, expected):
    assert [list(map(list, block.initial)) for block in parse_problem(f"$OMEGA {record}").omegas] == expected


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("SCALE 1", "SCALE needs one factor"),
        ("SCALE(0) 1", "must be positive"),
        ("(1 SCALE)", "SCALE cannot be inside parentheses"),
        ("SCALE(2) BLOCK(2) CORRELATION 1 0.1 1", "SCALE together with CORRELATION is not supported"),
    ],
)
def test_invalid_scale_is_an_error(record, message):
    with pytest.raises(InputError, match=message):
        parse_problem(f"$SIGMA {record}")
