"""Statements other than arithmetic. The data item CASE selects one branch of a shared model."""

import ctypes

import numpy as np
import pytest
from codegen.kernel_driver import DRAW, RANDOM, WRITE, KernelDriver, make_problem

from nmpy.model.ir.nodes import Exit, While, Write, iter_statements

MODEL = """
$SUBROUTINES ADVAN1
$ABBREVIATED COMRES=1
$ABBREVIATED DECLARE Q(2)
$PK
K = 1
IF (WT.GT.0) THEN
  PLAIN = WT
  RANDM = WT*EXP(ETA(1))
  CARRIED = WT*EXP(ETA(1))
  COM(1) = WT*EXP(ETA(1))
ELSE
  CARRIED = CARRIED
ENDIF
IF (ICALL.EQ.4) THEN
  CALL RANDOM(2, R)
  CALL SIMETA(ETA)
  WT = R + ETA(2)
  DRAWN = WT
ENDIF
S1 = THETA(1)*WT*EXP(ETA(2))
F1 = RANDM + CARRIED + COM(1)
MTIME(2) = 5
SUPPLIED = DOSREC(AMT) + 10*DOSTIM + 100*MPAST(2) + 1000*OMEGA(2,1) + 10000*MIXP(2)
$ERROR
BRANCH = 0
IF (CASE.EQ.1) EXIT 1 42
DO WHILE (CASE.EQ.2)
  Z = 1
ENDDO
IF (CASE.EQ.3) Q(WT) = 1
IF (CASE.EQ.4) Z = THETA(WT)
IF (CASE.EQ.5) PRINT *, WT, 'is not', K
IF (CASE.EQ.6.AND.WT.LE.2.AND.EXP(Q(WT)).GT.0) BRANCH = 1
IF (CASE.EQ.7.AND.(WT.GT.2.OR.SQRT(EXP(Q(WT))).LT.0)) BRANCH = 1
IF (CASE.EQ.8.AND.WT.LE.2.AND.Q(WT)+Q(WT)+Q(WT)+Q(WT)+Q(WT).EQ.0) BRANCH = 1
Y = SQRT(F) + F**THETA(2) + ETA(1) + EPS(1)
$MIX
NSPOP = 2
P(1) = THETA(3)
P(2) = 1 - THETA(3)
"""


@pytest.fixture(scope="module")
def model():
    return make_problem(MODEL, thetas=3, items="WT CASE")


@pytest.fixture
def driver(model):
    return KernelDriver(model, is_reporting=True)


def find_statement_index(model, kind):
    return [type(s) for s in iter_statements(model.code.all_statements)].index(kind)


def test_only_a_random_variable_is_zero_when_its_condition_fails(driver):
    driver.eta[0] = 0, 1
    for weight in 3, 0:
        driver.set_data(WT=weight)
        driver.run_routines("pk")
    assert driver.get_dual("RANDM").tolist() == [0, 0]
    assert driver.get_dual("PLAIN").tolist() == driver.get_dual("COM", 1).tolist() == [3]
    assert driver.get_dual("F1").tolist() == [6, 3]  # CARRIED keeps its derivative, and COM has none


def test_simulation_draws_before_the_later_statements_run(driver):
    def draw_etas(_):
        driver.eta[1, 0] = 1

    driver.frame.draw_random = RANDOM(lambda _, source: 10 * source)
    driver.frame.draw_etas = DRAW(draw_etas)
    driver.frame.icall, driver.theta[0] = 4, 2
    driver.run_routines("pk")
    assert driver.data[driver.layout.columns.index("WT")] == 21
    assert driver.get_dual("S1")[0] == pytest.approx(2 * 21 * np.e)
    driver.frame.icall = 2
    driver.run_routines("pk")
    assert driver.get_dual("DRAWN")[0] == 21


def test_reserved_names_read_the_frame(driver):
    driver.dose_data[driver.layout.columns.index("AMT")] = 1
    driver.dose_time[0, 0], driver.mpast[1], driver.omega[driver.frame.eta_count], driver.mixp[1] = 2, 3, 4, 5
    driver.run_routines("pk")
    assert driver.get_dual("SUPPLIED")[0] == 54321


def test_exit_sets_level_and_code(model, driver):
    driver.set_data(CASE=1)
    assert driver.call_routine("error") == "EXITED"
    frame = driver.frame
    assert (frame.statement_index, frame.exit_level, frame.exit_code) == (
        find_statement_index(model, Exit),
        1,
        42,
    )


def test_infinite_loop_exceeds_the_iteration_limit(model, driver):
    driver.set_data(CASE=2)
    assert driver.call_routine("error") == "LOOP_LIMIT_EXCEEDED"
    assert driver.frame.statement_index == find_statement_index(model, While)


def test_cancellation_ends_a_loop(driver):
    poll = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: True)
    driver.frame.poll_cancellation, driver.frame.poll_countdown = ctypes.cast(poll, ctypes.c_void_p), 100
    driver.set_data(CASE=2)
    assert driver.call_routine("error") == "CANCELLED"


@pytest.mark.parametrize(("case", "length"), [(3, 2), (4, 3)])
def test_subscripts_are_checked(driver, case, length):
    for index in 0, length + 1, -1e300, np.nan, 1, length:
        driver.set_data(CASE=case, WT=index)
        assert driver.call_routine("error") == ("OK" if index in (1, length) else "INVALID_INDEX")


@pytest.mark.parametrize(("case", "expected"), [(6, [1, 0]), (7, [0, 1]), (8, [1, 0])])
def test_subscript_is_checked_only_if_its_operand_is_evaluated(driver, case, expected):
    for index, branch in zip((2, 3), expected, strict=True):
        driver.set_data(CASE=case, WT=index)
        assert driver.call_routine("error") == "OK"
        assert driver.get_dual("BRANCH")[0] == branch
    driver.set_data(CASE=case, WT=0)
    assert driver.call_routine("error") == "INVALID_INDEX"


def test_write_passes_its_numbers(model, driver):
    written = []
    driver.frame.write_output = WRITE(
        lambda _, statement, numbers, count: written.append((statement, numbers[:count]))
    )
    driver.set_data(CASE=5, WT=70)
    driver.run_routines("pk", "error")
    assert written == [(find_statement_index(model, Write), [70, 1])]


def test_root_of_zero_does_not_change_other_derivatives(driver):
    driver.theta[1], driver.eta[0] = 0.5, (2, 1)
    driver.run_routines("error")
    assert driver.get_dual("Y").tolist() == [2, 1]


def test_mix_writes_the_probabilities(driver):
    driver.theta[2], driver.frame.tangent_count = 0.25, 0
    driver.run_routines("mix")
    assert [driver.get_dual("NSPOP")[0], driver.get_dual("P", 1)[0], driver.get_dual("P", 2)[0]] == [
        2,
        0.25,
        0.75,
    ]
