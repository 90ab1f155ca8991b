"""A steady-state dose whose lag is at least II gives the true steady state, and a notice."""

from math import exp

import numpy as np
import pytest
from engine.events.oral_model import build_data_frame, make_dose_record, make_observation_record
from support.bound_models import make_predictor, run_model

MODEL = """$SUBROUTINES ADVAN1
$PK
K=0.1
S1=10
ALAG1=THETA(1)*LAG*EXP(ETA(1))
$ERROR
Y=F+EPS(1)
$THETA 1
$OMEGA 0.1
$SIGMA 0.01
"""
EVALUATION = "$ESTIMATION METHOD=1 MAXEVAL=0\n"


def compute_concentration(age):
    return 10 * exp(-0.1 * age) / (1 - exp(-1.2))


def build_frame(lag, *records, **dose_items):
    first = make_dose_record(0, CMT=1, II=12, **({"SS": 1} | dose_items))
    return build_data_frame([first, *records], defaults={"LAG": lag})


def find_lag_notices(step, frame):
    return [
        notice
        for notice in run_model(MODEL + step, frame).notices
        if "ALAG1 is at least II" in notice.message
    ]


def test_predictions_are_the_true_steady_state():
    predicted = make_predictor(
        MODEL,
        build_frame(15, make_observation_record(1), make_observation_record(4), make_observation_record(16)),
    )().f
    np.testing.assert_allclose(predicted, [compute_concentration(age) for age in (9, 10, 1, 1)])


@pytest.mark.parametrize(("lag", "expected_count"), [(11.9, 0), (12, 1), (15, 1)])
def test_notice_depends_on_the_typical_lag(lag, expected_count):
    notices = find_lag_notices(
        "$ESTIMATION METHOD=0 MAXEVAL=0", build_frame(lag, make_observation_record(1, DV=5))
    )
    assert len(notices) == expected_count


def test_transient_doses_give_no_notice():
    assert not find_lag_notices(EVALUATION, build_frame(15, make_observation_record(1), SS=0, ADDL=1))


@pytest.mark.parametrize(("true_lag", "expected_count"), [(11.5, 0), (13, 1)])
def test_notice_depends_on_the_individual_lag(true_lag, expected_count):
    frame = build_frame(11, make_observation_record(6, DV=compute_concentration(18 - true_lag)))
    assert len(find_lag_notices(EVALUATION, frame)) == expected_count


def test_replicates_of_a_simulation_give_one_notice():
    assert (
        len(find_lag_notices("$SIMULATION (1) ONLYSIM NSUB=5", build_frame(40, make_observation_record(1))))
        == 1
    )
