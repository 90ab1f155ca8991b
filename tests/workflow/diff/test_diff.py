import json
from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_run import COVARIANCE, DATA, FINAL, INITIAL, RESULT, TABLE, write_synthetic_run

from nmpy.cli import main
from nmpy.results.estimation import CovarianceResult, Iteration, Status, Termination

SUBJECTS = RESULT.individuals


def shift_theta(standard_errors):
    return replace(FINAL, theta=FINAL.theta + np.array([0.2 * standard_errors, 0]))


def shift_etas(*shifts):
    return replace(SUBJECTS, etas=SUBJECTS.etas + np.column_stack([np.zeros(3), shifts]))


@pytest.fixture
def run_diff(tmp_path, capsys):
    """A function that compares the default run with a changed one; returns (exit code, failed checks,
    origin).
    """

    def compare_with_changes(*options, **changes):
        listings = write_synthetic_run(tmp_path / "a"), write_synthetic_run(tmp_path / "b", **changes)
        code = main(["diff", *map(str, listings), "--json", *options])
        report = json.loads(capsys.readouterr().out)
        return code, [check for check in report["checks"] if check["differs"]], report["origin"]

    return compare_with_changes


INJECTED_DIFFERENCES = [
    ("status", "status", {"termination": Termination(Status.STALLED)}),
    ("method", "model", {"method": "First Order"}),
    ("OFV", "OFV", {"objective": 12.7}),
    ("THETA1", "search", {"estimates": shift_theta(0.5)}),
    ("THETA2", "search", {"estimates": replace(FINAL, theta=FINAL.theta * [1, 1.1])}),
    (
        "SE of THETA1",
        "standard errors",
        {"covariance": CovarianceResult(COVARIANCE + np.diag([0.04, 0, 0, 0, 0, 0]))},
    ),
    ("covariance step", "standard errors", {"covariance": CovarianceResult(None, failed_matrix="R")}),
    (
        "shrinkage of ETA(2)",
        "shrinkage",
        {"shrinkage": (replace(RESULT.shrinkage[0], eta=np.array([50.0, 29])),)},
    ),
    (
        "shrinkage of EPS(1)",
        "shrinkage",
        {"shrinkage": (replace(RESULT.shrinkage[0], eps=np.array([25.0])),)},
    ),
    ("subject's OFV", "subjects' OFVs", {"individuals": replace(SUBJECTS, objectives=np.array([4.5, 3, 5]))}),
    ("ETA(2)", "mode", {"individuals": shift_etas(0, 0.1, 0)}),
    ("ETA(2)", "ETAs", {"individuals": shift_etas(0.1, 0.1, np.nan)}),
    ("ID", "data", {"individuals": replace(SUBJECTS, ids=np.array([1.0, 5, 8]))}),
    ("observations", "data", {"data": replace(DATA, observed=np.array([True, True, False]))}),
    ("sdtab: DV", "data", {"table": TABLE.replace("1.4000E+00", "1.4010E+00")}),
    ("sdtab: PRED", "predictions", {"table": TABLE.replace("1.5000E+00", "1.7000E+00")}),
    ("sdtab: NPDE", "tables", {"table": TABLE.replace("-1.0000E+00", " 1.0000E+00")}),
    ("sdtab: rows", "tables", {"table": TABLE + TABLE}),
]


@pytest.mark.parametrize(
    ("name", "kind", "changes"), INJECTED_DIFFERENCES, ids=[case[0] for case in INJECTED_DIFFERENCES]
)
def test_an_injected_difference_is_the_only_one_found(run_diff, name, kind, changes):
    code, differences, origin = run_diff(**changes)
    assert (code, [check["name"] for check in differences], origin["kind"]) == (1, [name], kind)


def test_small_differences_and_the_path_of_the_search_do_not_count(run_diff):
    assert run_diff(objective=12.55, estimates=shift_theta(0.3), iterations=(), seconds=9) == (0, [], None)


def test_differences_are_sorted_by_tolerance_ratio(run_diff):
    _, differences, _ = run_diff(objective=12.7, estimates=shift_theta(2))
    assert [check["name"] for check in differences] == ["THETA1", "OFV"]
    assert [check["size"] for check in differences] == pytest.approx([2, 0.2], rel=1e-3)


def test_a_variance_that_collapsed_in_both_runs_agrees(tmp_path):
    def write_collapsed_run(name, variance, shrinkage):
        omega = np.diag([FINAL.omega[0, 0], variance])
        modified_shrinkage = replace(RESULT.shrinkage[0], eta=np.array([50.0, shrinkage]))
        changes = {
            "estimates": replace(FINAL, omega=omega),
            "shrinkage": (modified_shrinkage,),
            "covariance": None,
        }
        return str(write_synthetic_run(tmp_path / name, **changes))

    assert main(["diff", write_collapsed_run("a", 5e-6, 97.5), write_collapsed_run("b", 1e-10, 99.9)]) == 0
    assert main(["diff", write_collapsed_run("c", 5e-6, 20), write_collapsed_run("d", 1e-10, 20)]) == 1


def test_shrinkage_with_another_divisor_is_a_difference(run_diff):
    shrinkage = replace(RESULT.shrinkage[0], eta=100 - np.array([50, 90]) * np.sqrt(2 / 3))
    exit_code, differences, _ = run_diff(shrinkage=(shrinkage,))
    assert exit_code == 1
    assert [check["size"] for check in differences] == pytest.approx(
        np.array([90, 50]) * (1 - np.sqrt(2 / 3)), abs=0.01
    )


def test_tolerances_are_options(run_diff):
    assert run_diff("--ofv", "0.5", objective=12.7)[0] == 0
    assert run_diff("--estimate", "0.1", estimates=shift_theta(0.3))[0] == 1


def test_another_mode_names_its_subject(run_diff):
    assert "ID 5" in run_diff(individuals=shift_etas(0, 0.5, 0), objective=14)[2]["text"]


def test_a_different_initial_objective_is_not_attributed_to_the_search(run_diff):
    iterations = (Iteration(0, 25.0, INITIAL), Iteration(1, 12.5, FINAL))
    assert run_diff(estimates=shift_theta(1), iterations=iterations)[2]["kind"] == "OFV"


def test_a_renamed_column_is_a_difference(run_diff):
    names = {check["name"] for check in run_diff(table=TABLE.replace("PRED", "IPRE"))[1]}
    assert names == {"sdtab: column PRED", "sdtab: column IPRE"}


def test_a_listing_without_auxiliary_files_agrees_and_reports_skipped_checks(tmp_path, capsys):
    full_listing, isolated_listing = write_synthetic_run(tmp_path / "a"), tmp_path / "alone.lst"
    isolated_listing.write_text(full_listing.read_text().replace("Mar  4", "Apr  1"))
    assert main(["diff", str(full_listing), str(isolated_listing), "--estimate", "0.001"]) == 0
    assert "Not compared: ETAs and subjects' OFVs" in capsys.readouterr().out


def test_an_auxiliary_file_of_another_run_is_a_difference(tmp_path, capsys):
    first, second = write_synthetic_run(tmp_path / "a"), write_synthetic_run(tmp_path / "b", objective=99)
    second.with_suffix(".ext").write_text(first.with_suffix(".ext").read_text())
    assert main(["diff", str(first), str(second)]) == 1
    assert "may be from different runs" in capsys.readouterr().out


def test_nothing_to_compare_exits_with_code_2(tmp_path, capsys):
    unfinished = tmp_path / "cut.lst"
    unfinished.write_text(write_synthetic_run(tmp_path).read_text().partition(" #TERM")[0])
    assert main(["diff", str(unfinished), str(unfinished)]) == 2
    assert "nothing to compare" in capsys.readouterr().err
    assert main(["diff", str(unfinished), str(tmp_path / "absent.lst")]) == 2
