from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_run import CONTROL, FINAL, FOCE, RESULT, write_synthetic_run

from nmpy.results.estimation import SubpopulationResult
from nmpy.results.parameters import Estimates


def read_lines(directory, suffix):
    return (directory / f"run.{suffix}").read_text().splitlines()


def read_ext_rows(directory):
    return {int(line[:13]): np.array(line.split()[1:], float) for line in read_lines(directory, "ext")[2:]}


def test_ext_layout(tmp_path):
    write_synthetic_run(tmp_path)
    title, labels, *rows = read_lines(tmp_path, "ext")
    assert title.startswith(
        "TABLE NO.     1: First Order Conditional Estimation with Interaction: Goal Function="
    )
    assert (
        labels
        == " ITERATION    THETA1       THETA2       SIGMA(1,1)   OMEGA(1,1)   OMEGA(2,1)   OMEGA(2,2)   OBJ"
    )
    values = (
        "  2.01234E+00 -5.00000E-01  2.50000E-01  4.00000E-02  3.00000E-02  9.00000E-02    12.500000000000000"
    )
    assert rows[2:4] == ["            3" + values, "  -1000000000" + values]


def test_special_ext_rows_match_a_hand_calculation(tmp_path):
    write_synthetic_run(tmp_path)
    rows = read_ext_rows(tmp_path)
    # r = c / (s1 s2), so var(r) = r² ((se c / c)² + (se v1 / 2 v1)² + (se v2 / 2 v2)²).
    error_of_correlation = 0.5 * np.sqrt(0.4**2 + 0.25**2 + (1 / 6) ** 2)
    expected = {
        1: [0.2, 1e10, 0.05, 0.02, 0.012, 0.03],
        2: [0.5, 1, 1, 1, 1.5, 0],
        3: [3, 0.5, 1.5, 0, 0, 0],
        4: [0, 0, 0.5, 0.2, 0.5, 0.3],
        5: [0, 0, 0.05, 0.05, error_of_correlation, 0.05],
        6: [0, 1, 0, 0, 0, 0],
        7: [0, 37, 0, 0, 0, 0],
        8: [-2, 0, 0, 0, 0, 0],
    }
    for code, values in expected.items():
        assert rows[-1000000000 - code] == pytest.approx([*values, 0], rel=1e-5)


def test_cor_phi_shk_and_grd_layout(tmp_path):
    write_synthetic_run(tmp_path)
    assert read_lines(tmp_path, "cor")[2].startswith(" THETA1        2.00000E-01  0.00000E+00  5.00000E-01")
    assert read_lines(tmp_path, "phi")[3].split() == [
        *(
            "2",
            "5",
            "0.00000E+00",
            "3.00000E-01",
            "1.00000E-02",
            "2.00000E-03",
            "3.00000E-02",
            "3.5000000000000000",
        )
    ]
    assert read_lines(tmp_path, "shk")[1] == "TYPE          SUBPOP       ETA(1)       ETA(2)"
    assert read_lines(tmp_path, "shk")[11] == "           10            1  3.60000E+01  0.00000E+00"
    assert [line.split()[0] for line in read_lines(tmp_path, "grd")[1:]] == ["ITERATION", "0", "2", "3"]


def test_format_order_and_notitle(tmp_path):
    write_synthetic_run(tmp_path, FOCE + " FORMAT=q1PE11.3 ORDER=OTSU NOTITLE=1")
    assert (
        read_lines(tmp_path, "cov")[0]
        == 'NAME,"OMEGA(1,1)","OMEGA(1,2)","OMEGA(2,2)",THETA1,THETA2,"SIGMA(1,1)"'
    )
    assert read_lines(tmp_path, "ext")[4].startswith("-1000000000,4.000E-02,3.000E-02,9.000E-02,2.012E+00,")


def test_nolabel(tmp_path):
    write_synthetic_run(tmp_path, FOCE + " NOLABEL=1")
    assert read_lines(tmp_path, "ext")[1].split()[0] == "0"


def test_a_model_without_eps_keeps_a_column_for_sigma(tmp_path):
    estimates = replace(FINAL, sigma=np.empty((0, 0)))
    write_synthetic_run(
        tmp_path, estimates=estimates, fixed=np.zeros(5, bool), covariance=None, iterations=(), gradient=None
    )
    assert read_lines(tmp_path, "ext")[1].split()[3] == "SIGMA(1,1)"
    assert (read_ext_rows(tmp_path)[-1000000000][2], read_ext_rows(tmp_path)[-1000000006][2]) == (0, 1)


def test_a_same_block_has_errors_but_no_covariances(tmp_path):
    control = CONTROL.replace("BLOCK(2) 0.1 0.01 0.1", "BLOCK(1) 0.1\n$OMEGA BLOCK(1) SAME")
    matrix = np.diag([1.0, 0, 1, 4, 0, 4])
    matrix[3, 5] = matrix[5, 3] = 4
    estimates = Estimates(FINAL.theta, np.eye(2), FINAL.sigma)
    covariance = replace(RESULT.covariance, matrix=matrix)
    write_synthetic_run(
        tmp_path, control=control, estimates=estimates, fixed=np.diag(matrix) == 0, covariance=covariance
    )
    assert read_ext_rows(tmp_path)[-1000000001][3:6].tolist() == [2, 1e10, 2]
    assert read_ext_rows(tmp_path)[-1000000002][:4].tolist() == [1, 1, 1, 0]
    assert set(read_lines(tmp_path, "cov")[-1].split()[1:]) == {"0.00000E+00"}


def test_phi_file_omits_posthoc_etas(tmp_path):
    write_synthetic_run(tmp_path, "METHOD=0 POSTHOC")
    assert read_lines(tmp_path, "phi")[2].split()[2:] == ["0.00000E+00"] * 5 + ["4.0000000000000000"]


def test_em_methods_write_phis(tmp_path):
    write_synthetic_run(
        tmp_path, "METHOD=SAEM", individuals=replace(RESULT.individuals, mu_values=np.full((3, 2), 2.0))
    )
    _, labels, first, *_ = (line.split() for line in read_lines(tmp_path, "phi"))
    assert labels[2:] == ["PHI(1)", "PHI(2)", "PHC(1,1)", "PHC(2,1)", "PHC(2,2)", "SAEMOBJ"]
    assert first[2:4] == ["2.10000E+00", "1.80000E+00"]


def test_a_mixture_has_a_row_for_each_subject_and_subpopulation(tmp_path):
    write_synthetic_run(
        tmp_path,
        subpopulations=tuple(SubpopulationResult(RESULT.individuals, np.full(3, p)) for p in (0.25, 0.75)),
    )
    assert [line.split()[:4] for line in read_lines(tmp_path, "phm")[1:5]] == [
        ["SUBJECT_NO", "ID", "SUBPOP", "PMIX"],
        ["1", "1", "1", "2.50000E-01"],
        ["1", "1", "2", "7.50000E-01"],
        ["2", "5", "1", "2.50000E-01"],
    ]
