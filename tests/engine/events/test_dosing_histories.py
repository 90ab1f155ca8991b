"""Random dosing histories give the same predictions and derivatives on every solver."""

from functools import cache

import numpy as np
import pytest
from engine.events import oral_reference
from engine.events.oral_model import (
    ETA_COUNT,
    SOLVERS,
    build_data_frame,
    make_dose_record,
    make_observation_record,
    make_other_record,
)
from support.bound_models import make_predictor

SUBJECT_COUNT = 60


def draw_parameters(rng):
    low, high = [0.3, 0.25, 0.5, 1, 8, 0.2, 0, 1], [2, 0.6, 1.2, 14, 60, 1, 50, 5]
    names = ["XKA", "XK", "BIO", "DUR", "FLOW", "FRAC", "INIT", "VOL"]
    lag = rng.choice([0, 3, 20]) * rng.random()
    return dict(zip(names, rng.uniform(low, high), strict=True), LAG=lag)


def draw_dose_record(rng, time):
    items = {"CMT": rng.choice([1, 2]), "EVID": rng.choice([1, 1, 1, 1, 4]), "PCMT": rng.choice(3)}
    steady_state, additional_dose_count = rng.choice([0, 0, 0, 1, 2, 2, 3]), rng.choice([0, 0, 1, 4])
    if steady_state and rng.random() < 0.2:
        return make_dose_record(time, 0, SS=steady_state, RATE=rng.choice([7, -1]), **items)
    interval = rng.uniform(6, 12) if steady_state or additional_dose_count else 0
    rate = rng.choice([0, 0, -1, -2, rng.uniform(8, 60)])
    return make_dose_record(
        time, RATE=rate, SS=steady_state, ADDL=additional_dose_count, II=interval, **items
    )


def draw_history(rng):
    time, parameters, records = 0, draw_parameters(rng), []
    for _ in range(14):
        time += rng.exponential(3) * (rng.random() < 0.85)
        if rng.random() < 0.3:
            parameters = draw_parameters(rng)
        choices = [
            draw_dose_record(rng, time),
            make_observation_record(time, CMT=2),
            make_other_record(time, CMT=3, PCMT=3),
            make_other_record(time, CMT=rng.choice([-1, -3])),
            make_other_record(time, EVID=3),
        ]
        records.append(rng.choice(choices, p=[0.35, 0.35, 0.2, 0.07, 0.03]) | parameters)
    return records


@cache
def generate_histories():
    rng = np.random.default_rng(2718)
    frame = build_data_frame(*(draw_history(rng) for _ in range(SUBJECT_COUNT)))
    return frame, rng.uniform(-0.2, 0.2, (SUBJECT_COUNT, ETA_COUNT))


@cache
def compute_predictions(solver):
    frame, etas = generate_histories()
    return make_predictor(SOLVERS[solver], frame)(etas)


@cache
def compute_reference_predictions(eta_offset=0.0):
    frame, etas = generate_histories()
    return oral_reference.compute_predictions(frame, etas[frame.ID.astype(int) - 1] + eta_offset)


@pytest.mark.parametrize("solver", SOLVERS)
def test_predictions_equal_matrix_exponentials(solver):
    np.testing.assert_allclose(
        compute_predictions(solver).f, compute_reference_predictions(), rtol=1e-7, atol=1e-7
    )


def test_derivatives_equal_differences_of_matrix_exponentials():
    step = 1e-6 * np.sqrt(np.arange(1, ETA_COUNT + 1))
    expected = (compute_reference_predictions(tuple(step)) - compute_reference_predictions(tuple(-step))) / 2
    np.testing.assert_allclose(
        1e6 * compute_predictions("closed form").g @ step, 1e6 * expected, rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("solver", list(SOLVERS)[1:])
def test_derivatives_equal_those_of_the_closed_form(solver):
    np.testing.assert_allclose(
        compute_predictions(solver).g, compute_predictions("closed form").g, rtol=1e-6, atol=1e-6
    )
