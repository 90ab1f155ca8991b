"""Options of $ESTIMATION and $COVARIANCE, on a random-intercept model with closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from support import balanced_study
from support.bound_models import run_model

import nmpy
from nmpy.common.errors import InputError

MODEL = balanced_study.CODE + "$THETA 1\n$OMEGA 1\n$SIGMA 1\n"
TABLE = "\n$TABLE ID ETA1 FIRSTONLY NOAPPEND NOPRINT FILE=tab\n"
# With one observation and OMEGA = SIGMA, a subject's conditional mode is half its residual: -0.5 and 0.5.
FRAME = pd.DataFrame({"ID": [1, 2], "DV": [0.0, 2.0]})


def run_files(directory, records):
    return nmpy.run(balanced_study.write_run_files(directory, balanced_study.MODEL + records))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("METHOD=0 POSTHOC", [-0.5, 0.5]),
        ("METHOD=0 POSTHOC FNLETA=0", [0, 0]),
        ("METHOD=0 NOPOSTHOC", [0, 0]),
        ("METHOD=1 FNLETA=0", [-0.5, 0.5]),
    ],
)
def test_fnleta_0_omits_only_posthoc_etas(options, expected):
    result = run_model(f"{MODEL}$ESTIMATION MAXEVAL=0 {options}{TABLE}", FRAME)
    assert result.tables["tab"].ETA1.tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["0", "1", "1 LAPLACE MAXEVAL=99", "ITS", "IMP"])
@pytest.mark.parametrize(("etas", "expected"), [("$ETAS 0.25\n", 0.25), ("", 0)])
def test_fnleta_2_estimates_nothing(method, etas, expected):
    result = run_model(
        f"{MODEL}{etas}$ESTIMATION METHOD={method} FNLETA=2{TABLE}", FRAME.assign(DV=[3.0, 8.0])
    )
    assert result.final.estimates.flatten_values().tolist() == [1, 1, 1]
    assert result.tables["tab"].ETA1.tolist() == [expected] * 2
    assert any("leaves every ETA at 0" in notice.message for notice in result.notices) == (not etas)


def test_fnleta_2_keeps_the_etas_of_the_previous_step():
    result = run_model(f"{MODEL}$ESTIMATION METHOD=1 MAXEVAL=0\n$ESTIMATION METHOD=0 FNLETA=2{TABLE}", FRAME)
    assert result.tables["tab"].ETA1.tolist() == pytest.approx([-0.5, 0.5], abs=1e-4)


def test_eta_shrinkage_divides_by_the_subject_count():
    assert run_model(f"{MODEL}$ESTIMATION METHOD=1 MAXEVAL=0", FRAME).final.shrinkage[0].eta == pytest.approx(
        [50]
    )


@pytest.mark.parametrize("value", [0, 1])
def test_evalshrink_lists_the_shrinkage_of_an_evaluation(tmp_path, value):
    result = run_files(tmp_path, f"$ESTIMATION METHOD=1 MAXEVAL=0 EVALSHRINK={value}\n")
    assert result.listing.read_text().count("ETASHRINKSD") == value
    assert nmpy.read(result.listing).ofv == pytest.approx(balanced_study.compute_objective(5, 1, 2))


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ("$EST METHOD=0\n$EST METHOD=1\n$COV", [False, True]),
        ("$EST METHOD=1\n$EST METHOD=ITS NITER=2\n$EST METHOD=1\n$COV UNCONDITIONAL", [False, True, True]),
        ("$EST METHOD=ITS NITER=2\n$EST METHOD=1\n$COV UNCONDITIONAL NOFCOV", [True, False]),
        ("$EST METHOD=ITS NITER=2 NOCOV=1\n$EST METHOD=1 NOCOV=0\n$COV", [False, True]),
        ("$EST METHOD=0\n$EST METHOD=1 NOCOV=1\n$COV", [False, False]),
        ("$EST METHOD=1 MAXEVAL=2\n$COV", [False]),
        ("$EST METHOD=1 MAXEVAL=2\n$COV UNCONDITIONAL", [True]),
        ("$EST METHOD=1\n$COV OMITTED", [False]),
    ],
)
def test_steps_with_a_covariance_step(tmp_path, records, expected):
    assert [step.covariance is not None for step in run_files(tmp_path, records).estimations] == expected


def test_covariance_format_applies_to_the_side_files(tmp_path):
    result = run_files(tmp_path, "$EST METHOD=0\n$EST METHOD=1\n$COV FORMAT=,1PE23.15\n")
    text = (tmp_path / "run1.cov").read_text()
    assert text.count("TABLE NO.") == 1
    variance = text.splitlines()[2].split(",")[1].strip()
    assert len(variance.partition("E")[0]) == len("1.") + 15
    assert float(variance) == pytest.approx(
        balanced_study.VALUES.mean(axis=1).var() / balanced_study.SUBJECT_COUNT, rel=1e-2
    )
    assert (tmp_path / "run1.ext").read_text().splitlines()[-1].count(",") == 4
    stored = nmpy.read(result.listing).final
    np.testing.assert_allclose(stored.covariance.matrix, result.final.covariance.matrix, rtol=1e-12)


@pytest.mark.parametrize(
    ("records", "bounds"),
    [
        ("$EST METHOD=1", (-2, 0)),
        ("$ETAS 2\n$EST METHOD=1", (-2, 0)),
        ("$ETAS 2\n$EST METHOD=1 MCETA=1", (1, 3)),
        ("$EST METHOD=1 MCETA=5", (1, 3)),
        ("$EST METHOD=0 POSTHOC MCETA=5", (1, 3)),
    ],
)
def test_mceta_adds_starting_etas(records, bounds):
    """From ETA = 0, the posterior density rises to a local mode near -1. The global mode is near 2.1."""
    model = "$PRED\nY=THETA(1)*(ETA(1)**3-3*ETA(1))+EPS(1)\n$THETA 1\n$OMEGA 4\n$SIGMA 0.01\n"
    expected = minimize_scalar(lambda eta: (3 - eta**3 + 3 * eta) ** 2 / 0.01 + eta**2 / 4, bounds=bounds).x
    result = run_model(f"{model}{records} MAXEVAL=0{TABLE}", FRAME.assign(DV=3.0))
    assert result.tables["tab"].ETA1.tolist() == pytest.approx([expected] * 2, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"THETA1", "OMEGA(1,1)", "SIGMA(1,1)"}),
        ("NOTBT", {"OMEGA(1,1)", "SIGMA(1,1)"}),
        ("NOOMEGABOUNDTEST", {"THETA1", "SIGMA(1,1)"}),
        ("NOSIGMABOUNDTEST NOOBT OMEGABOUNDTEST", {"THETA1", "OMEGA(1,1)"}),
    ],
)
def test_each_boundary_test_has_its_own_switch(tmp_path, options, expected):
    text = balanced_study.HEADER + balanced_study.CODE
    text += f"$THETA (0,2000)\n$OMEGA 1E5\n$SIGMA 1E5\n$EST METHOD=1 {options}"
    assert (
        set(nmpy.run(balanced_study.write_run_files(tmp_path, text)).final.termination.near_boundary)
        == expected
    )


@pytest.mark.parametrize(("phitype", "label", "offset"), [(0, "PHI(1)", 5), (1, "ETA(1)", 0)])
def test_phitype_chooses_between_phis_and_etas(tmp_path, phitype, label, offset):
    code = "$PRED\nMU_1 = THETA(1)\nY = MU_1 + ETA(1) + EPS(1)\n"
    text = (
        f"{balanced_study.HEADER}{code}{balanced_study.PARAMETERS}$EST METHOD=ITS NITER=0 PHITYPE={phitype}"
    )
    nmpy.run(balanced_study.write_run_files(tmp_path, text))
    expected = offset + (balanced_study.VALUES.mean(axis=1) - 5) / (
        1 + 2 / balanced_study.OBSERVATIONS_PER_SUBJECT
    )
    phi = pd.read_csv(tmp_path / "run1.phi", sep=r"\s+", skiprows=1)
    assert phi[label].tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("is_same_stream", [True, False])
def test_fnleta_2_takes_the_etas_of_the_msfi_file(tmp_path, is_same_stream):
    first = f"{balanced_study.MODEL}$EST METHOD=1 MAXEVAL=0 MSFO=msf\n"
    records = f"$MSFI msf\n$EST METHOD=0 FNLETA=2{TABLE}"
    if is_same_stream:
        result = nmpy.run(balanced_study.write_run_files(tmp_path, first + balanced_study.HEADER + records))
    else:
        nmpy.run(balanced_study.write_run_files(tmp_path, first))
        result = nmpy.run(
            balanced_study.write_run_files(
                tmp_path, balanced_study.HEADER + balanced_study.CODE + records, "run2.ctl"
            )
        )
    expected = (balanced_study.VALUES.mean(axis=1) - 5) / (1 + 2 / balanced_study.OBSERVATIONS_PER_SUBJECT)
    assert result.tables["tab"].ETA1.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("has_etas", "message"), [(True, "needs the same IDs"), (False, "finds none in it")])
def test_fnleta_2_refuses_an_msfi_file_without_the_subjects_etas(tmp_path, has_etas, message):
    run_files(tmp_path, "$EST METHOD=1 MAXEVAL=0 MSFO=msf\n")
    if not has_etas:
        content = json.loads((tmp_path / "msf").read_text())
        del content["individuals"]
        (tmp_path / "msf").write_text(json.dumps(content))
    text = f"{balanced_study.HEADER}IGNORE=(ID.EQN.1)\n{balanced_study.CODE}$MSFI msf\n$EST METHOD=1 FNLETA=2"
    with pytest.raises(InputError, match=message):
        nmpy.run(balanced_study.write_run_files(tmp_path, text, "run2.ctl"))


@pytest.mark.parametrize("method", ["1 MAXEVAL=0", "ITS NITER=0"])
def test_mceta_samples_as_many_starts_as_requested(method):
    """Starts within 2 SD reach a local mode. The global mode minimises 100 (3 - ETA)**2 + ETA**2: 300/101."""
    code = "$PRED\nM=ETA(1)/1000\nIF (ETA(1).GT.2) M=ETA(1)\nY=THETA(1)*M+EPS(1)\n"
    model = f"{code}$THETA 1\n$OMEGA 1\n$SIGMA 0.01\n"
    result = run_model(f"{model}$EST METHOD={method} MCETA=500{TABLE}", FRAME.assign(DV=3.0))
    assert result.tables["tab"].ETA1.tolist() == pytest.approx([300 / 101] * 2, abs=1e-3)
