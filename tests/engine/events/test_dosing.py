"""Each rule of dosing against a hand calculation, on every solver. K is 0.1 and KA is 1 unless stated."""

from math import exp

import numpy as np
import pytest
from engine.events.oral_model import (
    ETA_COUNT,
    SOLVERS,
    build_data_frame,
    make_dose_record,
    make_observation_record,
    make_other_record,
)
from support.bound_models import compute_central_differences, make_predictor, run_model

from nmpy import NmpyError


def compute_bolus_amount(*elapsed_times):
    """Return the total amount remaining from boluses of 100 given `elapsed_times` ago."""
    return sum(100 * exp(-0.1 * elapsed_time) for elapsed_time in elapsed_times)


def compute_infusion_amount(rate, duration, time_after_end=0):
    return rate / 0.1 * (1 - exp(-0.1 * duration)) * exp(-0.1 * time_after_end)


def compute_oral_amount(elapsed_time):
    return 100 / 0.9 * (exp(-0.1 * elapsed_time) - exp(-elapsed_time))


def compute_steady_state_amount(elapsed_time, interval=12):
    return compute_bolus_amount(elapsed_time) / (1 - exp(-0.1 * interval))


def compute_steady_state_infusion_amount(rate, duration, elapsed_time, interval):
    elapsed_times = elapsed_time + interval * np.arange(200)
    return sum(
        compute_infusion_amount(rate, min(duration, time), max(time - duration, 0)) for time in elapsed_times
    )


def make_case(records, expected, **constants):
    """`expected` holds the predictions of the last len(expected) records."""
    return build_data_frame(records, **constants), expected


CASES = {
    "bolus": make_case([make_dose_record(0), make_observation_record(3)], [100, compute_bolus_amount(3)]),
    "scale": make_case(
        [make_dose_record(0), make_observation_record(3)], [compute_bolus_amount(3) / 4], VOL=4
    ),
    "default compartments": make_case(
        [make_dose_record(0, CMT=0), make_observation_record(3)], [0, compute_oral_amount(3)]
    ),
    "KA equals K": make_case(
        [make_dose_record(0, CMT=1), make_observation_record(3)], [0.1 * 3 * compute_bolus_amount(3)], XKA=0.1
    ),
    "file order at one time": make_case(
        [make_observation_record(1), make_dose_record(1), make_observation_record(1)], [0, 100, 100]
    ),
    "negative times": make_case(
        [make_dose_record(-5), make_observation_record(-2)], [compute_bolus_amount(3)]
    ),
    "infusion": make_case(
        [make_dose_record(0, RATE=25), make_observation_record(3), make_observation_record(6)],
        [0, compute_infusion_amount(25, 3), compute_infusion_amount(25, 4, 2)],
    ),
    "F shortens an infusion": make_case(
        [make_dose_record(0, RATE=25), make_observation_record(3)],
        [compute_infusion_amount(25, 2, 1)],
        BIO=0.5,
    ),
    "F shortens a modelled rate": make_case(
        [make_dose_record(0, RATE=-1), make_observation_record(3)],
        [compute_infusion_amount(25, 2, 1)],
        BIO=0.5,
        FLOW=25,
    ),
    "F slows a modelled duration": make_case(
        [make_dose_record(0, RATE=-2), make_observation_record(3)],
        [compute_infusion_amount(12.5, 3)],
        BIO=0.5,
        DUR=4,
    ),
    "F of zero": make_case(
        [
            make_dose_record(0, RATE=25),
            make_dose_record(1, RATE=-2),
            make_dose_record(2),
            make_observation_record(3),
        ],
        [0],
        BIO=0,
    ),
    "a running infusion keeps its F and duration": make_case(
        [
            make_dose_record(0, RATE=-2, DUR=4),
            make_observation_record(1, BIO=0.1),
            make_observation_record(6),
        ],
        [compute_infusion_amount(25, 4, 2)],
    ),
    "a running infusion follows its modelled rate": make_case(
        [
            make_dose_record(0, RATE=-1, FLOW=10),
            make_observation_record(2, FLOW=10),
            make_observation_record(7, FLOW=20),
        ],
        [compute_infusion_amount(10, 2, 5) + compute_infusion_amount(20, 4, 1)],
    ),
    "overlapping infusions": make_case(
        [make_dose_record(0, RATE=25), make_dose_record(1, RATE=50), make_observation_record(3.5)],
        [compute_infusion_amount(25, 3.5) + compute_infusion_amount(50, 2, 0.5)],
    ),
    "lag": make_case(
        [make_dose_record(0), make_observation_record(1), make_observation_record(3)],
        [0, 0, compute_bolus_amount(1)],
        LAG=2,
    ),
    "lagged infusion": make_case(
        [make_dose_record(0, RATE=25), make_observation_record(3)], [compute_infusion_amount(25, 1)], LAG=2
    ),
    "a lagged dose precedes a record at its time": make_case(
        [make_dose_record(0), make_observation_record(2)], [100], LAG=2
    ),
    "a lagged dose follows a record that is earlier by rounding": make_case(
        [make_dose_record(0.1), make_observation_record(0.3), make_observation_record(1.3)],
        [0, compute_bolus_amount(1)],
        LAG=0.2,
    ),
    "additional doses": make_case(
        [make_dose_record(0, ADDL=2, II=4), make_observation_record(5), make_observation_record(20)],
        [compute_bolus_amount(5, 1), compute_bolus_amount(20, 16, 12)],
    ),
    "an additional dose precedes a record at its time": make_case(
        [
            make_dose_record(0, ADDL=1, II=4),
            make_observation_record(4),
            make_observation_record(4),
            make_observation_record(5),
        ],
        [compute_bolus_amount(4, 0), compute_bolus_amount(4, 0), compute_bolus_amount(5, 1)],
    ),
    "an additional dose precedes a record whose time differs by rounding": make_case(
        [make_dose_record(0, ADDL=3, II=0.1), make_observation_record(0.3)],
        [compute_bolus_amount(0.3, 0.2, 0.1, 0)],
    ),
    "a lagged additional dose precedes a record at its time": make_case(
        [make_dose_record(0, ADDL=1, II=4), make_observation_record(5)], [compute_bolus_amount(4, 0)], LAG=1
    ),
    "additional doses keep the lag and take the next record's F": make_case(
        [
            make_dose_record(0, ADDL=1, II=4, LAG=1),
            make_observation_record(2),
            make_observation_record(8, LAG=3, BIO=0.5),
        ],
        [compute_bolus_amount(7) + 0.5 * compute_bolus_amount(3)],
    ),
    "an interval takes the parameters at its end": make_case(
        [make_dose_record(0, XK=5), make_observation_record(2), make_observation_record(3, XK=0.4)],
        [compute_bolus_amount(2), compute_bolus_amount(2) * exp(-0.4)],
    ),
    "steady state": make_case(
        [make_dose_record(0, SS=1, II=12), make_observation_record(30)],
        [compute_steady_state_amount(0), compute_steady_state_amount(30)],
    ),
    "steady state with additional doses": make_case(
        [make_dose_record(0, SS=1, II=12, ADDL=2), make_observation_record(29)],
        [compute_steady_state_amount(5)],
    ),
    "SS=1 cancels infusions and pending doses": make_case(
        [
            make_dose_record(0, RATE=5),
            make_dose_record(0, ADDL=5, II=3),
            make_dose_record(4, SS=1, II=12),
            make_observation_record(9),
        ],
        [compute_steady_state_amount(5)],
    ),
    "SS=3 cancels infusions and pending doses": make_case(
        [
            make_dose_record(0, RATE=5, ADDL=5, II=3),
            make_dose_record(4, SS=3, II=12),
            make_observation_record(9),
        ],
        [compute_steady_state_amount(5)],
    ),
    "SS=2 keeps infusions and pending doses": make_case(
        [
            make_dose_record(0, RATE=5),
            make_dose_record(0, ADDL=1, II=6),
            make_dose_record(4, SS=2, II=12),
            make_observation_record(9),
        ],
        [compute_steady_state_amount(5) + compute_infusion_amount(5, 9) + compute_bolus_amount(9, 3)],
    ),
    "constant infusion": make_case(
        [make_dose_record(0, 0, SS=1, RATE=3), make_observation_record(2)],
        [30, 30 * exp(-0.2)],
        BIO=0.5,
        LAG=1,
    ),
    "constant modelled infusion": make_case(
        [make_dose_record(0, 0, SS=1, RATE=-1), make_observation_record(2)], [30 * exp(-0.2)], FLOW=3
    ),
    "constant modelled infusion of zero": make_case(
        [make_dose_record(0), make_dose_record(1, 0, SS=1, RATE=-1), make_observation_record(2)],
        [0, 0],
        FLOW=0,
    ),
    "steady state with a lag": make_case(
        [make_dose_record(0, SS=1, II=12), make_observation_record(1), make_observation_record(3)],
        [compute_steady_state_amount(10), compute_steady_state_amount(11), compute_steady_state_amount(1)],
        LAG=2,
    ),
    "steady state with a lag of one interval": make_case(
        [make_dose_record(0, SS=1, II=12), make_observation_record(1), make_observation_record(25)],
        [compute_steady_state_amount(1), compute_steady_state_amount(13)],
        LAG=12,
    ),
    "steady state with a lag beyond the interval": make_case(
        [
            make_dose_record(0, SS=1, II=12),
            make_observation_record(4),
            make_observation_record(28),
            make_observation_record(40),
        ],
        [
            compute_steady_state_amount(9),
            compute_steady_state_amount(1),
            compute_steady_state_amount(1),
            compute_steady_state_amount(13),
        ],
        LAG=27,
    ),
    "steady state of overlapping infusions": make_case(
        [make_dose_record(0, SS=1, II=4, RATE=10), make_observation_record(1), make_observation_record(3)],
        [compute_steady_state_infusion_amount(10, 10, elapsed_time, 4) for elapsed_time in (0, 1, 3)],
    ),
    "steady state of infusions end to end": make_case(
        [make_dose_record(0, SS=1, II=4, RATE=25), make_observation_record(3)], [250, 250]
    ),
    "a lagged steady-state infusion still runs": make_case(
        [make_dose_record(0, SS=1, II=12, RATE=25), make_observation_record(1)],
        [compute_steady_state_infusion_amount(25, 4, 3, 12)],
        LAG=10,
    ),
    "reset": make_case(
        [make_dose_record(5, RATE=5, ADDL=3, II=2), make_other_record(0, EVID=3), make_observation_record(9)],
        [0, 0],
    ),
    "reset and dose, with additional doses": make_case(
        [make_dose_record(0), make_dose_record(1, EVID=4, ADDL=1, II=2), make_observation_record(4)],
        [100, compute_bolus_amount(3, 1)],
    ),
    "reset and steady state": make_case(
        [make_dose_record(9), make_dose_record(1, EVID=4, SS=2, II=12), make_observation_record(4)],
        [compute_steady_state_amount(3)],
    ),
    "initial amount, again after a reset": make_case(
        [
            make_observation_record(2),
            make_observation_record(5),
            make_other_record(6, EVID=3),
            make_observation_record(7),
        ],
        [100, compute_bolus_amount(3), 100, compute_bolus_amount(1)],
        INIT=100,
    ),
    "PCMT, which an observation ignores": make_case(
        [
            make_dose_record(0, CMT=1, PCMT=1),
            make_other_record(1, PCMT=1),
            make_observation_record(1, PCMT=1),
        ],
        [100, 100 / exp(1), compute_oral_amount(1)],
    ),
    "turning off empties and ends infusions": make_case(
        [
            make_dose_record(0, CMT=1),
            make_dose_record(1, CMT=1, RATE=5),
            make_other_record(1, CMT=-1),
            make_observation_record(4),
        ],
        [compute_oral_amount(1) * exp(-0.3)],
    ),
    "turning off cancels additional doses": make_case(
        [make_dose_record(0, CMT=1, ADDL=3, II=2), make_other_record(1, CMT=-1), make_observation_record(5)],
        [compute_oral_amount(1) * exp(-0.4)],
    ),
    "turning off cancels a lagged dose into that compartment only": make_case(
        [
            make_dose_record(0, CMT=1),
            make_dose_record(0),
            make_other_record(1, CMT=-1),
            make_observation_record(5),
        ],
        [compute_bolus_amount(3)],
        LAG=2,
    ),
    "a later lagged dose turns the compartment on": make_case(
        [make_other_record(0, CMT=-1), make_dose_record(1, CMT=1), make_observation_record(5)],
        [compute_oral_amount(2)],
        LAG=2,
    ),
    "urine collections": make_case(
        [
            make_dose_record(0),
            make_other_record(1, CMT=3),
            make_observation_record(3, CMT=-3),
            make_other_record(4, CMT=3),
            make_observation_record(6, CMT=3),
        ],
        [
            0.4 * (compute_bolus_amount(1) - compute_bolus_amount(3)),
            compute_bolus_amount(4),
            0.4 * (compute_bolus_amount(4) - compute_bolus_amount(6)),
        ],
        FRAC=0.4,
    ),
    "urine during an infusion": make_case(
        [make_other_record(0, CMT=3), make_dose_record(0, RATE=25), make_observation_record(3, CMT=3)],
        [75 - compute_infusion_amount(25, 3)],
    ),
    "SS=3 empties the urine as SS=1 does": make_case(
        [
            make_other_record(0, CMT=3),
            make_dose_record(0),
            make_dose_record(5, SS=3, II=12),
            make_observation_record(7, CMT=3),
        ],
        [compute_steady_state_amount(0) - compute_steady_state_amount(2)],
    ),
    "a reset ignores CMT": make_case(
        [
            make_dose_record(0),
            make_other_record(1, EVID=3, CMT=3),
            make_dose_record(1),
            make_other_record(3, PCMT=3),
        ],
        [0],
    ),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", CASES)
def test_prediction_equals_closed_form(name, solver):
    frame, expected = CASES[name]
    predicted = make_predictor(SOLVERS[solver], frame)().f
    assert predicted[-len(expected) :] == pytest.approx(expected, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_equal_central_differences(name):
    predict = make_predictor(SOLVERS["closed form"], CASES[name][0])
    etas = np.linspace(0.013, 0.071, ETA_COUNT)
    expected = compute_central_differences(lambda point: predict(point).f, etas)
    np.testing.assert_allclose(predict(etas).g, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "items", [{"LAG": -1}, {"BIO": -1}, {"RATE": -2, "DUR": 0}, {"RATE": -1, "FLOW": 0}], ids=str
)
def test_invalid_dose_parameter_raises_error(items):
    with pytest.raises(NmpyError, match="dose"):
        run_model(
            SOLVERS["closed form"] + "$ESTIMATION MAXEVAL=0",
            build_data_frame([make_dose_record(0, **items), make_observation_record(1)]),
        )


def test_saturable_steady_state_equals_many_doses():
    regimens = [{"CMT": 1}, {"RATE": -2}, {"LAG": 3}]
    times = [make_observation_record(2401), make_observation_record(2407), make_observation_record(2420)]
    predictions = []
    for start, items in ((2400, {"SS": 1}), (0, {"ADDL": 200})):
        subjects = [[make_dose_record(start, II=12, **items, **regimen), *times] for regimen in regimens]
        frame = build_data_frame(*subjects, SAT=0.005, DUR=15)
        result = make_predictor(SOLVERS["integrator"], frame)(0.02)
        predictions.append(np.column_stack([result.f, result.g])[frame.EVID == 0])
    np.testing.assert_allclose(*predictions, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("record", [make_dose_record(0, SS=1, II=4), make_dose_record(0, 0, SS=1, RATE=25)])
def test_input_above_maximum_elimination_rate_has_no_steady_state(record):
    frame = build_data_frame([record, make_observation_record(1)], SAT=0.005)  # Vmax is 20 per hour
    with pytest.raises(NmpyError, match="steady state"):
        run_model(SOLVERS["integrator"] + "$ESTIMATION MAXEVAL=0", frame)
