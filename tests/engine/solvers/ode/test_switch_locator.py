"""Switches in $DES against closed forms and SciPy's event location, with derivatives by differences."""

from itertools import pairwise
from math import acos, exp, log, pi, sqrt

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import ndtr
from support.bound_models import compute_central_differences, make_predictor, run_model

from nmpy import NmpyError

SEED = 20240229


def build_stream(pk, des, compartment_count=1, error="Y=F+EPS(1)", eta_count=3, steps=""):
    return (
        f"$SUBROUTINES ADVAN13 TOL=10\n$MODEL{' COMP=(CENTRAL DEFDOSE DEFOBS)'}"
        f"{''.join(f' COMP=(C{number})' for number in range(2, compartment_count + 1))}\n"
        f"$ABBREVIATED COMRES=2\n$PK\n{pk}\n$DES\n{des}\n$ERROR\n{error}\n"
        f"$THETA 1\n$OMEGA (0.1)x{eta_count}\n$SIGMA 1\n{steps}"
    )


def build_frame(times, dose=100.0, dose_items=None, **constants):
    dose_row = {"TIME": 0.0, "AMT": dose, "EVID": 1 if dose else 2} | (dose_items or {})
    rows = [dose_row, *({"TIME": time, "AMT": 0.0, "EVID": 0} for time in times)]
    return pd.DataFrame(rows).fillna(0).assign(ID=1, DV=1.0, **constants)


def assert_matches(stream, frame, compute_expected, etas, tolerance=1e-7):
    predictions = make_predictor(stream, frame)(etas)
    is_observed = frame.EVID.to_numpy() == 0
    expected = compute_expected(etas)
    scale = np.abs(expected).max()
    np.testing.assert_allclose(predictions.f[is_observed], expected, atol=tolerance * scale, rtol=0)
    expected_derivatives = compute_central_differences(compute_expected, etas, 1e-6)
    scale = max(scale, np.abs(expected_derivatives).max())
    derivatives = predictions.g[is_observed]
    np.testing.assert_allclose(derivatives, expected_derivatives, atol=100 * tolerance * scale, rtol=0)


def sum_infusions(time, windows, rate, k):
    ends = [(start, min(end, time)) for start, end in windows if start < time]
    return sum(rate / k * exp(-k * (time - end)) * -np.expm1(-k * (end - start)) for start, end in ends)


# Each FORM opens a window of WIDTH at START in every PERIOD. The dose of a window is 100.
WINDOWS = build_stream(
    "K=XK*EXP(ETA(1))\nSTART=XSTART*EXP(ETA(2))\nWIDTH=XWIDTH*EXP(ETA(3))\nMID=START+WIDTH/2\nW=6.283185307179586/PERIOD",
    """RIN=0
    IF (FORM.EQ.1) THEN
      CLOCK=MOD(T,PERIOD)
      IF (CLOCK.GE.START.AND.CLOCK.LT.START+WIDTH) RIN=1
    ELSE IF (FORM.EQ.2) THEN
      IF (ABS(T-PERIOD*INT(T/PERIOD)-MID).LT.WIDTH/2) RIN=1
    ELSE IF (FORM.EQ.3) THEN
      IF (SIN(W*(T-MID)/2)**2.LT.SIN(W*WIDTH/4)**2) RIN=1
    ELSE IF (FORM.EQ.4) THEN
      IF (EXP(-((MOD(T,PERIOD)-MID)/WIDTH)**2).GT.EXP(-0.25)) RIN=1
    ELSE IF (FORM.EQ.5) THEN
      RIN=INT((T-START+PERIOD)/PERIOD)-INT((T-START-WIDTH+PERIOD)/PERIOD)
    ELSE IF (FORM.EQ.6) THEN
      CLOCK=T
      DO WHILE (CLOCK.GE.PERIOD)
        CLOCK=CLOCK-PERIOD
      END DO
      IF (MIN(CLOCK-START,START+WIDTH-CLOCK).GT.0) RIN=1
    ELSE
      DAY=0
      DO WHILE (DAY.LT.20)
        IF (T.GT.DAY*PERIOD+START.AND.T.LT.DAY*PERIOD+START+WIDTH) RIN=RIN+1
        DAY=DAY+1
      END DO
    END IF
    DADT(1)=RIN*100/WIDTH-K*A(1)""",
)


def compute_windows(times, etas, k, start, width, period):
    k, start, width = np.array([k, start, width]) * np.exp(etas)
    windows = [(day * period + start, day * period + start + width) for day in range(20)]
    return np.array([100 * exp(-k * time) + sum_infusions(time, windows, 100 / width, k) for time in times])


@pytest.mark.parametrize("form", range(1, 8))
def test_random_windows_match_the_closed_form(form):
    rng = np.random.default_rng([SEED, form])
    for _ in range(15):
        period = rng.uniform(5, 50)
        k, start = rng.uniform(0.1, 3) / period, rng.uniform(0.05, 0.4) * period
        width = 10 ** rng.uniform(-4, -0.7) * period
        times = np.sort(rng.uniform(0, 19 * period, 4))
        frame = build_frame(times, XK=k, XSTART=start, XWIDTH=width, PERIOD=period, FORM=form)

        def compute_expected(etas, arguments=(k, start, width, period), times=times):
            return compute_windows(times, etas, *arguments)

        assert_matches(WINDOWS, frame, compute_expected, rng.uniform(-0.3, 0.3, 3), 1e-6)


def test_a_daily_window_is_not_skipped_between_sparse_records():
    frame = build_frame([24, 168, 456], XK=0.02, XSTART=8, XWIDTH=2, PERIOD=24, FORM=1)
    np.testing.assert_allclose(make_predictor(WINDOWS, frame)().f[1:3], [135.97, 191.07], atol=0.005)


def test_a_window_that_opens_at_a_record_has_its_derivative():
    times = [8, 10, 24, 32, 40]
    frame = build_frame(times, XK=0.02, XSTART=8, XWIDTH=2, PERIOD=24, FORM=1)
    expected = compute_central_differences(
        lambda etas: compute_windows([24, 40], etas, 0.02, 8, 2, 24), np.zeros(3)
    )
    np.testing.assert_allclose(make_predictor(WINDOWS, frame)().g[[3, 5]], expected, rtol=1e-6)


def test_windows_at_steady_state():
    frame = build_frame(
        [3, 9, 20], dose_items={"SS": 1, "II": 24}, XK=0.05, XSTART=8, XWIDTH=0.01, PERIOD=24, FORM=1
    )

    def compute_expected(etas):
        k = 0.05 * exp(etas[0])
        one_cycle = compute_windows([3, 9, 20, 24], etas, 0.05, 8, 0.01, 24)
        return one_cycle[:3] + one_cycle[3] / (1 - exp(-24 * k)) * np.exp(-k * np.array([3, 9, 20]))

    assert_matches(WINDOWS, frame, compute_expected, np.array([0.1, -0.1, 0.2]))


def test_independent_switches_at_one_time_keep_their_own_derivatives():
    stream = build_stream(
        "ON=5*EXP(ETA(1))\nOFF=5*EXP(ETA(2))",
        "DADT(1)=0\nIF (T*T*T.GT.ON**3) DADT(1)=2\nIF (T*T*T.GT.OFF**3) DADT(1)=DADT(1)-7",
        eta_count=2,
    )
    np.testing.assert_allclose(make_predictor(stream, build_frame([9]))().g[1], [-10, 35])


THRESHOLDS = build_stream(
    "KA=XKA*EXP(ETA(1))\nK=XK*EXP(ETA(2))\nLIMIT=XLIMIT*EXP(ETA(3))\nA_0(2)=100",
    """ELIMINATION=K*A(1)
    IF (FORM.EQ.1.AND.A(1).GT.LIMIT) ELIMINATION=0.5*K*A(1)
    IF (FORM.EQ.2) ELIMINATION=K*MIN(A(1),LIMIT)
    IF (FORM.EQ.3.AND.LOG(A(1)+1).LE.LOG(LIMIT+1)) ELIMINATION=2*K*A(1)
    DADT(1)=KA*A(2)-ELIMINATION
    DADT(2)=-KA*A(2)
    DADT(3)=0
    IF (A(1).GT.LIMIT) DADT(3)=1
    DADT(4)=STIFF*(A(1)-A(4))""",
    compartment_count=4,
    error="Y=A(1)+10*A(3)+EPS(1)",
)


def solve_thresholds(times, etas, form, ka, k, limit):
    ka, k, limit = np.array([ka, k, limit]) * np.exp(etas)

    def compute_rates(time, amounts, is_above):
        above, below = {
            1: (0.5 * amounts[0], amounts[0]),
            2: (limit, amounts[0]),
            3: amounts[0] * np.r_[1, 2],
        }[form]
        return 100 * ka * exp(-ka * time) - k * (above if is_above else below), is_above

    def compute_excess(time, amounts, is_above):
        return amounts[0] - limit

    compute_excess.terminal = True
    amounts, is_above, values = np.zeros(2), False, []
    for start, end in pairwise([0, *times]):
        while start < end:
            compute_excess.direction = -1 if is_above else 1
            solution = solve_ivp(
                compute_rates, (start, end), amounts, "DOP853", events=compute_excess, args=(is_above,),
                rtol=1e-13, atol=1e-13, max_step=0.1,
            )  # fmt: skip
            start, amounts, is_above = solution.t[-1], solution.y[:, -1], is_above != (solution.status == 1)
        values.append(amounts[0] + 10 * amounts[1])
    return np.array(values)


@pytest.mark.parametrize("stiffness", [0, 1e5])
@pytest.mark.parametrize("form", [1, 2, 3])
def test_random_amount_switches_match_scipy(form, stiffness):
    rng = np.random.default_rng([SEED, form, int(stiffness)])
    for _ in range(4):
        ka, k, limit = rng.uniform(0.8, 3), rng.uniform(0.1, 0.3), rng.uniform(5, 30)
        times = np.sort(rng.uniform(0, 24, 3))
        frame = build_frame(times, dose=0, XKA=ka, XK=k, XLIMIT=limit, FORM=form, STIFF=stiffness)

        def compute_expected(etas, arguments=(form, ka, k, limit), times=times):
            return solve_thresholds(times, etas, *arguments)

        assert_matches(THRESHOLDS, frame, compute_expected, rng.uniform(-0.3, 0.3, 3))


def compute_two_phase_decay(time, amount, fast, slow, limit):
    switch_time = max(log(amount / limit) / fast, 0)
    return amount * exp(-fast * min(time, switch_time) - slow * max(time - switch_time, 0))


def test_random_amount_switches_at_steady_state():
    stream = build_stream(
        "FAST=XFAST*EXP(ETA(1))\nSLOW=XSLOW*EXP(ETA(2))\nLIMIT=XLIMIT*EXP(ETA(3))",
        "K=SLOW\nIF (A(1).GT.LIMIT) K=FAST\nDADT(1)=-K*A(1)",
    )
    rng = np.random.default_rng(SEED)
    for _ in range(10):
        fast, slow, limit = typical = rng.uniform([0.2, 0.01, 20], [0.6, 0.1, 60])
        frame = build_frame([1, 9, 20], dose_items={"SS": 1, "II": 24}, XFAST=fast, XSLOW=slow, XLIMIT=limit)

        def compute_expected(etas, typical=typical):
            values = typical * np.exp(etas)
            peak = brentq(lambda a: compute_two_phase_decay(24, a, *values) + 100 - a, 100, 1000, xtol=1e-14)
            return np.array([compute_two_phase_decay(time, peak, *values) for time in (1, 9, 20)])

        assert_matches(stream, frame, compute_expected, rng.uniform(-0.3, 0.3, 3))


def compute_bateman(time, ka=1, k=0.1):
    return 100 * ka / (ka - k) * (exp(-k * time) - exp(-ka * time))


PEAK_TIME = log(10) / 0.9


def test_an_amount_that_barely_exceeds_its_threshold():
    limit = compute_bateman(PEAK_TIME) * (1 - 1e-6)
    start, end = (brentq(lambda t: compute_bateman(t) - limit, PEAK_TIME, other) for other in (0, 24))
    frame = build_frame([24], dose=0, XKA=1, XK=0.1, XLIMIT=limit, FORM=0, STIFF=0)
    duration = (make_predictor(THRESHOLDS, frame)().f[1] - compute_bateman(24)) / 10
    assert duration == pytest.approx(end - start, rel=1e-3)


DEPLETION = build_stream(
    "RATE0=10*EXP(ETA(1))\nK=0.1*EXP(ETA(2))\nALAG1=0.5*EXP(ETA(3))",
    "RELEASE=0\nIF (A(1).GT.0) RELEASE=RATE0\nDADT(1)=SUPPLY-RELEASE\nDADT(2)=RELEASE-K*A(2)",
    compartment_count=2,
    error="Y=A(2)+EPS(1)",
)


def test_zero_order_release_ends_when_the_lagged_depot_is_empty():
    def compute_expected(etas):
        rate, k, lag = np.array([10, 0.1, 0.5]) * np.exp(etas)
        return np.array([sum_infusions(time, [(lag, lag + 100 / rate)], rate, k) for time in (4, 15, 40)])

    assert_matches(DEPLETION, build_frame([4, 15, 40], SUPPLY=0), compute_expected, np.array([0.1, 0.2, 0.3]))


def test_chattering_is_an_error_that_names_the_time():
    stream = DEPLETION + "$ESTIMATION MAXEVAL=0"
    with pytest.raises(NmpyError, match="switches back and forth without end at T = "):
        run_model(stream, build_frame([40], SUPPLY=1))


def test_variables_stored_in_des_hold_the_peak_and_the_crossing_time():
    stream = build_stream(
        "KA=EXP(ETA(1))\nA_0(2)=100\nIF (NEWIND.NE.2) THEN\nCOM(1)=0\nCOM(2)=-1\nEND IF",
        """DADT(1)=KA*A(2)-0.1*A(1)
        DADT(2)=-KA*A(2)
        IF (A(1).GT.COM(1)) COM(1)=A(1)
        IF (COM(2).LT.0.AND.A(1).GT.50) COM(2)=T""",
        compartment_count=2,
        error="PEAK=COM(1)\nCROSSING=COM(2)\nY=F+EPS(1)",
        eta_count=1,
        steps="$ESTIMATION MAXEVAL=0\n$TABLE PEAK CROSSING NOPRINT FILE=tab",
    )
    last = run_model(stream, build_frame([24], dose=0)).tables["tab"].iloc[-1]
    np.testing.assert_allclose(
        [last.PEAK, last.CROSSING],
        [compute_bateman(PEAK_TIME), brentq(lambda t: compute_bateman(t) - 50, 0, PEAK_TIME)],
        rtol=1e-8,
    )


def test_a_narrow_gaussian_pulse_is_not_skipped():
    stream = build_stream(
        "MID=100*EXP(ETA(1))\nSD=0.01*EXP(ETA(2))",
        "DADT(1)=EXP(-0.5*((T-MID)/SD)**2)/SD-0.02*A(1)",
        eta_count=2,
    )

    def compute_expected(etas):
        mid, sd = np.array([100, 0.01]) * np.exp(etas)
        return np.array([sqrt(2 * pi) * exp(0.02 * (mid - 168) + (0.02 * sd) ** 2 / 2)])

    assert_matches(stream, build_frame([168], dose=0), compute_expected, np.array([0.1, 0.2]))


# Each condition holds in the listed windows, up to T = 4.
FUNCTION_WINDOWS = {
    "COS(T).GT.0.3": [(0, acos(0.3))],
    "TAN(T).GT.1": [(pi / 4, pi / 2), (5 * pi / 4, 4)],
    "SQRT(T)-T.GT.0.24": [(0.16, 0.36)],
    "ATAN(T*(2-T)).GT.ATAN(0.75)": [(0.5, 1.5)],
    "LOG10(1+T*(4-T)).GT.LOG10(4)": [(1, 3)],
    "ASIN(T/5).GT.ACOS(T/5)": [(5 / sqrt(2), 4)],
    f"PHI(T)-PHI(T-1).GT.{ndtr(0.6) - ndtr(-0.4):.17f}": [(0.4, 0.6)],
    "GAMLN(T+0.5).LT.0": [(0.5, 1.5)],
    "2**T.LT.2*T": [(1, 2)],
    "T/(1+T*T).GT.0.4": [(0.5, 2)],
    "PDZ(T-1)+PLOG(1).GT.2": [(1, 1.5)],
}  # fmt: skip


def test_each_function_can_define_a_window():
    lines = (
        f"IF (FORM.EQ.{form}) THEN\nIF ({text}) DADT(1)=1\nEND IF"
        for form, text in enumerate(FUNCTION_WINDOWS)
    )
    stream = build_stream("K=ETA(1)", "DADT(1)=0\n" + "\n".join(lines), eta_count=1)
    for form, (text, windows) in enumerate(FUNCTION_WINDOWS.items()):
        duration = make_predictor(stream, build_frame([4], dose=0, FORM=form))().f[1]
        assert duration == pytest.approx(sum(end - start for start, end in windows), abs=1e-9), text


@pytest.mark.parametrize(
    "method", ["METHOD=1 INTERACTION", "METHOD=1 LAPLACIAN", "METHOD=IMP SEED=1 NITER=5"]
)
def test_a_fit_with_an_amount_switch_equals_that_of_the_closed_form(method):
    rng = np.random.default_rng(SEED)
    times = np.array([1.0, 2.5, 6, 12, 20])
    frames = []
    for subject in range(1, 21):
        k = 0.4 * exp(rng.normal(0, 0.3))
        values = np.maximum(log(100) - k * times, log(20) - 0.08 * (times - log(5) / k))
        frames.append(pd.DataFrame({"ID": subject, "TIME": [0, *times], "DV": [0, *rng.normal(values, 0.1)]}))
    frame = pd.concat(frames).assign(MDV=lambda rows: 1 * (rows.TIME == 0))
    estimation_records = f"$THETA (0,0.4) (0,0.08) (0,20)\n$OMEGA 0.1\n$SIGMA 0.01\n$ESTIMATION {method}\n"
    closed_form = (
        "$PRED\nK=THETA(1)*EXP(ETA(1))\nTS=LOG(100/THETA(3))/K\nY=LOG(100)-K*TIME+EPS(1)\n"
        "IF (TIME.GT.TS) Y=LOG(THETA(3))-THETA(2)*(TIME-TS)+EPS(1)\n"
    )
    integrated = (
        "$SUBROUTINES ADVAN13 TOL=9\n$MODEL COMP=(CENTRAL)\n$PK\nK1=THETA(1)*EXP(ETA(1))\nA_0(1)=100\n$DES\n"
        "K=THETA(2)\nIF (A(1).GT.THETA(3)) K=K1\nDADT(1)=-K*A(1)\n$ERROR\nY=LOG(F)+EPS(1)\n"
    )
    expected, actual = (run_model(code + estimation_records, frame) for code in (closed_form, integrated))
    assert actual.ofv == pytest.approx(expected.ofv, abs=0.01)


def test_switch_with_a_guarded_subscript_is_skipped_when_its_guard_fails():
    stream = "$ABBREVIATED DECLARE Q(2), DOWHILE I\n" + build_stream(
        "K=0.2*EXP(ETA(1))\nQ(1)=2*EXP(ETA(2))\nQ(2)=4*EXP(ETA(3))",
        """I=1
        DO WHILE (I.LE.2.AND.T.GE.Q(I))
          I=I+1
        END DO
        RIN=0
        IF (I.EQ.2) RIN=10
        IF (I.GT.2.OR.A(1).GT.10*Q(I)) RIN=RIN+1
        DADT(1)=RIN-K*A(1)""",
    )
    times = [1.0, 3.0, 8.0, 30.0]  # A(1) is above 10*Q(I) while I < 3, and falls below 10*Q(1) later

    def compute_expected(etas):
        k, start, end = np.array([0.2, 2, 4]) * np.exp(etas)
        return np.array(
            [
                100 * exp(-k * time)
                + sum_infusions(time, [(start, end)], 10, k)
                + sum_infusions(time, [(0, time)], 1, k)
                for time in times
            ]
        )

    assert_matches(stream, build_frame(times), compute_expected, np.array([0.1, -0.1, 0.05]))
