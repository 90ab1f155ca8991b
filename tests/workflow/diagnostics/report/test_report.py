import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import linalg, optimize
from support import balanced_study as balanced
from support import bolus_study as bolus
from support import linear_study

import nmpy
from nmpy.cli import main
from nmpy.model.ir.nodes import SymbolKind
from nmpy.workflow.common.fitted_model import load_model
from nmpy.workflow.diagnostics.code_patterns import (
    RandomEffectForm,
    classify_random_effect,
    make_random_effect_symbol,
)

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LABEL = "<script>alert(1)</script>$\\x$"


@pytest.fixture(scope="module")
def first_order_report(tmp_path_factory):
    control = bolus.run_evaluation(
        tmp_path_factory.mktemp("fo"), bolus.simulate_study(6), method="METHOD=0", label=LABEL
    )
    return nmpy.report(control, subjects=1, threads=1)


def select_first_subject():
    rows = bolus.select_observations(bolus.simulate_study(6))
    return rows[rows["ID"] == 1]


def compute_posterior_mode(rows):
    """Without interaction, the residual variance is that of the typical prediction."""
    variance = bolus.SIGMA * bolus.compute_concentration(rows) ** 2

    def compute_objective(etas):
        return ((rows["DV"] - bolus.compute_concentration(rows, etas)) ** 2 / variance).sum() + (
            etas**2 / bolus.OMEGAS
        ).sum()

    return optimize.minimize(compute_objective, np.zeros(2), tol=1e-9).x


def test_a_first_order_run_gets_post_hoc_etas_and_iwres(first_order_report):
    rows, actual = select_first_subject(), first_order_report.tables["observations"].query("ID == 1")
    etas = compute_posterior_mode(rows)
    individual = bolus.compute_concentration(rows, etas).to_numpy()
    assert list(first_order_report.tables["etas"].loc[0, ["ETA(1)", "ETA(2)"]]) == pytest.approx(
        etas, abs=1e-4
    )
    assert actual["IPRED"].to_numpy() == pytest.approx(individual, rel=1e-4)
    weighted = (rows["DV"].to_numpy() / individual - 1) / np.sqrt(bolus.SIGMA)
    assert actual["IWRES"].to_numpy() == pytest.approx(weighted, abs=1e-3)


@pytest.mark.parametrize(
    ("use", "expected"),
    [("B", RandomEffectForm.EXPONENTIAL), ("EXP((B**0.5 - 1)/0.5)", None), ("B/(1 + B)", None)],
)
def test_a_transformed_eta_has_no_lognormal_cv(tmp_path, use, expected):
    control = linear_study.write_run_files(
        tmp_path, "run1", code=f"B = EXP(ETA(1))\nY = THETA(1)*({use}) + EPS(1)"
    )
    assert (
        classify_random_effect(load_model(control).problem.code, make_random_effect_symbol(SymbolKind.ETA, 1))
        is expected
    )


def test_a_repeat_of_an_estimated_variance_is_not_called_fixed(tmp_path):
    code = "Y = THETA(1) + THETA(2)*X + ETA(1) + Z*ETA(2) + EPS(1)"
    control = linear_study.write_run_files(
        tmp_path, "run1", code=code, omega="BLOCK(1) 1\n$OMEGA BLOCK(1) SAME"
    )
    nmpy.run(control)
    scales = nmpy.report(control, subjects=0).tables["parameters"].set_index("parameter")["scale"]
    assert list(scales[["THETA2", "OMEGA(2,2)"]]) == ["as coded, fixed", "variance, SAME"]


def test_a_first_order_run_reports_wres_instead_of_cwres(first_order_report):
    rows, actual = select_first_subject(), first_order_report.tables["observations"].query("ID == 1")
    predicted = bolus.compute_concentration(rows).to_numpy()
    decay = (bolus.CL * rows["WT"] / 70 / bolus.V * rows["TIME"]).to_numpy()
    derivatives = predicted[:, None] * np.column_stack([-decay, decay - 1])
    covariance = derivatives * bolus.OMEGAS @ derivatives.T + np.diag(bolus.SIGMA * predicted**2)
    assert actual["WRES"].to_numpy() == pytest.approx(
        np.linalg.solve(linalg.sqrtm(covariance), rows["DV"] - predicted)
    )
    assert "CWRES" not in actual


def test_cv_follows_the_form_of_the_effect(first_order_report):
    variation = first_order_report.tables["parameters"].set_index("parameter")["CV (%)"]
    assert variation["OMEGA(1,1)"] == pytest.approx(100 * np.sqrt(np.exp(0.09) - 1))
    assert variation["SIGMA(1,1)"] == pytest.approx(10)


def test_the_typical_curve_follows_the_model_between_samples(first_order_report):
    time, curve = first_order_report.figures["typical curve"].axes[0].lines[-1].get_data()
    assert len(time) > 100
    assert np.polyval(np.polyfit(time, np.log(curve), 1), time) == pytest.approx(np.log(curve), abs=1e-9)


def test_predictions_are_drawn_on_equal_axes(first_order_report):
    assert all(axes.get_xlim() == axes.get_ylim() for axes in first_order_report.figures["predictions"].axes)


def test_the_parameter_table_of_a_balanced_study(tmp_path):
    control = balanced.write_run_files(tmp_path)
    nmpy.run(control)
    table = nmpy.report(control).tables["parameters"].set_index("parameter")
    total = balanced.OMEGA + balanced.SIGMA / balanced.OBSERVATIONS_PER_SUBJECT
    half_width = 1.96 * np.sqrt(total / balanced.SUBJECT_COUNT)
    assert list(table.loc["THETA1", ["95% low", "95% high"]]) == pytest.approx(
        [balanced.MEAN - half_width, balanced.MEAN + half_width], rel=2e-3
    )
    assert table.loc["OMEGA(1,1)", "SD"] == pytest.approx(np.sqrt(balanced.OMEGA), rel=2e-3)
    assert table["CV (%)"].isna().all()


def test_a_censored_record_suppresses_only_its_own_residual(tmp_path):
    data = bolus.censor_observations(bolus.simulate_study(6))
    result = nmpy.report(
        bolus.run_evaluation(tmp_path, data, error=bolus.CENSORING, method="METHOD=1 INTER LAPLACE")
    )
    rows = result.tables["observations"]
    assert len(rows) == (bolus.select_observations(data)["BLQ"] == 0).sum() < 54
    assert rows["CWRES"].all()
    assert any("have no residual" in notice for notice in result.notices)


def test_endpoints_have_separate_sections(tmp_path):
    data = bolus.simulate_study(6)
    result = nmpy.report(bolus.run_evaluation(tmp_path, data.assign(DVID=1 + (data["TIME"] > 5))), subjects=0)
    titles = [section.title for section in result.sections if section.title.startswith("Residuals")]
    assert titles == ["Residuals, DVID 1", "Residuals, DVID 2"]


def test_an_edited_model_is_rejected(tmp_path, capsys):
    control = bolus.run_evaluation(tmp_path, bolus.simulate_study(6))
    control.write_text(control.read_text().replace("WT/70", "WT/80"))
    assert main(["report", str(control)]) == 2
    assert "edited since the fit" in capsys.readouterr().err
    assert not control.with_suffix(".html").exists()


# The page forbids scripts, so a second page loads it into an iframe and reports its DOM.
INSPECTOR = """<body><iframe width="1000" src="run1.html" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    scripts: page.scripts.length,
    label: page.querySelector('#parameters td:nth-child(2)').textContent,
    problem: page.querySelector('dd').textContent,
    widths: [...page.images].map(image => image.naturalWidth),
    outside: [...page.querySelectorAll('[src]:not([src^=data]), [href]:not([href^=\\'#\\'])')].length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe></body>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_a_browser_renders_every_figure_and_labels_are_escaped(first_order_report, tmp_path):
    first_order_report.save(tmp_path / "run1.html")
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []  # root has no sandbox
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command = [CHROMIUM, *flags, (tmp_path / "inspector.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    page_state = json.loads(html.unescape(re.search(r"<body>(.*})", dom)[1]))
    assert page_state["label"] == page_state["problem"] == LABEL
    assert page_state["scripts"] == page_state["outside"] == page_state["overflow"] == 0
    assert len(page_state["widths"]) == len(first_order_report.figures)
    assert min(page_state["widths"]) > 0
