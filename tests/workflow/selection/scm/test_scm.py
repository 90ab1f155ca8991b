import math

import numpy as np
import pandas as pd
import pytest
from support.example_runs import copy_example
from support.linear_study import (
    LINEAR_CODE,
    compute_minimum_ofv,
    compute_subject_means,
    simulate_study,
    write_run_files,
)

import nmpy
from nmpy.cli import main
from nmpy.workflow.common.refits import RefitResult
from nmpy.workflow.editing.covariate_effects import CovariateEffect, EffectTerm
from nmpy.workflow.selection.scm.stepwise import run_stepwise_selection


def test_phenobarbital_gets_weight_on_clearance_and_volume(tmp_path):
    control = copy_example("phenobarbital/run5", tmp_path)
    assert (
        main(["scm", str(control), "--parameters", "CL,V", "--covariates", "WT,APGR", "--workers", "1"]) == 0
    )
    effects = pd.read_csv(tmp_path / "run5.scm.effects.csv")
    assert effects[["parameter", "covariate"]].to_numpy().tolist() == [["CL", "WT"], ["V", "WT"]]
    ofv = pd.read_csv(tmp_path / "run5.scm.steps.csv").dropna(subset="decision")["ofv"].iloc[-1]
    written = nmpy.run(tmp_path / "run5_scm.ctl", search=False)
    assert written.ofv == pytest.approx(ofv, abs=1e-3)
    assert list(written.tables) == ["run5_scm.tab"]


def test_each_form_has_the_closed_form_ofv_decrease(tmp_path):
    options = {"covariates": ["X"], "categorical": ["ARM"], "cuts": {"Z": 0}, "workers": 1}
    result = nmpy.scm(write_run_files(tmp_path, "run1"), parameters=["B"], **options)
    first = result.tables["steps"].query("step == 1").set_index("form")
    x, arm = compute_subject_means("X"), compute_subject_means("ARM")
    predictors_by_form = {
        "linear": [x],
        "categorical": [arm == 1, arm == 3],
        "cut at 0": [compute_subject_means("Z") <= 0],
    }
    for form, predictors in predictors_by_form.items():
        assert first.loc[form, "gain"] == pytest.approx(
            compute_minimum_ofv() - compute_minimum_ofv(*predictors), abs=2e-3
        )
    assert first.loc["categorical", "p"] == pytest.approx(math.exp(-first.loc["categorical", "gain"] / 2))
    effects = result.tables["effects"]
    assert list(effects["covariate"]) == ["X", "ARM", "ARM"]
    assert f"{np.median(x):g}" in effects["code"][0]
    assert effects["code"][2] == "IF (ARM.EQ.3) B = B*(1 + THETA(5))"
    assert effects["estimate"][2] == pytest.approx(1, abs=0.15)
    assert len(result.figures["steps"].axes) == 4


def test_a_final_evaluation_step_does_not_hide_the_status_of_the_search(tmp_path):
    evaluation = "\n$ESTIMATION METHOD=1 MAXEVAL=0"
    control = write_run_files(tmp_path, "run1", estimation=f"METHOD=1{evaluation}")
    tests = nmpy.scm(control, parameters=["B"], covariates=["X"], forms=["linear"], workers=1).tables["steps"]
    assert tests["gain"][0] == pytest.approx(
        compute_minimum_ofv() - compute_minimum_ofv(compute_subject_means("X")), abs=2e-3
    )
    assert nmpy.bootstrap(control, samples=2, workers=1).tables["samples"]["used"].all()
    unfinished = write_run_files(tmp_path, "run2", estimation=f"METHOD=1 MAXEVAL=2{evaluation}")
    nmpy.run(unfinished)
    assert any("did not converge" in notice for notice in nmpy.report(unfinished, subjects=0).notices)


def test_an_allometric_exponent_stays_fixed_and_untested(tmp_path):
    control = write_run_files(tmp_path, "run1")
    options = ["--parameters", "B", "--covariates", "X,Z", "--allometric", "B:X=0.75", "--workers", "1"]
    assert main(["scm", str(control), *options]) == 0
    assert set(pd.read_csv(tmp_path / "run1.scm.steps.csv")["form"]) == {"linear", "exponential"}
    assert "$THETA 0.75 FIX ; B_X" in (tmp_path / "run1_scm.ctl").read_text()


def test_elimination_drops_a_weak_effect_and_selection_skips_an_unconverged_fit():
    ofv_decreases = {"STRONG": 20.0, "WEAK": 5.0, "NONE": 1.0, "STALLS": 50.0}
    candidates = [CovariateEffect("CL", name, "linear", (EffectTerm("", None),)) for name in ofv_decreases]

    def fit_model(model):
        names = [effect.covariate for effect in model]
        return RefitResult(
            "stalled" if "STALLS" in names else "converged", -sum(map(ofv_decreases.get, names)), []
        )

    steps = run_stepwise_selection(
        candidates, fit_model([]), lambda models, _: list(map(fit_model, models)), 0.05, 0.01
    )
    decisions = [
        (step.is_forward, step.selected_test and step.selected_test.effect.covariate) for step in steps
    ]
    assert decisions == [(True, "STRONG"), (True, "WEAK"), (True, None), (False, "WEAK"), (False, None)]


@pytest.mark.parametrize(
    ("code", "options", "cause"),
    [
        (LINEAR_CODE, {"parameters": ["CL"]}, "CL is not a variable"),
        (LINEAR_CODE, {"covariates": ["AGE"]}, "no item AGE"),
        (LINEAR_CODE, {"cuts": {"X": 9}}, "does not divide"),
        (LINEAR_CODE, {"categorical": ["X"]}, "at most 20"),
        (LINEAR_CODE, {"forward": 5}, "between 0 and 1"),
        (LINEAR_CODE, {"allometric": {("B", "Z"): 1}}, "positive"),
        (f"IF (X.GT.2) {LINEAR_CODE}", {}, "not set on every record"),
        (f"{LINEAR_CODE}\nB = 2*B", {}, "before it has its final value"),
        (f"{LINEAR_CODE}\nC = 2*B", {"parameters": ["C"], "forms": ["linear"]}, "does not depend on C"),
        (
            f"{LINEAR_CODE}\nC = 2*B",
            {"allometric": {("C", "X"): 1}, "forms": ["linear"]},
            "does not depend on C",
        ),
    ],
)
def test_an_invalid_search_is_rejected(tmp_path, code, options, cause):
    with pytest.raises(nmpy.InputError, match=cause):
        nmpy.scm(
            write_run_files(tmp_path, "run1", code=code),
            **{"parameters": ["B"], "covariates": ["X"]} | options,
        )


@pytest.mark.parametrize(("value", "cause"), [("-99", "Z is missing"), ("NA", "needs its value")])
def test_a_missing_covariate_is_rejected(tmp_path, value, cause):
    data = simulate_study().astype({"Z": str})
    data.loc[9, "Z"] = value
    data.to_csv(tmp_path / "study.csv", index=False)
    with pytest.raises(nmpy.InputError, match=cause):
        nmpy.scm(write_run_files(tmp_path, "run1"), parameters=["B"], covariates=["Z"])
