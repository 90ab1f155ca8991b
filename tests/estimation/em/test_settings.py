"""$ANNEAL, the options that count moves, and a start on a bound."""

import numpy as np
import pandas as pd
import pytest
from support.bound_models import parse_stream_for_frame, run_model
from support.population_models import compute_one_way_estimates, simulate_one_way_data

from nmpy.common.errors import InputError
from nmpy.estimation.em.markov_chains import count_moves
from nmpy.estimation.em.settings import resolve_em_settings
from nmpy.pipeline import run
from nmpy.results.parameters import Estimates

MODEL = """$PRED
Y=THETA(1)+ETA(1)+(THETA(2)+ETA(2))*TIME+EPS(1)
$THETA (0,8,20) 2
$OMEGA 0.25 0 FIX
$SIGMA 0.25
"""
TIMES = np.array([-1.5, -0.5, 0.5, 1.5])
VALUES = simulate_one_way_data(30, 1) + 0.7 * TIMES
DATA = pd.DataFrame({"ID": np.repeat(range(30), 4), "TIME": np.tile(TIMES, 30), "DV": VALUES.ravel()})


@pytest.mark.parametrize(
    ("record", "options", "initial_variance", "annealed_count"),
    [
        ("$ANNEAL 2:0.5", "SAEM NBURN=60 NITER=50 CONSTRAIN=5", 0.5, 40),
        ("", "IMP NBURN=10 NITER=20 CONSTRAIN=4", 0.3, 10),
        ("$ANNEAL 2:0.5", "IMP NITER=20", 0, 0),
    ],
)
def test_an_annealed_variance_decays_to_zero(record, options, initial_variance, annealed_count):
    result = run_model(f"{MODEL}{record}\n$ESTIMATION METHOD={options}", DATA).final
    variances = np.array([iteration.estimates.omega[1, 1] for iteration in result.iterations])
    assert variances[0] == initial_variance
    assert (np.diff(variances[: annealed_count + 1]) < 0).all()
    assert not variances[annealed_count:].any()
    assert set(np.diff([iteration.number for iteration in result.iterations])) == {1}
    least_squares = [compute_one_way_estimates(VALUES)[0], VALUES.mean(axis=0) @ TIMES / (TIMES @ TIMES)]
    np.testing.assert_allclose(result.estimates.theta, least_squares, atol=0.04)


def test_anneal_reads_lists_and_ranges():
    problem = parse_stream_for_frame(MODEL + "$ANNEAL 1-3, 5:0.3 6,7 : 1E-1\n8", DATA).problems[0]
    assert dict(problem.annealed_variances) == {1: 0.3, 2: 0.3, 3: 0.3, 5: 0.3, 6: 0.1, 7: 0.1, 8: 0}


@pytest.mark.parametrize(
    ("entry", "message"),
    [("2:-1", "cannot contain 2:-1"), ("1:0.3", "only an OMEGA fixed to 0"), ("3", "OMEGA.3,3")],
)
def test_an_invalid_anneal_entry_is_an_error(entry, message):
    with pytest.raises(InputError, match=message):
        run_model(f"{MODEL}$ANNEAL {entry}\n$ESTIMATION METHOD=SAEM CONSTRAIN=4", DATA)


def test_saem_move_counts_follow_the_options():
    options = "$ESTIMATION METHOD=SAEM ISAMPLE_M1=1 ISAMPLE_M1A=3 ISAMPLE_M1B=7 ISAMPLE_M3=30 MCETA=20"
    settings = resolve_em_settings(
        parse_stream_for_frame(MODEL + options, DATA).problems[0].estimations[0], evaluate_only=False
    )
    assert count_moves(settings, is_first=True) == (23, 7, 20, 30)
    assert count_moves(settings, is_first=False) == (4, 7, 2, 30)


def test_grdq_0_differences_every_sample():
    """THETA(2) has no ETA, so each differenced sample costs one more pass, beside that at the sample."""
    default, all_samples = (
        run_model(
            f"{MODEL}$ESTIMATION METHOD=IMP NITER=0 ISAMPLE=300 {option}", DATA
        ).final.passes_per_subject
        for option in ("", "GRDQ=0")
    )
    assert all_samples - default == 2 * (300 - 30)


@pytest.mark.parametrize("method", ["IMP EONLY=1 NITER=0", "SAEM"])
@pytest.mark.parametrize("bound", [0, 20])
def test_a_start_on_a_bound_is_an_error(method, bound):
    stream = parse_stream_for_frame(f"{MODEL}$ESTIMATION METHOD={method}\n$COVARIANCE", DATA)
    start = Estimates(np.array([bound, 2.0]), np.diag([0.25, 0]), np.array([[0.25]]))
    with pytest.raises(InputError, match=rf"THETA\(1\) starts at {bound}"):
        run.run_in_memory(stream, run.RunSettings(1, frame=DATA, initial_estimates=start))
