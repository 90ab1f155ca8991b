"""Re-evaluation of a run from its .phi file, on models whose subjects have two modes or a nonsmooth one."""

import numpy as np
import pandas as pd
import pytest

import nmpy
from nmpy.cli import main

MU, SIGMA, DV = 0.5, 0.1, 4.0
HEADER = "$PROBLEM Modes\n$INPUT ID TIME DV\n$DATA data.csv IGNORE=@\n$PRED\n"
PARAMETERS = f"$THETA {MU}\n$OMEGA 1\n$SIGMA {SIGMA}\n"
BIMODAL = HEADER + "MU_1 = THETA(1)\nY = (MU_1 + ETA(1))**2 + EPS(1)\n" + PARAMETERS
FOCE = "$ESTIMATION METHOD=1 INTERACTION MAXEVAL=0\n"
# The stationary points of (DV - x²)² / SIGMA + (x - MU)², with x = MU + ETA. A search from 0 finds the last.
NEGATIVE_MODE, _, POSITIVE_MODE = np.sort(np.roots([4 / SIGMA, 0, 2 - 4 * DV / SIGMA, -2 * MU])) - MU


def compute_objective(eta, prediction, slope):
    """Return one subject's FOCE objective, for OMEGA = 1."""
    return (DV - prediction) ** 2 / SIGMA + eta**2 + np.log(SIGMA + slope**2)


def compute_bimodal_objective(*etas):
    return sum(compute_objective(eta, (MU + eta) ** 2, 2 * (MU + eta)) for eta in etas)


def format_phi(values, ids=(1, 2), labels="ETA(1) ETC(1,1)", objectives=(0, 0), table_number=1):
    rows = zip(ids, values, objectives, strict=True)
    body = "".join(f" {subject} {subject} {value:.5E} 0.01 {ofv}\n" for subject, value, ofv in rows)
    return f"TABLE NO. {table_number}\n SUBJECT_NO ID {labels} OBJ\n{body}"


def evaluate_at_run(directory, text, phi, suffix=".phi"):
    (directory / "data.csv").write_text(f"ID,TIME,DV\n1,0,{DV}\n2,0,{DV}\n")
    (directory / "run1.ctl").write_text(text)
    ext = directory / "other.ext"
    ext.write_text(
        f"TABLE NO. 1\n ITERATION THETA1 SIGMA(1,1) OMEGA(1,1) OBJ\n -1000000000 {MU} {SIGMA} 1 0\n"
    )
    ext.with_suffix(suffix).write_text(phi)
    assert main(["run", str(directory / "run1.ctl"), "--at", str(ext)]) == 0
    return nmpy.read(directory / "run1.lst")


STORED_MODES = (NEGATIVE_MODE, POSITIVE_MODE)
DEFAULT_MODES = (POSITIVE_MODE, POSITIVE_MODE)


@pytest.mark.parametrize(
    ("phi", "expected"),
    [
        pytest.param(format_phi(STORED_MODES), STORED_MODES, id="ETA"),
        pytest.param(format_phi(np.add(STORED_MODES, MU), labels="PHI(1) PHC(1,1)"), STORED_MODES, id="PHI"),
        pytest.param(format_phi((0, 0)), DEFAULT_MODES, id="zeros of FO"),
        pytest.param(format_phi((-1.5, 1)), DEFAULT_MODES, id="another model"),
        pytest.param(format_phi(STORED_MODES, ids=(1, 3)), DEFAULT_MODES, id="other IDs"),
        pytest.param(format_phi(STORED_MODES, table_number=2), DEFAULT_MODES, id="another step"),
        pytest.param(format_phi(STORED_MODES)[:-15], DEFAULT_MODES, id="truncated"),
    ],
)
def test_at_keeps_stored_modes_only_if_they_apply(tmp_path, phi, expected):
    run = evaluate_at_run(tmp_path, BIMODAL + FOCE, phi)
    assert run.final.individuals.etas[:, 0] == pytest.approx(expected, abs=1e-4)
    assert run.ofv == pytest.approx(compute_bimodal_objective(*expected), abs=1e-3)


def test_report_and_api_keep_stored_modes_but_maxeval_0_does_not(tmp_path):
    run, control = evaluate_at_run(tmp_path, BIMODAL + FOCE, format_phi(STORED_MODES)), tmp_path / "run1.ctl"
    assert main(["report", str(control)]) == 0
    assert list(pd.read_csv(tmp_path / "run1.etas.csv")["ETA(1)"]) == pytest.approx(STORED_MODES, abs=1e-4)
    expected = compute_bimodal_objective(*STORED_MODES)
    assert nmpy.run(control, initial=run, search=False).ofv == pytest.approx(expected, abs=1e-3)
    assert nmpy.run(control).ofv == pytest.approx(compute_bimodal_objective(*DEFAULT_MODES), abs=1e-3)


def test_at_restores_the_modes_of_each_subpopulation(tmp_path):
    text = BIMODAL + "$MIX\nNSPOP = 2\nP(1) = 0.5\nP(2) = 0.5\n" + FOCE
    phm = "TABLE NO. 1\n SUBJECT_NO ID SUBPOP PMIX ETA(1) ETC(1,1) OBJ\n" + "".join(
        f" {subject} {subject} {number} 0.5 {eta} 0.01 0\n"
        for subject in (1, 2)
        for number, eta in enumerate(STORED_MODES, 1)
    )
    likelihood = sum(0.5 * np.exp(-compute_bimodal_objective(eta) / 2) for eta in STORED_MODES)
    assert evaluate_at_run(tmp_path, text, phm, ".phm").ofv == pytest.approx(
        -4 * np.log(likelihood), abs=1e-3
    )


def test_at_selects_the_stored_one_sided_objective_at_a_nonsmooth_mode(tmp_path):
    code = "X = ETA(1) - THETA(1)\nIF (X.GT.0) X = -1.5*X\nY = 3.5 + X + EPS(1)\n"
    expected = [compute_objective(MU, 3.5, slope) for slope in (1, -1.5)]
    run = evaluate_at_run(
        tmp_path, HEADER + code + PARAMETERS + FOCE, format_phi((MU, MU), objectives=expected)
    )
    assert run.final.individuals.objectives == pytest.approx(expected, abs=0.02)
