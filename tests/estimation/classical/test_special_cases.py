"""Restarts, discontinuities and special data items, against closed forms and SciPy's least squares."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit
from support.bound_models import bind_model, run_model

from nmpy.common.errors import InputError
from nmpy.results.estimation import Status

TIMES = np.array([0.25, 0.5, 1, 2, 4, 8])


def compute_response(time, rate, amplitude=10):
    return amplitude * (1 - np.exp(-rate * time))


def simulate_data(subject_count=8):
    times = np.tile(TIMES, subject_count)
    values = compute_response(times, 1.0) + np.random.default_rng(1).normal(0, 0.3, len(times))
    return pd.DataFrame(
        {"ID": np.repeat(np.arange(subject_count) + 1, len(TIMES)), "TIME": times, "DV": values}
    )


def test_diverged_theta_is_restarted():
    """From an amplitude 100 times too large, the first search ends at a rate so high that Y is constant."""
    code = "$PRED\nY=THETA(2)*(1-EXP(-EXP(THETA(1))*TIME))+ETA(1)+EPS(1)\n"
    frame = simulate_data()
    parameters = "$THETA 1 (0,1000)\n$OMEGA 0 FIX\n$SIGMA 0.01 FIX\n$ESTIMATION METHOD=0"
    result = run_model(code + parameters, frame).final
    (rate, amplitude), _ = curve_fit(compute_response, frame.TIME, frame.DV, [1.0, 10.0])
    constant_objective = len(frame) * (np.log(0.01) + frame.DV.var(ddof=0) / 0.01)
    first_search, restart = result.iterations[-2:]
    assert first_search.objective == pytest.approx(constant_objective, rel=1e-4)
    assert restart.objective == pytest.approx(result.objective)
    assert [np.exp(result.estimates.theta[0]), result.estimates.theta[1]] == pytest.approx(
        [rate, amplitude], rel=1e-3
    )
    assert result.termination.status is Status.CONVERGED


def test_minimizer_leaves_a_discontinuity_at_the_initial_estimates():
    code = "$PRED\nY=THETA(2)+ETA(1)+EPS(1)\nIF (TIME.GE.THETA(1)) Y=Y+THETA(1)\n"
    frame = simulate_data(3).assign(
        DV=lambda rows: 0.8 * (rows.TIME >= 0.8) + (rows.DV - compute_response(rows.TIME, 1)) / 3
    )
    parameters = "$THETA (0,1) 0.1\n$OMEGA 0 FIX\n$SIGMA 0.01\n$ESTIMATION METHOD=0"
    means = frame.groupby(frame.TIME >= 1).DV.mean()
    theta = run_model(code + parameters, frame).final.estimates.theta
    assert theta == pytest.approx([means[True] - means[False], means[False]], abs=1e-3)


def test_unconstrained_etas_are_each_subjects_least_squares():
    model = "$PRED\nY=THETA(1)+ETA(1)+EPS(1)\n$THETA 2 FIX\n$OMEGA 1E6 FIX\n$SIGMA 4 FIX\n"
    frame = simulate_data(3)
    result = run_model(model + "$ESTIMATION METHOD=1 MAXEVAL=0", frame).final
    means = frame.groupby("ID").DV.transform("mean")
    assert result.individuals.etas[:, 0] == pytest.approx(means.unique() - 2, abs=1e-4)
    assert result.objective == pytest.approx((np.log(4) + (frame.DV - means) ** 2 / 4).sum(), abs=1e-4)


def test_xvid_items_make_several_events_of_one_record():
    """The second record resets the compartment before it is observed, and the fourth after."""
    model = "$SUBROUTINES ADVAN1\n$PK\nK=THETA(1)*EXP(ETA(1))\n$ERROR\nY=F+EPS(1)\n"
    model += "$THETA 0.5\n$OMEGA 1\n$SIGMA 1\n$TABLE TIME NOPRINT FILE=out"
    items = {"TIME": range(5), "AMT": [8, 0, 8, 0, 0], "DV": 0, "EVID": [1, 0, 1, 0, 0]}
    frame = pd.DataFrame({"ID": 1, **items, "XVID1": [-1, 3, -1, 0, -1], "XVID2": [-1, 0, -1, 3, -1]})
    assert run_model(model, frame).tables["out"].PRED.tolist() == pytest.approx(
        [8, 0, 8, 8 * np.exp(-0.5), 0]
    )


@pytest.mark.parametrize(
    ("item", "message"),
    [("XVID1", "an XVID must be -1 or an EVID"), ("RPT_", r"RPT_ \(item 6\) is 7, but must be from 0 to 5")],
)
def test_an_item_out_of_range_is_an_error(item, message):
    model = "$SUBROUTINES ADVAN1\n$PK\nK=THETA(1)*EXP(ETA(1))\n$ERROR\nY=F+EPS(1)\n"
    frame = pd.DataFrame({"ID": 1, "TIME": [0, 1], "AMT": [8, 0], "DV": 0, "EVID": [1, 0], item: [0, 7]})
    with pytest.raises(InputError, match=message):
        run_model(model + "$THETA 0.5\n$OMEGA 1\n$SIGMA 1\n$ESTIMATION MAXEVAL=0", frame)


def test_stalled_laplace_search_names_the_subject_with_a_singular_hessian():
    """At ETA = 0, half the Hessian is 1/ω − 2n(mean DV − THETA)/σ². Its logarithm has no lower bound."""
    omega, sigma = 0.3, 0.1
    code = f"$PRED\nY=THETA(1)+ETA(1)**2+EPS(1)\n$THETA 1\n$OMEGA {omega} FIX\n$SIGMA {sigma} FIX\n"
    model = code + "$ESTIMATION METHOD=1 LAPLACE"
    frame = simulate_data(12).assign(DV=lambda rows: rows.DV - compute_response(rows.TIME, 1))
    result = run_model(model, frame).final
    singular_thetas = frame.groupby("ID").DV.mean().to_numpy() - sigma / (2 * len(TIMES) * omega)
    distances = np.abs(singular_thetas - result.estimates.theta[0])
    assert result.termination.status is Status.STALLED
    assert distances.min() < 1e-3
    (notice,) = result.notices
    assert notice.message == "the search stalled at this subject, whose Hessian is probably close to singular"
    assert notice.position.line == bind_model(model, frame).dataset.lines[distances.argmin() * len(TIMES)]
