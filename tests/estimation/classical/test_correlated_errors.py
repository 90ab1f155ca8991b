"""CORRL2 with an L2 item, where the residual covariance is kron(correlations, SIGMA)."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from support.bound_models import run_model
from support.reference_generator import SINGLE_PRECISION_TOLERANCE, generate_normals

from nmpy.common.errors import RunError

MODEL = """$ABBREVIATED DECLARE T1(NO), INTEGER I1, DOWHILE J1
$PRED
IF (NEWIND.NE.2) I1=0
IF (NEWL2.EQ.1.AND.MDV.EQ.0) THEN
  I1=I1+1
  T1(I1)=TIME
  J1=1
  DO WHILE (J1.LE.I1)
    CORRL2(J1,1)=EXP(-THETA(2)*(TIME-T1(J1)))
    J1=J1+1
  ENDDO
ENDIF
{call}
Y=THETA(1)+ETA(1)+(2-TYP)*EPS(1)+(TYP-1)*EPS(2)
$THETA 1 {decay}
$OMEGA 0 FIX
$SIGMA BLOCK(2) 1 0.5 2
"""
CALL = "IF (ICALL.EQ.4) CALL SIMEPS(EPS)"
SIMULATION = "$SIMULATION (123) ONLYSIMULATION\n$TABLE DV NOAPPEND NOPRINT FILE=out"
DATA = pd.DataFrame(
    {"ID": 1, "TIME": [1, 1, 2, 2, 4, 4], "L2": [1, 1, 2, 2, 3, 3], "TYP": [1, 2] * 3, "MDV": 0}
).assign(DV=[2, 0.5, 2.5, 0, 1.5, -1])
TIMES = np.array([1, 2, 4])
COVARIANCE = np.kron(np.exp(-0.5 * abs(TIMES - TIMES[:, None])), [[1, 0.5], [0.5, 2]])


def test_the_objective_and_residuals_use_the_whole_covariance():
    steps = "$ESTIMATION MAXEVAL=0\n$TABLE WRES CWRES NOAPPEND NOPRINT FILE=out"
    result = run_model(MODEL.format(call=CALL, decay=0.5) + steps, DATA)
    values, vectors = np.linalg.eigh(COVARIANCE)
    expected = vectors @ (vectors.T @ (DATA.DV - 1) / np.sqrt(values))
    assert result.ofv == pytest.approx(6.195039, abs=1e-6)
    np.testing.assert_allclose(result.tables["out"], np.column_stack([expected, expected]), atol=1e-9)


def test_without_an_l2_item_each_record_is_an_l2_record():
    text = MODEL.format(call=CALL, decay=0.5) + "$ESTIMATION MAXEVAL=0"
    assert run_model(text, DATA[::2].drop(columns="L2")).ofv == pytest.approx(1.661889, abs=1e-6)


@pytest.mark.parametrize("call", [CALL, ""])
def test_simulation_draws_once_for_each_l2_record(call):
    result = run_model(MODEL.format(call=call, decay=0.5) + SIMULATION, pd.concat([DATA, DATA.assign(ID=2)]))
    draws = np.reshape(list(islice(generate_normals(123), 14)), (2, 7))[:, 1:]  # the first is for the ETA
    expected = 1 + draws @ np.linalg.cholesky(COVARIANCE).T
    assert list(result.tables["out"].DV) == pytest.approx(
        expected.ravel(), abs=10 * SINGLE_PRECISION_TOLERANCE
    )


def test_a_record_between_observations_keeps_their_correlation():
    data = pd.concat([DATA[:2], DATA[:1].assign(L2=9, MDV=1), DATA[2:]])
    result = run_model(MODEL.format(call=CALL, decay=0.5) + SIMULATION, data)
    draws = np.delete(list(islice(generate_normals(123), 9)), [0, 3, 4])
    expected = 1 + np.linalg.cholesky(COVARIANCE) @ draws
    assert list(result.tables["out"].DV.drop(2)) == pytest.approx(
        expected, abs=10 * SINGLE_PRECISION_TOLERANCE
    )
    assert "NONMEM's simulated values differ" in str(result.notices)


def test_correlations_above_one_are_an_error():
    with pytest.raises(RunError, match="CORRL2 is not positive semidefinite"):
        run_model(MODEL.format(call=CALL, decay=-0.5) + SIMULATION, DATA)
