import io
import subprocess
import sys

import pytest
from support import balanced_study
from support.balanced_study import CODE, FIT, HEADER, MODEL, TABLE, read_directory_files, write_run_files

import nmpy
from nmpy.cli import COMMANDS, main


def run_command(*arguments):
    return main(["run", *map(str, arguments)])


def test_a_fit_writes_its_files_and_a_summary(tmp_path, capsys):
    assert run_command(write_run_files(tmp_path)) == 0
    out, err = capsys.readouterr()
    assert f"converged, OFV {balanced_study.compute_objective():.3f}" in out
    assert out.split("THETA1")[1].split()[:2] == ["MEAN", f"{balanced_study.MEAN:.4g}"]
    assert err == ""
    suffixes = "ctl lst ext phi cov cor coi grd shk xml cpu msf"
    assert set(read_directory_files(tmp_path)) == {
        "data.csv",
        "sdtab1",
        *(f"run1.{suffix}" for suffix in suffixes.split()),
    }
    table = nmpy.read(tmp_path / "run1.lst").tables["sdtab1"]
    assert list(table) == ["ID", "TIME", "DV", "PRED", "RES", "WRES"]
    assert table["RES"].to_numpy() == pytest.approx(
        balanced_study.VALUES.ravel() - balanced_study.MEAN, abs=2e-3
    )


def test_a_terminal_shows_progress(tmp_path, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    run_command(write_run_files(tmp_path))
    assert f"\riteration 0, OFV {balanced_study.compute_objective(5, 1, 2):.3f}" in terminal.getvalue()


def test_at_evaluates_at_another_runs_estimates(tmp_path):
    ext = tmp_path / "other.ext"
    ext.write_text("TABLE NO. 1\n ITERATION THETA1 SIGMA(1,1) OMEGA(1,1) OBJ\n -1000000000 10 3 4 0\n")
    assert run_command(write_run_files(tmp_path), tmp_path / "at.out", "--at", ext) == 0
    assert f"{balanced_study.compute_objective(10, 4, 3):.3f}" in (tmp_path / "at.out").read_text()
    assert not {"run1.cov", "run1.lst"} & set(read_directory_files(tmp_path))


def test_at_rejects_the_estimates_of_another_model(tmp_path, capsys):
    ext = tmp_path / "other.ext"
    ext.write_text(
        "TABLE NO. 1\n ITERATION THETA1 THETA2 SIGMA(1,1) OMEGA(1,1) OBJ\n -1000000000 1 1 3 4 0\n"
    )
    assert run_command(write_run_files(tmp_path), "--at", ext) == 2
    assert "are for 2 THETA, 1 ETA and 1 EPS; the model has 1 THETA" in capsys.readouterr().err


def test_input_error_is_written_to_the_listing_without_a_previous_result(tmp_path, capsys):
    assert run_command(write_run_files(tmp_path, FIT + "$MISTYPED\n")) == 2
    assert run_command(write_run_files(tmp_path, FIT.replace("+ ETA(1)", "+ ETA(1) + WGT"))) == 2
    assert "run1.ctl:5" in capsys.readouterr().err
    assert set(read_directory_files(tmp_path)) == {"data.csv", "run1.ctl", "run1.lst"}
    assert "WGT" in (tmp_path / "run1.lst").read_text()
    assert "AN ERROR WAS FOUND" in (tmp_path / "run1.lst").read_text()


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("FILE=data.csv", "would overwrite the data file"),
        ("FILE=DATA.CSV", "would overwrite the data file"),
        ("FILE=run1.ctl", "would overwrite the control stream"),
        ("FILE=run1.lst", "both the listing and a table"),
        ("FILE=run1.ext", "both"),
        ("FILE=absent/sdtab", "directory does not exist"),
    ],
)
def test_invalid_output_path_is_rejected(tmp_path, capsys, output, cause):
    control = write_run_files(tmp_path, FIT.replace("FILE=sdtab1", output))
    before = read_directory_files(tmp_path)
    assert run_command(control) == 2
    assert cause in capsys.readouterr().err
    assert before.items() <= read_directory_files(tmp_path).items()


@pytest.mark.parametrize("name", ["data.csv", "run1.ctl"])
def test_a_listing_named_as_an_input_changes_nothing(tmp_path, name):
    control = write_run_files(tmp_path)
    before = read_directory_files(tmp_path)
    assert run_command(control, tmp_path / name) == 2
    assert read_directory_files(tmp_path) == before


@pytest.mark.parametrize("name", ["run1.xml", "run1.msf", "run1.lst"])
def test_output_file_passed_as_control_stream_changes_no_file(tmp_path, name):
    run_command(write_run_files(tmp_path))
    before = read_directory_files(tmp_path)
    assert run_command(tmp_path / name) == 2
    assert read_directory_files(tmp_path) == before


def test_a_label_that_the_console_cannot_show_is_escaped(tmp_path, monkeypatch):
    control = write_run_files(tmp_path)
    control.write_text(FIT.replace("MEAN", "θ"), encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert run_command(control) == 0
    assert rb"\u03b8" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize("arguments", [["absent.ctl"], ["."], ["run1.ctl", "--threads", "0"], []])
def test_invalid_arguments_exit_with_2(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(write_run_files(tmp_path).parent)
    assert run_command(*arguments) == 2
    assert set(read_directory_files(tmp_path)) == {"data.csv", "run1.ctl"}


def test_checkout_tables_and_plots_the_data(tmp_path):
    run_command(
        write_run_files(
            tmp_path, MODEL.replace("REWIND", "CHECKOUT") + "$TABLE ID FILE=sdtab1\n$SCATTER DV VS ID\n"
        )
    )
    listing = (tmp_path / "run1.lst").read_text()
    assert "1TABLE NO.  1" in listing and "DV VS. ID" in listing
    assert (
        nmpy.read(tmp_path / "run1.lst").tables["sdtab1"]["DV"].tolist()
        == balanced_study.VALUES.ravel().tolist()
    )


def test_later_problem_reads_the_table_of_a_previous_problem(tmp_path):
    predict = "$TABLE ID TIME RES NOAPPEND NOPRINT FILE=first.tab\n"
    copy = HEADER.replace("data.csv", "first.tab CHECKOUT") + balanced_study.PARAMETERS + TABLE
    assert run_command(write_run_files(tmp_path, MODEL + predict + copy)) == 0
    tables = nmpy.read(tmp_path / "run1.lst").tables
    assert tables["sdtab1"]["DV"].tolist() == (balanced_study.VALUES.ravel() - 5).tolist()


@pytest.mark.parametrize(("option", "expected_table_count"), [("", 1), ("FORWARD", 2)])
def test_forward_appends_to_the_table_of_a_previous_run(tmp_path, option, expected_table_count):
    for name in ("run1.ctl", "run2.ctl"):
        run_command(
            write_run_files(
                tmp_path, MODEL.replace("REWIND", "CHECKOUT") + TABLE.replace("FILE", f"{option} FILE"), name
            )
        )
    assert (tmp_path / "sdtab1").read_text().count("TABLE NO.") == expected_table_count


def test_conditional_table_is_omitted_with_a_notice(tmp_path, capsys):
    text = FIT.replace("PRINT=1", "MAXEVAL=1").replace("NOPRINT", "NOPRINT CONDITIONAL")
    assert run_command(write_run_files(tmp_path, text)) == 0
    assert "did not converge" in capsys.readouterr().err
    assert "sdtab1" not in read_directory_files(tmp_path)


def test_a_bug_is_reported_without_a_traceback(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("NMPY_TRACEBACK", raising=False)
    monkeypatch.setattr("nmpy.pipeline.run.start_background_compilation", lambda _: 1 / 0)
    assert run_command(write_run_files(tmp_path, HEADER + CODE + balanced_study.PARAMETERS)) == 1
    assert "bug in nmpy: ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert f"usage: nmpy {command}" in capsys.readouterr().out


def test_cached_run_imports_neither_compiler_libraries_nor_pandas(tmp_path):
    run_command(control := write_run_files(tmp_path))
    script = "import sys, nmpy.cli; nmpy.cli.main(sys.argv[1:]); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", script, "run", control], capture_output=True, text=True)
    assert "converged" in process.stdout
    slow_imports = {"sympy", "Cython", "setuptools", "pandas", "scipy", "numpy.random", "loky"}
    assert not slow_imports & set(process.stdout.split())
