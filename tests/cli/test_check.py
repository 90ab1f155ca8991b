import io

from support.balanced_study import FIT, HEADER, MODEL, PARAMETERS, read_directory_files, write_run_files

from nmpy.cli import main

DOSING_MODEL = """$PROBLEM Doses
$INPUT ID TIME AMT DV
$DATA doses.csv IGNORE=(ID.EQ.3)
$SUBROUTINES ADVAN1
$PK
K = THETA(1) * EXP(ETA(1))
S1 = THETA(2)
$ERROR
Y = F + EPS(1)
$THETA 0.1 10
$OMEGA 0.1
$SIGMA 1
$ESTIMATION
"""
DOSES = "1,0,100,.\n1,1,.,9\n1,2,.,8\n2,0,100,.\n2,1,.,7\n3,0,100,.\n"


def test_check_summarizes_the_data_and_writes_no_file(tmp_path, capsys):
    (tmp_path / "doses.csv").write_text(DOSES)
    control = write_run_files(tmp_path, DOSING_MODEL)
    before = set(tmp_path.iterdir())
    assert main(["check", str(control)]) == 0
    out, err = capsys.readouterr()
    assert "2 subjects, 5 records, 2 doses, 3 observations\n  1 row dropped by IGNORE=(ID.EQ.3)\n" in out
    assert err == ""
    assert set(tmp_path.iterdir()) == before


def test_check_reports_an_unused_theta(tmp_path, capsys):
    assert main(["check", str(write_run_files(tmp_path, FIT.replace("(0,5)", "(0,5) 3")))]) == 0
    assert "THETA(2)" in capsys.readouterr().err


def test_output_and_data_errors_are_reported_together(tmp_path, capsys):
    control = write_run_files(tmp_path, FIT.replace("sdtab1", "data.csv"))
    (tmp_path / "data.csv").write_text("1,0,3\n1,1,BLQ\n")
    assert main(["check", str(control)]) == 2
    err = capsys.readouterr().err
    assert "would overwrite the data file" in err and "BLQ" in err


def test_output_of_a_previous_problem_is_not_reported_as_missing(tmp_path, capsys):
    second_problem = HEADER.replace("data.csv", "sdtab1") + "$MSFI run1.msf\n"
    assert main(["check", str(write_run_files(tmp_path, FIT + second_problem))]) == 0
    assert "not checked: sdtab1" in capsys.readouterr().out
    assert set(read_directory_files(tmp_path)) == {"run1.ctl", "data.csv"}


def test_a_later_problem_may_fit_simulated_data(tmp_path):
    second_problem = "$PROBLEM Fit\n$INPUT ID TIME DV\n" + PARAMETERS + "$ESTIMATION\n"
    assert (
        main(["check", str(write_run_files(tmp_path, MODEL + "$SIMULATION (1) ONLYSIM\n" + second_problem))])
        == 0
    )


def test_check_reads_standard_input(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_run_files(tmp_path).parent)
    monkeypatch.setattr("sys.stdin", io.StringIO(FIT))
    assert main(["check", "-"]) == 0
    assert "5 subjects" in capsys.readouterr().out
