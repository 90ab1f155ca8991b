"""T in $DES runs from 0 to II in a steady-state cycle, regardless of the record's TIME."""

from math import exp, pi, sin

import numpy as np
import pytest
from engine.events.oral_model import build_data_frame, make_dose_record, make_observation_record
from scipy.integrate import quad
from support.bound_models import compute_central_differences, make_predictor

MODEL = """$SUBROUTINES ADVAN13 TOL=10
$MODEL COMP=(CENTRAL)
$PK
I_SS=MODE
K=0.1*EXP(ETA(1))
ALAG1=LAG*EXP(ETA(2))
D1=4*EXP(ETA(3))
$DES
DADT(1)=SOURCE-K*(1+0.5*COS(6.283185307179586*T/24))*A(1)
$ERROR
Y=F+THETA(1)*EPS(1)
$THETA 1
$OMEGA (0.1)x3
$SIGMA 1
"""


def compute_decay(start, end):
    return exp(-0.1 * (end - start + 6 / pi * (sin(pi * end / 12) - sin(pi * start / 12))))


def compute_infused_amount(start, stop, end):
    """The amount at `end` from a rate of 25 between `start` and `stop`."""
    return quad(lambda time: 25 * compute_decay(time, end), start, stop)[0]


PEAK = 100 / (1 - compute_decay(0, 12))  # 143.101
INFUSION_TROUGH = compute_infused_amount(0, 4, 12) / (1 - compute_decay(0, 12))
AFTER_ONE_HOUR = INFUSION_TROUGH * compute_decay(0, 1) + compute_infused_amount(0, 1, 1)
# Each case has the items of a steady-state record at TIME 6, and the amounts expected at 6 and 10.
CASES = {
    "bolus": (make_dose_record(6, SS=1, II=12), [PEAK, PEAK * compute_decay(6, 10)]),
    "lagged bolus": (
        make_dose_record(6, SS=1, II=12, LAG=3),
        [
            PEAK * compute_decay(0, 9),
            PEAK * compute_decay(0, 9) * compute_decay(6, 10) + 100 * compute_decay(9, 10),
        ],
    ),
    "infusion": (
        make_dose_record(6, SS=1, II=12, RATE=25),
        [INFUSION_TROUGH, INFUSION_TROUGH * compute_decay(6, 10) + compute_infused_amount(6, 10, 10)],
    ),
    "lagged infusion that still runs": (
        make_dose_record(6, SS=1, II=12, RATE=-2, LAG=11),
        [AFTER_ONE_HOUR, AFTER_ONE_HOUR * compute_decay(6, 10) + compute_infused_amount(6, 9, 10)],
    ),
    "constant infusion": (make_dose_record(6, 0, SS=1, RATE=3), [20, 20 * compute_decay(6, 10)]),
    "I_SS": (make_observation_record(6, MODE=1, SOURCE=3), [20, 20 * compute_decay(6, 10)]),
}


def build_predictor(record):
    frame = build_data_frame(
        [record | {"CMT": 1}, make_observation_record(10)], defaults={"LAG": 0, "MODE": 0, "SOURCE": 0}
    )
    return make_predictor(MODEL, frame)


@pytest.mark.parametrize("name", CASES)
def test_cycle_starts_at_time_zero(name):
    record, expected = CASES[name]
    assert build_predictor(record)().f == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_equal_central_differences(name):
    predict, etas = build_predictor(CASES[name][0]), np.array([0.03, -0.05, 0.07])
    expected = compute_central_differences(lambda point: predict(point).f, etas, 1e-4)
    np.testing.assert_allclose(predict(etas).g, expected, rtol=1e-5, atol=1e-5)
