"""The simulation step against a reference random generator, and against moments."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from support.bound_models import run_model
from support.objective_models import EXAMPLES, TIMES, add_dose_records, make_study_data
from support.reference_generator import SINGLE_PRECISION_TOLERANCE, generate_normals, generate_uniforms

# ETA(1) and EPS(1) are drawn again while they exceed their limits, and RANDOM is called if CALLS is set.
LINEAR = """$PRED
IF (ICALL.EQ.4) THEN
  IF (NEWIND.NE.2) THEN
    DO WHILE (ABS(ETA(1)).GT.ETALIMIT)
      CALL SIMETA(ETA)
    ENDDO
  ENDIF
  DO WHILE (ABS(EPS(1)).GT.EPSLIMIT)
    CALL SIMEPS(EPS)
  ENDDO
  IF (CALLS.EQ.1) THEN
    CALL RANDOM(2,R)
    DRAWN=R
  ENDIF
ENDIF
REP=IREP
Y=THETA(1)+ETA(1)+TIME*ETA(2)+EPS(1)
$THETA 10
$SIGMA 0.25
"""
DIAGONAL, BLOCK = "$OMEGA 4 9\n", "$OMEGA BLOCK(2) 4 -3 9\n"
TABLE = "$TABLE ID TIME DV ETA1 ETA2 DRAWN REP NOAPPEND NOPRINT FILE=out\n"


def make_design(subject_count, **columns):
    frame = pd.DataFrame(
        {"ID": np.repeat(np.arange(subject_count) + 1, 3), "TIME": [0, 1, 2] * subject_count, "DV": 0}
    )
    return frame.assign(**{"ETALIMIT": 99, "EPSLIMIT": 99, "CALLS": 0} | columns)


def simulate_table(frame, options="(123) (456 UNIFORM)", omega=DIAGONAL):
    return run_model(f"{LINEAR}{omega}$SIMULATION {options} ONLYSIMULATION\n{TABLE}", frame).tables["out"]


def compute_expected_dv(subject_count, deviations=(2, 3), eta_limit=99, eps_limit=99):
    source, values = generate_normals(123), []
    for _ in range(subject_count):
        etas, error = np.multiply(deviations, [next(source), next(source)]), 0.5 * next(source)
        while abs(etas[0]) > eta_limit:
            etas = np.multiply(deviations, [next(source), next(source)])
        for time in range(3):
            error = 0.5 * next(source) if time else error
            while abs(error) > eps_limit:
                error = 0.5 * next(source)
            values.append(10 + etas[0] + time * etas[1] + error)
    return pytest.approx(values, abs=10 * SINGLE_PRECISION_TOLERANCE)


def test_each_subject_draws_its_etas_and_then_an_error_for_each_record():
    assert list(simulate_table(make_design(3)).DV) == compute_expected_dv(3)


def test_a_zero_variance_still_draws():
    assert list(simulate_table(make_design(3), omega="$OMEGA 0 FIX 9\n").DV) == compute_expected_dv(3, (0, 3))


def test_the_random_stream_continues_across_subproblems():
    table = simulate_table(make_design(1), "(123) (456 UNIFORM) SUBPROBLEMS=3")
    assert list(table.DV) == compute_expected_dv(3)
    assert list(table.REP) == [1, 1, 1, 2, 2, 2, 3, 3, 3]


def test_new_lets_the_code_truncate_etas_and_errors():
    table = simulate_table(make_design(8, ETALIMIT=1, EPSLIMIT=0.4), "(123 NEW) (456 UNIFORM)")
    assert table.ETA1.abs().max() <= 1
    assert list(table.DV) == compute_expected_dv(8, eta_limit=1, eps_limit=0.4)


@pytest.mark.parametrize(("kind", "source"), [("UNIFORM", generate_uniforms), ("NORMAL", generate_normals)])
def test_random_draws_from_its_own_source(kind, source):
    table = simulate_table(make_design(2, CALLS=1), f"(123) (456 {kind})")
    assert list(table.DRAWN) == pytest.approx(list(islice(source(456), 6)), abs=SINGLE_PRECISION_TOLERANCE)
    assert list(table.DV) == compute_expected_dv(2)


def test_the_records_of_an_l2_group_share_their_errors():
    table = simulate_table(make_design(2, L2=[1, 1, 2, 2, 2, 3]))
    errors = table.DV - 10 - table.ETA1 - table.TIME * table.ETA2
    draws = 0.5 * np.array(list(islice(generate_normals(123), 8)))
    assert list(errors) == pytest.approx(draws[[2, 2, 3, 6, 6, 7]], abs=SINGLE_PRECISION_TOLERANCE)


def assert_covariance(samples, expected):
    """Within four standard errors."""
    errors = np.sqrt((expected**2 + np.outer(expected.diagonal(), expected.diagonal())) / len(samples))
    np.testing.assert_array_less(abs(samples.T @ samples / len(samples) - expected), 4 * errors)


def test_etas_have_the_covariance_of_their_block():
    etas = simulate_table(make_design(3000), omega=BLOCK)[["ETA1", "ETA2"]].to_numpy()[::3]
    assert_covariance(etas, np.array([[4, -3], [-3, 9]]))


def test_errors_have_the_correlations_of_corrl2():
    text = EXAMPLES["CORRL2"].text + "$SIMULATION (9) ONLYSIMULATION\n$TABLE C DV NOAPPEND NOPRINT FILE=out"
    table = run_model(text, make_study_data(2000)).tables["out"]
    errors = (table.DV / table.C - 1).to_numpy().reshape(-1, len(TIMES))
    assert_covariance(errors, 0.04 * np.exp(-0.6 * abs(TIMES - TIMES[:, None])))


def test_dose_records_draw_errors_regardless_of_callfl():
    text = """$SUBROUTINES ADVAN1
$PK
K=THETA(1)*EXP(ETA(1))
$ERROR
CALLFL=0
NOISE=0
IF (ICALL.EQ.4) NOISE=1
Y=F+EPS(1)
$THETA 0.2
$OMEGA 0.09
$SIGMA 1
$SIMULATION (123) ONLYSIMULATION
$TABLE DV NOISE NOAPPEND NOPRINT FILE=out"""
    table = run_model(text, add_dose_records(make_study_data(1), AMT=100)).tables["out"]
    eta, _, *errors = islice(generate_normals(123), 2 + len(TIMES))
    expected = 100 * np.exp(-0.2 * np.exp(0.3 * eta) * TIMES) + errors
    assert list(table.DV) == pytest.approx([0, *expected], abs=100 * SINGLE_PRECISION_TOLERANCE)
    assert (table.NOISE == 1).all()


def compute_fo_objective(values):
    """Of LINEAR with DIAGONAL."""
    g = np.array([[1, 0], [1, 1], [1, 2]])
    covariance = g @ np.diag([4, 9]) @ g.T + 0.25 * np.eye(3)
    residuals = np.reshape(values, (-1, 3)) - 10
    return sum(np.linalg.slogdet(covariance)[1] + row @ np.linalg.solve(covariance, row) for row in residuals)


def test_each_subproblem_is_estimated_from_its_own_data():
    steps = "$SIMULATION (123) (456 UNIFORM) SUBPROBLEMS=2\n$ESTIMATION MAXEVAL=0\n"
    result = run_model(LINEAR + DIAGONAL + steps + TABLE, make_design(4))
    values = result.tables["out"].DV.to_numpy()
    assert list(values) == compute_expected_dv(8)
    expected = [compute_fo_objective(half) for half in np.split(values, 2)]
    assert [step.objective for step in result.estimations] == pytest.approx(expected)


def run_second_problem(data, steps):
    first = f"{LINEAR}{DIAGONAL}$SIMULATION (123) (456 UNIFORM) ONLYSIMULATION\n{TABLE}"
    header = f"$PROBLEM second\n$INPUT {' '.join(make_design(1).columns)}\n$DATA {data}\n"
    return run_model(f"{first}{header}$THETA 10\n{DIAGONAL}$SIGMA 0.25\n{steps}", make_design(3))


def test_a_second_problem_reuses_the_simulated_data():
    result = run_second_problem("*", "$ESTIMATION MAXEVAL=0")
    assert result.ofv == pytest.approx(compute_fo_objective(result.tables["out"].DV.to_numpy()))


def test_a_seed_of_minus_one_continues_the_stream():
    steps = "$SIMULATION (-1) (-1 UNIFORM) ONLYSIMULATION\n" + TABLE.replace("=out", "=next")
    tables = run_second_problem("data.csv REWIND", steps).tables
    assert [*tables["out"].DV, *tables["next"].DV] == compute_expected_dv(6)
