"""Kernel values equal the reference interpreter's, and derivatives equal its finite differences."""

import numpy as np
import pytest
from codegen.kernel_comparison import KernelComparison
from codegen.kernel_driver import make_problem
from numpy.testing import assert_allclose

FUNCTIONS = """
$PRED
X = 0.3 + 0.1*THETA(1)*EXP(ETA(1)) + ETA(2)/5 + EPS(1)/4
U = THETA(2) + ETA(3) + X*EPS(2)
A1 = EXP(X) + LOG(X) + LOG10(X) + SQRT(X) + SIN(X) + COS(U) + TAN(X) + ASIN(X) + ACOS(X*X) + ATAN(U)
A2 = ABS(-X) + ABS(U) + INT(10*U) + MIN(X, U, 3) + MAX(X, U) + MOD(7*U, X) + PHI(X) + GAMLN(X) + GAMLN(-X)
A3 = PLOG(X) + PLOG10(U) + PEXP(X) + PSQRT(X) + PDZ(U) + PZR(X) + PNP(X) + PHE(U) + PNG(X)
A4 = PTAN(X) + PATAN(U) + PACOS(X) + PASIN(X*X) + GAMLN(20*U)
A5 = X**U + X**2 + (-X)**3 + (-X)**4 + U**(-1.5) + 2**X + X/U/(1 + X)*U - X*X*X + EXP(X)/EXP(2*U)
A6 = PNG(-X) + PSQRT(-X) + PLOG(-X) + PHE(200*U) + PEXP(200*U)*1E-44 + PNP(-X) + PDZ(0*X)*1E-103
Y = A1 + 2*A2 + 3*A3 + 4*A4 + 5*A5 + A6
"""

FLOW = """
$SUBROUTINES ADVAN2 TRANS2
$ABBREVIATED DECLARE Q(3), GRID(2,3)
$PK
TVCL = THETA(1)*(WT/70)**THETA(2)
IF (SEX.EQ.1) TVCL = TVCL*(1 + THETA(3))
CL = TVCL*EXP(ETA(1))
V = THETA(4)*WT
EARLY = V*TIME
V = V*EXP(ETA(2))
IF (NEWIND.NE.2) TOTAL = 0
TOTAL = TOTAL + CL*TIME
IF (TIME.EQ.1) HELD = WT
Q(OCC) = CL*THETA(OCC + 8)
GRID(2, OCC) = Q(1) + TIME
I = 1
PRODUCT = 1
DO WHILE (I.LE.OCC)
  PRODUCT = PRODUCT*(1 + Q(I)/10)
  I = I + 1
ENDDO
KA = PRODUCT + GRID(2, 1) + HELD + EARLY
S2 = V
XSCALE = THETA(5)*EXP(ETA(3))
HALF = 0.693*V/CL
IF (OCC.EQ.3) RETURN
F1 = THETA(6)
$ERROR
IPRED = F + TOTAL/100
IRES = DV - IPRED
W = THETA(7)*EXP(ETA(4))
IF (SEX.EQ.0) THEN
  IWRES = IRES/W
  Y = IPRED*EXP(W*EPS(1)) + EPS(2)
ELSE
  IWRES = IRES
  Y = A(1)/V + SQRT(W**2 + IPRED**2)*EPS(3)
ENDIF
IRES = 2*IRES
"""

NONLINEAR = """
$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=(DEPOT) COMP=(CENTRAL) COMP=(EFFECT)
$PK
KA = THETA(1)*EXP(ETA(1))
V = THETA(2)*WT*EXP(ETA(2))
ONSET = THETA(3)*EXP(ETA(3))/2
HILL = THETA(4)*EXP(ETA(4))
A_0(3) = THETA(5)*EXP(ETA(5))
$DES
KOUT = KA/V + TIME
CP = A(2)/V
TAD = T - ONSET
DRUG = 0
IF (TAD.GT.0) DRUG = CP**HILL/(THETA(6)**HILL + CP**HILL)
IF (24.LT.T) DRUG = 0
DADT(1) = -KA*A(1)*EXP(-T/10)
DADT(2) = -DADT(1) - THETA(7)/V*CP/(1 + CP)
DADT(3) = KOUT*(1 - DRUG) - KOUT*A(3)
$ERROR
Y = A(3) + CP + EPS(1)
"""

LINEAR = """
$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=(CENTRAL) COMP=(TISSUE) COMP=(IDLE)
$PK
CL = THETA(1)*EXP(ETA(1))
IF (SEX.EQ.0) BYSEX = 1
IF (SEX.EQ.1) BYSEX = THETA(4)
V = THETA(2)*BYSEX*EXP(ETA(2))
$DES
CP = (A(1) + THETA(3))/V
FLOW = CL*(CP - A(2)/WT)
IF (SEX.EQ.1) FLOW = 2*FLOW
DADT(1) = V - FLOW - CL*CP
DADT(2) = FLOW
$ERROR
Y = F*(1 + EPS(1))
"""

MODELS = {"functions": FUNCTIONS, "flow": FLOW, "nonlinear": NONLINEAR, "linear": LINEAR}
RECORDS = [
    {"TIME": time, "DV": 1 + time, "WT": weight, "SEX": sex, "OCC": occasion}
    for time, (weight, sex, occasion) in enumerate(
        [(2, 0, 1), (2, 0, 1), (2, 0, 1), (3, 0, 1), (3, 0, 2), (3, 1, 2), (3, 1, 3), (3, 1, 3), (2, 0, 1)]
    )
]


@pytest.mark.parametrize("check", ["outputs", "tables", "eps_derivatives", "mu_values"])
@pytest.mark.parametrize("name", MODELS)
def test_kernel_agrees(name, check):
    getattr(KernelComparison(make_problem(MODELS[name]), RECORDS), f"check_{check}")()


@pytest.mark.parametrize("name", ["flow", "nonlinear", "linear"])
def test_jacobian_agrees(name):
    KernelComparison(make_problem(MODELS[name]), RECORDS).check_jacobian()


def test_switch_times_have_tangents():
    comparison = KernelComparison(make_problem(NONLINEAR), RECORDS)
    driver, _ = next(comparison.iter_record_results(is_reporting=False))
    onset = driver.theta[2] * np.exp(driver.eta[2, 0]) / 2
    expected = [[onset, *onset * driver.eta[2, 1:]], [24, 0, 0]]
    assert_allclose(driver.duals[list(driver.layout.switch_time_indices)], expected)


@pytest.mark.parametrize("amount", [0, -1e-15])
@pytest.mark.parametrize("hill", [0.5, 2.5])
def test_hill_term_is_finite_in_an_empty_compartment(amount, hill):
    driver = KernelComparison(make_problem(NONLINEAR), RECORDS).create_driver(is_reporting=False)
    driver.set_data(WT=1)
    driver.theta[3], driver.amounts[1] = hill, [amount, 0, 0]
    driver.run_routines("pk", "prepare", "des", "jacobian")
    with_effect = driver.rates[2].copy()
    assert np.isfinite(driver.build_jacobian_matrix(3)).all()
    driver.time[0, 0] = 0  # before the onset
    driver.run_routines("des")
    assert with_effect.tolist() == driver.rates[2].tolist()


def test_mu_values_exit_if_they_depend_on_a_previous_record():
    driver = KernelComparison(make_problem(LINEAR), RECORDS).create_driver(is_reporting=False)
    driver.set_data(SEX=1)
    driver.run_routines("mu_values")
    assert driver.mu_values[1] == pytest.approx(np.log(driver.theta[1] * driver.theta[3]))
    assert not driver.scalars.any()
    driver.set_data(SEX=2)
    assert driver.call_routine("mu_values") == "EXITED"


def test_invariant_statements_run_only_if_inputs_changed():
    driver, _ = next(KernelComparison(make_problem(FLOW), RECORDS).iter_record_results(is_reporting=False))
    before = driver.get_dual("CL")[0]
    driver.theta[0] *= 2
    for inputs_changed, factor in (False, 1), (True, 2):
        driver.frame.inputs_changed = inputs_changed
        driver.run_routines("pk")
        assert driver.get_dual("CL")[0] == factor * before


def test_table_statements_run_only_if_reporting():
    driver, _ = next(KernelComparison(make_problem(FLOW), RECORDS).iter_record_results(is_reporting=False))
    assert driver.get_dual("HALF")[0] == driver.get_dual("IWRES")[0] == 0
