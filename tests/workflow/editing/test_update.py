import numpy as np
import pytest
from support.balanced_study import CODE, FIT, HEADER, write_run_files

from nmpy.cli import main
from nmpy.results.parameters import Estimates
from nmpy.workflow.editing.update import renumber_file_name


def write_finished_run(directory, text, theta=(10,), omega=((4,),), sigma=((3,),)):
    final = Estimates(*(np.array(part, float) for part in (theta, omega, sigma)))
    row = " ".join(map(str, final.flatten_values()))
    (directory / "run1.ext").write_text(
        f"TABLE NO. 1\n ITERATION {' '.join(final.names)} OBJ\n -1000000000 {row} 0\n"
    )
    return write_run_files(directory, text)


def run_update(old, name="run2.ctl"):
    assert main(["update", str(old), str(old.parent / name)]) == 0
    return (old.parent / name).read_text()


def test_only_the_values_and_names_change(tmp_path):
    changes = {"(0,5)": "(0,10)", "OMEGA 1": "OMEGA 4", "SIGMA 2": "SIGMA 3", "run1": "run2", "tab1": "tab2"}
    expected = ";; 1. Based on: 1\n" + FIT
    for before, after in changes.items():
        expected = expected.replace(before, after)
    assert run_update(write_finished_run(tmp_path, ";; 1. Based on: 0\n" + FIT)) == expected


@pytest.mark.parametrize(
    ("before", "theta", "after"),
    [
        ("1 (2 FIX) 3.0 FIX CL=(0, 4 ,9) ; c", (5, 2, 3, 6), "5 (2 FIX) 3.0 FIX CL=(0, 6 ,9) ; c"),
        ("(0,1)x2 (7)x2 FIX", (5, 6, 7, 7), "(0,5) (0,6) (7)x2 FIX"),
        ("(0,,9) (,1,9)", (5, 6), "(0,5,9) (,6,9)"),
        ("(0,1) (0,1,2)", (0, 2), "(0,1E-06) (0,1.99998,2)"),
    ],
)
def test_thetas_keep_their_form(tmp_path, before, theta, after):
    text = f"{HEADER}{CODE}$THETA {before}\n$OMEGA 1\n$SIGMA 1\n$ESTIMATION\n"
    assert f"$THETA {after}\n" in run_update(write_finished_run(tmp_path, text, theta))


@pytest.mark.parametrize(
    ("before", "omega", "after"),
    [
        ("BLOCK(2) 1 ; a\n 0.1 1 ; b", [[4, 3], [3, 9]], "BLOCK(2) 4 ; a\n 3 9 ; b"),
        ("BLOCK(2) SD CORR 1 0.1 1", [[4, 3], [3, 9]], "BLOCK(2) SD CORR 2 0.5 3"),
        ("BLOCK(2) CHOLESKY 1 0.1 1", [[4, 6], [6, 25]], "BLOCK(2) CHOLESKY 2 3 4"),
        ("BLOCK(2) VALUES(1,0.1)", [[4, 3], [3, 9]], "BLOCK(2) 4 3 9"),
        ("1 SD 1 (1 SD) 0 FIX", np.diag([4, 9, 16, 0]), "2 SD 9 (4 SD) 0 FIX"),
        ("1 SCALE(2) 0.5 (1)x2", np.diag([4, 3, 5, 7]), "4 SCALE(2) 1.5 (2.5) (3.5)"),
        ("BLOCK(2) SCALE(2) VALUES(1,0.1)", [[4, 3], [3, 9]], "BLOCK(2) SCALE(2) 2 1.5 4.5"),
        ("(1)x2", np.diag([4, 9]), "(4) (9)"),
        (
            "BLOCK(1) 1\n$OMEGA BLOCK SAME\n$OMEGA 1",
            np.diag([4, 4, 9]),
            "BLOCK(1) 4\n$OMEGA BLOCK SAME\n$OMEGA 9",
        ),
    ],
)
def test_variances_keep_their_form(tmp_path, before, omega, after):
    text = f"{HEADER}{CODE}$THETA 1\n$OMEGA {before}\n$SIGMA 1\n$ESTIMATION\n"
    assert f"$OMEGA {after}\n" in run_update(write_finished_run(tmp_path, text, omega=omega))


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("sdtab001", "run001", "run002", "sdtab002"),
        ("out1/patab1.csv", "run1", "run10", "out1/patab10.csv"),
        ("tab11", "run1", "run2", "run2_tab11"),
        ("base.tab", "base", "final", "final.tab"),
        ("sdtab1", "run1", "other1", "other1_sdtab1"),
    ],
)
def test_output_files_are_always_renamed(name, old, new, expected):
    assert renumber_file_name(name, old, new) == expected


def test_the_data_are_found_from_another_directory(tmp_path):
    (tmp_path / "next").mkdir()
    run_update(write_finished_run(tmp_path, FIT), "next/run2.ctl")
    assert main(["check", str(tmp_path / "next" / "run2.ctl")]) == 0


def test_a_model_is_never_overwritten(tmp_path):
    old = write_finished_run(tmp_path, FIT)
    assert main(["update", str(old), str(old)]) == 2
    assert old.read_text() == FIT


def test_estimates_in_an_included_file_are_an_error(tmp_path, capsys):
    (tmp_path / "sigma.txt").write_text("$SIGMA 2\n")
    old = write_finished_run(tmp_path, FIT.replace("$SIGMA 2", "$INCLUDE sigma.txt"))
    assert main(["update", str(old), str(tmp_path / "run2.ctl")]) == 2
    assert "cannot set SIGMA(1,1) to 3" in capsys.readouterr().err
