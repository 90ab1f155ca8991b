"""$PK calls and their effects on the compartments: CALLFL, DOSTIM, MTIME, A_U, I_SS, switches in $DES."""

from math import exp

import numpy as np
import pytest
from engine.events.oral_model import (
    build_data_frame,
    make_dose_record,
    make_observation_record,
    make_other_record,
)
from support.bound_models import compute_central_differences, make_predictor

COMMON_RECORDS = "$ERROR\nY=F+THETA(1)*EPS(1)\n$THETA 1\n$OMEGA (0.1)x3\n$SIGMA 1\n"
DEFAULTS = {
    "XK": 0.1,
    "LAG": 0,
    "WHEN": 0,
    "STEP": 0,
    "LATER": 0.3,
    "FLOW": 10,
    "EXTRA": 0,
    "MODE": 0,
    "INIT": 0,
    "MADE": 0,
    "HILL": 0,
}

MODEL_TIMES = f"""$SUBROUTINES ADVAN1
$PK
MTIME(1)=WHEN*EXP(ETA(1))
MTIME(2)=MTIME(1)+2
K=(XK+(LATER-XK)*(MPAST(1)-MPAST(2)))*EXP(ETA(2))
R1=FLOW*(1+MPAST(1))
ALAG1=LAG*EXP(ETA(3))
{COMMON_RECORDS}"""
REPEATED_UPDATES = f"""$SUBROUTINES ADVAN1
$PK
K=XK*EXP(ETA(2))
IF (NEWIND.LT.2) DONE=0
DUE=(WHEN+DONE*STEP)*EXP(ETA(1))
IF (TSTATE.EQ.DUE.AND.A_0FLG.EQ.0) THEN
  A_UFLG=1
  DONE=DONE+1
  MTDIFF=1
ENDIF
MTIME(1)=(WHEN+DONE*STEP)*EXP(ETA(1))
IF (A_UFLG.EQ.1) A_U(1)=A(1)/2+EXTRA*EXP(ETA(3))
{COMMON_RECORDS}"""
DOSE_TIMES = f"""$SUBROUTINES ADVAN1
$PK
CALLFL=-2
K=XK*EXP(ETA(2))
ALAG1=LAG*EXP(ETA(1))
F1=AMT/100/(1+DOSTIM)
{COMMON_RECORDS}"""
# The amount is the integral of the indicators; the scale shows MPAST(1) in the call for the record.
INDICATORS = f"""$SUBROUTINES ADVAN13 TOL=10
$MODEL COMP=(CENTRAL)
$PK
IF (NEWIND.LT.2) DAY=0
IF (MNOW.EQ.2) DAY=DAY+1
MTIME(1)=WHEN*EXP(ETA(1))+DAY*STEP
MTIME(2)=MTIME(1)+2*EXP(ETA(2))
MTDIFF=1
S1=1+EXTRA*MPAST(1)
F1=1+MPAST(1)
ALAG1=LAG*EXP(ETA(3))
$DES
DADT(1)=MADE*(MPAST(1)-MPAST(2))+HILL*MNEXT(1)
{COMMON_RECORDS}"""
# The amount is the integral of TSTATE, which is the time of the previous stop.
GRID = f"""$SUBROUTINES ADVAN13 TOL=10
$MODEL COMP=(CENTRAL)
$PK
IF (NEWIND.LT.2) KNOT=WHEN-1
KNOT=KNOT+1
MTIME(1)=KNOT
MTDIFF=1
PREVIOUS=TSTATE*EXP(ETA(1)+ETA(2)+ETA(3))
$DES
DADT(1)=PREVIOUS
{COMMON_RECORDS}"""
DOSE_RECORDS = """$SUBROUTINES ADVAN1
$PK
K=XK*EXP(ETA(1)+ETA(2)+ETA(3))
IF (NEWIND.LT.2) TOTAL=0
IF (DOSTIM.EQ.0) TOTAL=TOTAL+AMT
TOTAL=TOTAL+DOSREC(AMT)
$ERROR
Y=TOTAL+THETA(1)*EPS(1)
$THETA 1
$OMEGA (0.1)x3
$SIGMA 1
"""
TURNOVER = f"""$SUBROUTINES ADVAN13 TOL=10 ATOL=12
$MODEL COMP=(DRUG) COMP=(EFFECT DEFOBS)
$PK
I_SS=MODE
K=XK*EXP(ETA(2))
X=WHEN*EXP(ETA(1))
POWER=1.5*EXP(ETA(3))
A_0(2)=INIT
$DES
SOURCE=MADE
IF (T.GT.X) SOURCE=MADE+EXTRA
DADT(1)=-K*A(1)
DADT(2)=SOURCE+HILL*A(1)**POWER/(30**POWER+A(1)**POWER)-K*A(2)
{COMMON_RECORDS}"""


def build_callfl_model(flag):
    return f"""$SUBROUTINES ADVAN1
$PK
CALLFL={flag}
K=XK*EXP(ETA(1)+ETA(2)+ETA(3))
V=1/XK
S1=V
{COMMON_RECORDS}"""


def make_bolus_record(time, **items):
    return make_dose_record(time, CMT=1, **items)


def compute_infusion_amount(rate, duration, time_after_end=0):
    return rate / 0.1 * (1 - exp(-0.1 * duration)) * exp(-0.1 * time_after_end)


def make_case(model, records, expected, **constants):
    """`expected` holds the predictions of the last len(expected) records."""
    return model, build_data_frame(records, defaults=DEFAULTS, **constants), expected


TIME_VARYING_RECORDS = [
    make_bolus_record(0),
    make_observation_record(1, XK=0.2),
    make_observation_record(1, XK=0.5),
    make_other_record(2, XK=0.4, EVID=3),
    make_bolus_record(2),
    make_observation_record(3),
]
CASES = {
    "CALLFL=0 skips a record at the same time": make_case(
        build_callfl_model(0), TIME_VARYING_RECORDS, [20 * exp(-0.2), 20 * exp(-0.2), 0, 40, 10 * exp(-0.1)]
    ),
    "CALLFL=1 calls at the start and at a reset": make_case(
        build_callfl_model(1), TIME_VARYING_RECORDS, [10 * exp(-0.1), 10 * exp(-0.1), 0, 40, 40 * exp(-0.4)]
    ),
    "CALLFL=-2 calls at additional doses": make_case(
        DOSE_TIMES,
        [make_bolus_record(0, ADDL=2, II=3), make_observation_record(7)],
        [100 * exp(-0.7) + 25 * exp(-0.4) + 100 / 7 * exp(-0.1)],
    ),
    "CALLFL=-2 calls at lagged doses": make_case(
        DOSE_TIMES,
        [make_bolus_record(0, ADDL=1, II=3), make_observation_record(7)],
        [50 * exp(-0.6) + 20 * exp(-0.3)],
        LAG=1,
    ),
    "CALLFL=-2 keeps the order at one time": make_case(
        DOSE_TIMES,
        [make_bolus_record(0, ADDL=1, II=3), make_observation_record(3), make_observation_record(4)],
        [100 * exp(-0.3) + 25, 100 * exp(-0.4) + 25 * exp(-0.1)],
    ),
    "two model times in one interval": make_case(
        MODEL_TIMES, [make_bolus_record(0), make_observation_record(9)], [100 * exp(-1.3)], WHEN=3
    ),
    "model times at records": make_case(
        MODEL_TIMES,
        [
            make_bolus_record(0),
            make_observation_record(3),
            make_observation_record(3),
            make_observation_record(4),
            make_observation_record(5),
            make_observation_record(9),
        ],
        [100 * exp(-decay) for decay in (0.3, 0.3, 0.6, 0.9, 1.3)],
        WHEN=3,
    ),
    "a model time of zero is past": make_case(
        MODEL_TIMES, [make_bolus_record(0), make_observation_record(3)], [100 * exp(-0.7)]
    ),
    "a model time before the first record is past": make_case(
        MODEL_TIMES, [make_bolus_record(4), make_observation_record(7)], [100 * exp(-0.5)], WHEN=3
    ),
    "a reset reactivates the model times": make_case(
        MODEL_TIMES,
        [
            make_bolus_record(0),
            make_observation_record(8),
            make_bolus_record(0, EVID=4),
            make_observation_record(9),
        ],
        [100 * exp(-1.3)],
        WHEN=3,
    ),
    "doses between model times": make_case(
        MODEL_TIMES,
        [make_bolus_record(0, ADDL=1, II=3), make_observation_record(9)],
        [100 * (exp(-1.2) + exp(-0.7))],
        WHEN=3,
        LAG=1,
    ),
    "a model time doubles a modelled rate": make_case(
        MODEL_TIMES,
        [make_bolus_record(0, RATE=-1), make_observation_record(9)],
        [compute_infusion_amount(10, 4, 5) + compute_infusion_amount(20, 3, 2)],
        WHEN=4,
        LATER=0.1,
    ),
    "A_U at a model time that is incremented": make_case(
        REPEATED_UPDATES,
        [make_bolus_record(0), make_observation_record(3), make_observation_record(7)],
        [(50 * exp(-0.2) + 10) * exp(-0.1), ((50 * exp(-0.2) + 10) * exp(-0.3) / 2 + 10) * exp(-0.2)],
        WHEN=2,
        STEP=3,
        EXTRA=10,
    ),
    "DOSREC is zero at event times": make_case(
        DOSE_RECORDS, [make_bolus_record(0, ADDL=1, II=12), make_observation_record(20)], [100, 200]
    ),
    "MNEXT is 1 during the advance": make_case(
        INDICATORS,
        [make_observation_record(0), make_observation_record(1), make_observation_record(4)],
        [0, 2],
        WHEN=3,
        HILL=1,
        STEP=99,
    ),
    "an MTIME that its own call redefines is still reached": make_case(
        INDICATORS,
        [make_observation_record(0), make_observation_record(24), make_observation_record(50)],
        [2, 5],
        WHEN=1,
        STEP=24,
        MADE=1,
    ),
    "an MTIME that every call increments": make_case(
        GRID, [make_observation_record(0), make_observation_record(9.5)], [36 + 9 * 0.5], WHEN=1
    ),
    "an MTIME that the record's call moves into the interval": make_case(
        GRID, [make_observation_record(0), make_observation_record(9.5)], [36 + 9 * 0.5], WHEN=0
    ),
    "I_SS=0": make_case(TURNOVER, [make_observation_record(0)], [7], MADE=2, INIT=7, WHEN=999),
    "I_SS=1": make_case(
        TURNOVER, [make_observation_record(0), make_observation_record(5)], [20, 20], MADE=2, MODE=1, WHEN=999
    ),
    "I_SS=2": make_case(
        TURNOVER,
        [make_observation_record(0), make_observation_record(5)],
        [27, 20 + 7 * exp(-0.5)],
        MADE=2,
        MODE=2,
        INIT=7,
        WHEN=999,
    ),
    "I_SS=3": make_case(
        TURNOVER,
        [make_observation_record(0), make_observation_record(5)],
        [20, 20],
        MADE=2,
        MODE=3,
        INIT=7,
        WHEN=999,
    ),
    "I_SS before a jump in $DES": make_case(
        TURNOVER,
        [make_observation_record(0), make_observation_record(5)],
        [20, 20 + compute_infusion_amount(3, 3)],
        MADE=2,
        MODE=1,
        EXTRA=3,
        WHEN=2,
    ),
    "I_SS before a jump at the first record": make_case(
        TURNOVER,
        [make_observation_record(0), make_observation_record(5)],
        [20, 20 + compute_infusion_amount(3, 5)],
        MADE=2,
        MODE=1,
        EXTRA=3,
    ),
    "steady state with no dose": make_case(
        TURNOVER, [make_bolus_record(0, amount=0, SS=1), make_observation_record(5)], [20], MADE=2, WHEN=999
    ),
    "a jump in $DES": make_case(
        TURNOVER,
        [make_observation_record(0), make_observation_record(1), make_observation_record(5)],
        [0, compute_infusion_amount(3, 3)],
        EXTRA=3,
        WHEN=2,
    ),
    "a Hill term at zero": make_case(
        TURNOVER,
        [make_observation_record(0), make_bolus_record(2), make_observation_record(2)],
        [0, 0, 0],
        HILL=5,
    ),
    "a Hill term at a constant level": make_case(
        TURNOVER,
        [make_observation_record(0), make_bolus_record(1, amount=0, SS=1, RATE=3)],
        [0, 25],
        HILL=5,
        WHEN=999,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_prediction_equals_closed_form(name):
    model, frame, expected = CASES[name]
    assert make_predictor(model, frame)().f[-len(expected) :] == pytest.approx(expected, rel=1e-8, abs=1e-8)


TIE_CASES = {
    "a record": make_case(
        INDICATORS, [make_bolus_record(0), make_observation_record(3)], [50], WHEN=3, EXTRA=1
    ),
    "a dose record": make_case(INDICATORS, [make_observation_record(0), make_bolus_record(3)], [200], WHEN=3),
    "a lagged dose": make_case(
        INDICATORS, [make_bolus_record(0), make_observation_record(4)], [200], WHEN=3, LAG=3
    ),
    "an additional dose and a record": make_case(
        INDICATORS, [make_bolus_record(0, ADDL=1, II=3), make_observation_record(3)], [300], WHEN=3
    ),
    "a record after an A_U update": make_case(
        REPEATED_UPDATES, [make_bolus_record(0), make_observation_record(2)], [50 * exp(-0.2)], WHEN=2, STEP=3
    ),
}


@pytest.mark.parametrize("name", TIE_CASES)
def test_model_time_precedes_other_events_at_its_time(name):
    model, frame, expected = TIE_CASES[name]
    assert make_predictor(model, frame)().f[-1:] == pytest.approx(expected, rel=1e-8)


def assert_derivatives_equal_differences(model, frame):
    predict, etas = make_predictor(model, frame), np.array([0.03, -0.05, 0.07])
    expected = compute_central_differences(lambda point: predict(point).f, etas, 1e-4)
    np.testing.assert_allclose(predict(etas).g, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_equal_central_differences(name):
    assert_derivatives_equal_differences(*CASES[name][:2])


def test_derivatives_of_a_hill_term_that_rises_from_zero():
    records = [
        make_observation_record(0),
        make_bolus_record(1, RATE=20),
        make_observation_record(3),
        make_observation_record(9),
    ]
    assert_derivatives_equal_differences(
        TURNOVER, build_data_frame(records, defaults=DEFAULTS, HILL=5, EXTRA=1, WHEN=2)
    )
