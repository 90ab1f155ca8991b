"""Repeated attempts after an error, the source of DV, and the streams that simulation refuses."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from support.bound_models import parse_stream_for_frame, run_model
from support.reference_generator import SINGLE_PRECISION_TOLERANCE, generate_normals, generate_uniforms

from nmpy.common.errors import InputError, RunError

# The data item MODE selects the EXIT statement that a Y below LIMIT reaches.
REJECTING = """$PRED
IF (ICALL.EQ.4) WT=WT+1
Y=THETA(1)+ETA(1)+EPS(1)
IF (ICALL.EQ.4.AND.Y.LT.LIMIT) THEN
  IF (MODE.EQ.1) EXIT 1
  IF (MODE.EQ.2) EXIT 2
  IF (MODE.EQ.3) EXIT 1 2300
ENDIF
$THETA 1
$OMEGA 1
$SIGMA 1
$SIMULATION (123) ONLYSIMULATION
$TABLE ID DV WT G11 NOAPPEND NOPRINT FILE=out
"""


def simulate_rejecting(mode, limit):
    return run_model(
        REJECTING,
        pd.DataFrame({"ID": np.repeat(range(30), 2), "DV": 0, "WT": 70}).assign(MODE=mode, LIMIT=limit),
    )


def sample_by_rejection(limit):
    source, values = generate_normals(123), []
    while len(values) < 60:
        mean = 1 + next(source)
        if (first := mean + next(source)) >= limit and (second := mean + next(source)) >= limit:
            values += [first, second]
    return values


@pytest.mark.parametrize(("mode", "limit"), [(1, -1), (3, 3.5)])
def test_exit_1_repeats_the_subject_with_new_etas_and_errors(mode, limit):
    result = simulate_rejecting(mode, limit)
    table = result.tables["out"]
    assert list(table.DV) == pytest.approx(sample_by_rejection(limit), abs=10 * SINGLE_PRECISION_TOLERANCE)
    assert set(table.WT) == {71}
    assert "simulated again" in str(result.notices)


@pytest.mark.parametrize(("mode", "attempt_count"), [(1, 10), (3, 10000)])
def test_the_attempts_for_one_subject_are_limited(mode, attempt_count):
    with pytest.raises(RunError, match=f"failed {attempt_count} times"):
        simulate_rejecting(mode, 99)


def test_exit_2_ends_the_simulation_at_once():
    with pytest.raises(RunError, match="EXIT 2"):
        simulate_rejecting(2, -1)


def test_a_tabled_derivative_is_computed():
    assert set(simulate_rejecting(0, 0).tables["out"].G11) == {1}


ORAL = """$SUBROUTINES ADVAN2
$PK
KA=THETA(1)+ETA(1)
K=0.1
F1=THETA(2)+ETA(2)
$ERROR
Y=F
$THETA {} 1
$OMEGA 1 1
{}
$SIMULATION (123) ONLYSIMULATION
$TABLE KA F1 NOAPPEND NOPRINT FIRSTONLY FILE=out
"""
DOSES = pd.DataFrame({"ID": np.repeat(range(20), 2), "TIME": [0, 1] * 20, "AMT": [100, 0] * 20, "DV": 0})


def test_a_negative_rate_constant_or_bioavailability_repeats_the_subject():
    source, expected = generate_normals(123), []
    while len(expected) < 20:
        rate, fraction, _ = (1 + value for value in islice(source, 3))
        if rate > 0 and fraction > 0:
            expected.append([rate, fraction])
            next(source)
    table = run_model(ORAL.format(1, "$SIGMA 0 FIX"), DOSES).tables["out"]
    np.testing.assert_allclose(table, expected, atol=10 * SINGLE_PRECISION_TOLERANCE)


def test_a_parameter_that_is_always_negative_is_named():
    with pytest.raises(RunError, match="the simulated KA is negative"):
        run_model(ORAL.format(-50, "$SIGMA 0 FIX"), DOSES)


@pytest.mark.parametrize(
    "text",
    [
        ORAL.format(1, ""),
        "$PRED\nK=THETA(1)*EXP(ETA(1))\nY=EXP(-K*TIME)\n$THETA 1\n$OMEGA 1\n$SIMULATION (1) ONLYSIMULATION",
    ],
)
def test_an_eta_on_a_parameter_needs_population_data(text):
    with pytest.raises(InputError, match="single-subject data, so this ETA is a residual error"):
        parse_stream_for_frame(text, DOSES)


def test_an_eta_in_y_alone_is_the_residual_error_of_single_subject_data():
    text = "$PRED\nY=THETA(1)+ETA(1)\n$THETA 1\n$OMEGA 1\n$SIMULATION (1) ONLYSIMULATION"
    assert parse_stream_for_frame(text, DOSES).problems[0].single_subject


@pytest.mark.parametrize("method", ["3", "P", "4P", "S2"])
def test_only_the_default_generator_is_accepted(method):
    text = REJECTING.replace("(123)", "(123) RANMETHOD={}")
    frame = DOSES.assign(WT=0, MODE=0, LIMIT=0)
    assert parse_stream_for_frame(text.format(4), frame).problems[0].simulation
    with pytest.raises(InputError, match=f"RANMETHOD={method} is not supported"):
        parse_stream_for_frame(text.format(method), frame)


BINARY = """$PRED
{flag}
P=1/(1+EXP(-THETA(1)-ETA(1)))
Y=DV*P+(1-DV)*(1-P)
IF (ICALL.EQ.4) THEN
  CALL RANDOM(2,R)
  {target}=0
  IF (R.LT.P) {target}=1
ENDIF
$THETA 0.001
$OMEGA 0 FIX
$SIMULATION (123) (456 UNIFORM) {steps}
$TABLE DV NOAPPEND NOPRINT FILE=out
"""


@pytest.mark.parametrize(
    "parts",
    [
        {"flag": "", "target": "DV", "steps": "\n$ESTIMATION METHOD=1 LAPLACE LIKELIHOOD MAXEVAL=0"},
        {"flag": "F_FLAG=1", "target": "Y", "steps": "ONLYSIMULATION\n$SIGMA 0 FIX"},
    ],
    ids=["LIKELIHOOD ignores Y", "F_FLAG has no effect"],
)
def test_the_simulated_category_becomes_dv(parts):
    table = run_model(BINARY.format(**parts), DOSES).tables["out"]
    assert list(table.DV) == [
        value < 1 / (1 + np.exp(-0.001)) for value in islice(generate_uniforms(456), 40)
    ]
