"""Reserved variables, copying passes and ICALL blocks, against hand calculations."""

import numpy as np
import pandas as pd
import pytest
from support.bound_models import parse_stream_for_frame

from nmpy.common.errors import NmpyError
from nmpy.output.memory_recorder import MemoryRecorder
from nmpy.output.recorder import RunObserver
from nmpy.pipeline import run

UNIT_VARIANCES = "$OMEGA 1\n$SIGMA 1\n"
EVALUATION = "$ESTIMATION METHOD=1 MAXEVAL=0\n"


def run_subproblems(text, frame):
    settings = run.RunSettings(1, frame=pd.DataFrame(frame))
    problems = run.run_problems(
        parse_stream_for_frame(text, settings.frame), settings, MemoryRecorder(RunObserver())
    )
    return [subproblem for _, _, subproblems in problems for subproblem in subproblems]


def run_table(text, frame, labels):
    subproblems = run_subproblems(f"{text}$TABLE {labels} NOAPPEND NOPRINT FILE=tab\n", frame)
    return subproblems, pd.DataFrame({label: subproblems[0].columns[label] for label in labels.split()})


def read_write_output(subproblems, file="fort.50"):
    text = "".join(subproblem.write_output.get(file, "") for subproblem in subproblems)
    return np.array([line.split() for line in text.splitlines()], float)


@pytest.mark.parametrize(("lag", "expected"), [("", [5, 5, 17, 29]), ("ALAG1=ETA(1)", [5, 0, 0, 0])])
def test_dostim_is_random_only_with_a_random_lag(lag, expected):
    text = f"""$SUBROUTINES ADVAN1
$PK
K=THETA(1)*EXP(ETA(1))
{lag}
IF (AMT.GT.0) TL=TIME
IF (DOSTIM.GT.0) TL=DOSTIM
IF (NDREC.EQ.2) STATE=TSTATE
IF (ICALL.EQ.4) DRAWN=ETA(1)
IF (NDREC.EQ.1) KEPT=DRAWN+7
$ERROR
Y=F+EPS(1)
$THETA 0.1
{UNIT_VARIANCES}"""
    doses = {"AMT": [100, 0, 0, 0], "ADDL": [2, 0, 0, 0], "II": [12, 0, 0, 0]}
    _, table = run_table(text, {"ID": 1, "TIME": [5, 7, 20, 50], "DV": 1, **doses}, "TL STATE KEPT")
    assert table.TL.tolist() == expected
    assert table.STATE.tolist() == [0, 5, 5, 5]
    assert table.KEPT.tolist() == [7] * 4


def test_counters_count_records_and_observed_subjects():
    code = "$PRED\nY=THETA(1)+ETA(1)+EPS(1)\nN=NINDR\nI=NIREC\nD=NDREC\nL=LIREC\nW=NEWIND\n$THETA 1\n"
    frame = {"ID": [1, 1, 2, 3], "DV": 1, "MDV": [1, 0, 1, 0]}
    _, table = run_table(code + UNIT_VARIANCES, frame, "N I D L W")
    assert table.to_numpy().tolist() == [[2, 1, 1, 2, 0], [2, 1, 2, 2, 2], [2, 2, 1, 1, 1], [2, 3, 1, 1, 1]]


def test_mix_reads_items_from_observation_records():
    text = """$CONTR DATA=(GRP)
$MIX
NSPOP=4
I=2
P(1)=GRP
P(2)=GRP(I)
P(3)=TEMPLT(GRP)
P(4)=1-P(1)-P(2)-P(3)
$PRED
Y=THETA(1)*MIXNUM+ETA(1)+EPS(1)
P1=MIXP(1)
P2=MIXP(2)
P3=MIXP(3)
$THETA 1
"""
    groups = [0.05, 0.1, 0.9, 0.2, 0.3, 0.4]
    frame = {"ID": [1, 1, 1, 1, 2, 2], "DV": 1, "MDV": [1, 0, 1, 0, 0, 0], "GRP": groups}
    _, table = run_table(text + UNIT_VARIANCES + EVALUATION, frame, "P1 P2 P3")
    assert table.to_numpy()[[0, 4]] == pytest.approx(np.array([[0.1, 0.2, 0.05], [0.3, 0.4, 0.3]]))


def test_a_mixture_writes_each_subject_in_its_own_subpopulation():
    text = """$MIX
NSPOP=2
P(1)=0.5
P(2)=0.5
$PRED
M=THETA(1)*MIXNUM
Y=M+ETA(1)+EPS(1)
IF (COMACT.EQ.0) Y=Y+MIXEST
IF (NEWIND.EQ.0) TOTAL=0
TOTAL=TOTAL+M*(ICALL-3)**2
IF (COMACT.EQ.2) WRITE (50,*) ID,MIXEST
IF (ICALL.EQ.2) LAST=TOTAL
IF (ICALL.GT.2) WRITE (51,*) LAST
IF (3.EQ.ICALL) WRITE (52,*) THETA(1)
IF (ICALL.LT.3) RETURN
WRITE (53,*) THETA(1)
$THETA 20
"""
    result, _ = run_table(text + UNIT_VARIANCES + EVALUATION, {"ID": [1, 2, 3], "DV": [20, 40, 20]}, "ID")
    assert read_write_output(result).tolist() == [[1, 1], [2, 2], [3, 1]]
    assert [read_write_output(result, f"fort.{unit}").item() for unit in (51, 52, 53)] == [80, 20, 20]
    assert result[0].estimations[0].objective == pytest.approx(3 * (np.log(2) - 2 * np.log(0.5)))


COPYING = """$PRED
IPRED=THETA(1)*NDREC+ETA(1)
Y=IPRED+EPS(1)
IF (COMACT.EQ.1) FT=IPRED
DIFF=IPRED-FT
IF (COMACT.GT.0.AND.COMACT.LT.2) THEN
  COM(2)=IPRED
  WRITE (50,*) IPRED
ENDIF
TYPICAL=COM(2)
BEFORE=COM(1)
COM(1)=IPRED
$THETA 1
"""


@pytest.mark.parametrize(
    ("size", "typical", "before"), [(2, [1, 2, 3], [1, 2, 3]), (-1, [0, 0, 0], [0, 1.75, 2.75])]
)
def test_save_variables_keep_each_records_value_between_copying_passes(size, typical, before):
    """The conditional ETA is the sum of the residuals over n + 1: 3/4."""
    text = f"$ABBREVIATED COMRES=2 COMSAV={size}\n{COPYING}{UNIT_VARIANCES}{EVALUATION}"
    result, table = run_table(text, {"ID": 1, "DV": [2, 3, 4]}, "FT DIFF TYPICAL BEFORE")
    assert table.FT.tolist() == table.TYPICAL.tolist() == typical
    assert table.DIFF.to_numpy() == pytest.approx(np.array([1.75, 2.75, 3.75]) - typical, abs=1e-4)
    assert table.BEFORE.to_numpy() == pytest.approx(before, abs=1e-4)
    assert read_write_output(result).ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize("estimation", ["", EVALUATION])
def test_des_variables_keep_the_value_of_the_last_integration(estimation):
    text = f"""$SUBROUTINES ADVAN13 TOL=9
$MODEL COMP=(CENTRAL)
$PK
K=THETA(1)*EXP(ETA(1))
$DES
AMOUNT=A(1)
DADT(1)=-K*AMOUNT
$ERROR
Y=EPS(1)
$THETA {np.log(2)}
{UNIT_VARIANCES}{estimation}"""
    frame = {"ID": [1, 1, 1, 1, 2, 2], "TIME": [0, 1, 1, 2, 0, 1], "AMT": [8, 8, 0, 0, 2, 0], "DV": 0}
    (subproblem,), table = run_table(text, frame, "AMOUNT")
    assert "$DES computes AMOUNT only when time advances" in subproblem.notices[0].message
    expected = [6, 4, 4, 6, 1, 1] if estimation else [0, 4, 4, 6, 6, 1]
    assert table.AMOUNT.to_numpy() == pytest.approx(expected, rel=1e-4)


def test_finalisation_variables_persist_across_subproblems():
    text = """$PRED
IF (ICALL.EQ.1) THEN
  N=10
  WRITE (50,*) N
ENDIF
IF (ICALL.EQ.3) THEN
  N=N+IREP
  WRITE (50,*) N
ENDIF
Y=THETA(1)+ETA(1)+EPS(1)
$THETA 1
$SIMULATION (1) SUBPROBLEMS=3
"""
    result = run_subproblems(text + UNIT_VARIANCES + EVALUATION, {"ID": [1, 2], "DV": 0})
    assert read_write_output(result).ravel().tolist() == [10, 11, 13, 16]


def test_ierprd_acts_as_exit():
    text = f'$PRED\nY=THETA(1)+ETA(1)+EPS(1)\n" IERPRD=1\n$THETA 1\n{UNIT_VARIANCES}{EVALUATION}'
    with pytest.raises(NmpyError, match="EXIT"):
        run_subproblems(text, {"ID": [1, 2], "DV": 0})


@pytest.mark.parametrize("reset", ["IF (ICALL.EQ.1) N=0", "IF (NEWIND.EQ.0) N=0"])
def test_predpp_counter_ignores_initialisation_and_finalisation_calls(reset):
    text = f"""$SUBROUTINES ADVAN1
$PK
IF (NEWIND.EQ.0) LN2=LOG(2)
K=LN2/THETA(1)*EXP(ETA(1))
$ERROR
{reset}
N=N+1
IF (ICALL.EQ.3) WRITE (50,*) N
Y=F+EPS(1)
$THETA 1
{UNIT_VARIANCES}"""
    frame = {"ID": [1, 1, 2, 2], "TIME": [0, 1, 0, 2], "AMT": [8, 0, 8, 0], "DV": 1}
    result, table = run_table(text, frame, "N Y")
    assert table.N.tolist() == [1, 2, 3, 4]
    assert table.Y.tolist() == pytest.approx([8, 4, 8, 2])
    assert read_write_output(result).item() == 4


def test_write_uses_the_built_in_formats():
    text = f"""$PRED
Y=THETA(1)+ETA(1)+EPS(1)
WRITE (50,1) DV,THETA(1)
WRITE (50,992) DV,THETA(1)
WRITE (51,991) {",".join(["ID"] * 36)}
$THETA 0.5
{UNIT_VARIANCES}"""
    (result,) = run_subproblems(text, {"ID": [1], "DV": -12.34567})
    assert result.write_output["fort.50"] == "      -12.3457        0.5000\n -0.1234567E+02  0.5000000E+00\n"
    assert result.write_output["fort.51"] == "        1.0000" * 35 + "\n        1.0000\n"


def test_protected_functions_replace_nan_and_limit_large_arguments():
    text = f"""$PRED
Y=THETA(1)+ETA(1)+EPS(1)
X=LOG(DV)
BIG=EXP(-1000*DV)
WRITE (50,*) PLOG10(X),PEXP(X),PDZ(X),PHE(X),PNG(X),PATAN(X),PASIN(X),PLOG10(BIG),PSQRT(BIG),PDZ(BIG)
$THETA 1
{UNIT_VARIANCES}"""
    (values,) = read_write_output(run_subproblems(text, {"ID": [1], "DV": -1}))
    np.testing.assert_allclose(values, [-15, 1, 1e15, 1e-15, 1e-15, 1e-15, 1e-15, 154, 1e77, 1e-154])
