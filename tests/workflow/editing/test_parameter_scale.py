"""Covariate effects on variables that are on a log or logit scale."""

import math

import pytest
from support.example_runs import copy_example
from support.linear_study import write_run_files

import nmpy
from nmpy.workflow.common.fitted_model import load_model
from nmpy.workflow.editing.covariate_effects import CONTINUOUS_FORMS, Covariate, TargetParameter

MU_REFERENCED = """$PROBLEM
$INPUT ID TIME AMT WT APGR DV
$DATA phenobarbital.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$PK
MU_1 = LOG(THETA(1))
MU_2 = LOG(THETA(2))
CL = EXP(MU_1 + ETA(1))
V = EXP(MU_2 + ETA(2))
S1 = V
$ERROR
Y = F + THETA(3)*F*EPS(1)
$THETA (0,0.005) (0,1.3) (0,0.1)
$OMEGA 0.2 0.2
$SIGMA 1 FIX
$ESTIMATION METHOD=1 INTER
"""


def load_code(directory, code):
    return load_model(write_run_files(directory, "run1", code=f"{code}\nY = C + EPS(1)"))


def test_a_power_on_mu_is_a_power_on_the_typical_value(tmp_path):
    control = copy_example("phenobarbital/run5", tmp_path)
    control.write_text(MU_REFERENCED)
    result = nmpy.scm(control, parameters=["MU_1", "MU_2"], covariates=["WT"], forms=["power"], workers=1)
    assert list(result.tables["effects"]["estimate"]) == pytest.approx([1.115, 0.935], abs=2e-3)
    assert result.tables["steps"]["ofv"].min() == pytest.approx(589.613, abs=2e-3)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("B = THETA(1)\nC = EXP(B + ETA(1))", "log"),
        ("B = THETA(1)\nC = EXP(B)*EXP(ETA(1))", "log"),
        ("B = THETA(1)\nMU_1 = B + THETA(2)*X\nC = MU_1 + ETA(1)\nC = DEXP(C)", "log"),
        ("B = THETA(1)\nQ = 0\nIF (ARM.EQ.1) Q = 1\nC = EXP(Q*B + (1 - Q)*THETA(2) + ETA(1))", "log"),
        ("B = THETA(1)\nUNUSED = B + 1\nC = EXP(B + ETA(1))/EXP(THETA(2) - B)", "log"),
        ("B = LOG(THETA(1))\nC = B + ETA(1)", "log"),
        ("B = THETA(1)\nC = LOG(THETA(2)*X) + B + ETA(1)", "log"),
        ("B = THETA(1)\nC = 10**(B + ETA(1))", "log10"),
        ("B = THETA(1)\nC = 1/(1 + EXP(-(B + ETA(1))))", "logit"),
        ("B = THETA(1) + ETA(1)\nC = EXP(B)/(1 + EXP(B))", "logit"),
        ("B = LOG(THETA(1)/(1 - THETA(1)))\nODDS = EXP(B + ETA(1))\nC = ODDS/(1 + ODDS)", "logit"),
        ("B = THETA(1)\nMU_1 = LOG(B)\nC = EXP(MU_1 + ETA(1))", "linear"),
        ("B = THETA(1) + ETA(1)\nB = EXP(B)\nC = B", "linear"),
        ("B = THETA(1) + ETA(1)\nC = EXP(-B*X)", "linear"),
        ("B = LOG(2)/THETA(1)\nC = B*EXP(ETA(1))/(1 - EXP(-24*B))", "linear"),
        ("B = THETA(1)\nC = B + ETA(1)\nC = LOG(C)", "linear"),
    ],
)
def test_the_scale_follows_from_the_definition_and_the_uses(tmp_path, code, expected):
    assert TargetParameter(load_code(tmp_path, code), "B").scale == expected


@pytest.mark.parametrize("use", ["B + EXP(B)", "EXP(-B)", "PHI(B)", "EXP(B/2)", "EXP(B) + 10**B"])
def test_an_ambiguous_scale_is_rejected(tmp_path, use):
    with pytest.raises(nmpy.InputError, match="the scale of B is ambiguous"):
        TargetParameter(load_code(tmp_path, f"B = THETA(1) + ETA(1)\nC = {use}"), "B")


@pytest.mark.parametrize(("use", "base"), [("EXP(B)", math.e), ("10**B", 10)])
def test_every_form_multiplies_the_value_by_its_factor(tmp_path, use, base):
    model = load_code(tmp_path, f"B = THETA(1) + ETA(1)\nC = {use}")
    parameter, x = TargetParameter(model, "B"), Covariate(model, "X")
    effects = [
        *x.build_continuous_effects(parameter, CONTINUOUS_FORMS),
        x.build_allometric_effect(parameter, 0.3),
        x.build_threshold_effect(parameter, 3.5),
    ]
    effects.append(Covariate(model, "ARM").build_categorical_effect(parameter))
    values = {"B": 2, "X": 3, "LOG": math.log}
    expressions = [effect.terms[0].statement.format(0.3).partition("B = ")[2] for effect in effects]
    factors = [base ** (eval(expression, values) - 2) for expression in expressions]
    assert factors == pytest.approx([1.15, 1.2**0.3, math.exp(0.15), 1.2**0.3, 1.3, 1.3])


def test_an_allometric_exponent_on_a_logit_is_rejected(tmp_path):
    control = load_code(tmp_path, "B = THETA(1) + ETA(1)\nC = 1/(1 + EXP(-B))").path
    with pytest.raises(nmpy.InputError, match="B is on the logit scale"):
        nmpy.scm(control, parameters=["B"], covariates=["Z"], allometric={("B", "X"): 0.75})
