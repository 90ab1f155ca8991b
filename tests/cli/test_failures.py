"""A run-time failure reports the subject, the data line, the statement and the values."""

import pytest
from cli.failing_models import EVALUATION, ODE, PRED, format_event_record, write_model

from nmpy.cli import main
from nmpy.engine.core.failure import SubjectFailure
from nmpy.engine.core.kernel import Status
from nmpy.engine.tasks.thread_pool import ThreadPool

VALID_RECORD = "1,1,0,3,0\n"
SIMULATION = "$SIMULATION (1) ONLYSIM\n"
TABLE = "$TABLE SHOWN X NOAPPEND NOPRINT FILE=tab\n"


@pytest.fixture
def run_model(tmp_path, monkeypatch, capsys):
    """A function that returns the exit code and the stderr lines, without indentation and carets."""
    monkeypatch.chdir(tmp_path)

    def run_and_capture(text, data):
        exit_code = main(["run", write_model(tmp_path, text, data).name])
        return exit_code, [
            line.strip() for line in capsys.readouterr().err.splitlines() if line.strip() != "^"
        ]

    return run_and_capture


def assert_diagnostic(lines, first_line, statement, values):
    assert lines[0] == first_line
    assert lines[-2:] == [statement, values] if statement else "at this statement" not in "".join(lines)


@pytest.mark.parametrize(
    ("case", "x", "cause", "statement", "values"),
    [
        (1, 3, "the code reaches EXIT 1 7", "IF (CASE == 1) EXIT 1 7", "CASE = 1"),
        (2, 3, "a loop does not end", "DO WHILE (CASE == 2)", "CASE = 2"),
        (3, 3, "a subscript lies outside its array", "B(I) = 1", "I = 3"),
        (4, -3, "Y is not a finite number", "IF (CASE == 4) Z = LOG(X)", "Z = nan, X = -3"),
        (0, 0, "the residual variance is not positive", "Y = MU + X*EPS(1)", "Y = 2, MU = 2, X = 0"),
        (5, 3, "the likelihood is not positive", "Y = MU - X", "Y = -1, MU = 2, X = 3"),
        (6, 3, "the code assigns no Y on this record", None, None),
    ],
)
def test_a_failure_in_the_code(run_model, tmp_path, case, x, cause, statement, values):
    exit_code, lines = run_model(PRED + EVALUATION, f"{VALID_RECORD}8,1,0,3,0\n8,1,{case},{x},0\n")
    assert exit_code == 1
    assert_diagnostic(lines, f"d.csv:3: subject 8: {cause}", statement, values)
    assert cause in (tmp_path / "m.lst").read_text()


@pytest.mark.parametrize(
    "step", ["$EST", "$EST METHOD=1 INTER", "$EST METHOD=SAEM NBURN=2 NITER=2", SIMULATION]
)
def test_every_step_reports_the_statement(run_model, step):
    exit_code, lines = run_model(PRED + step, VALID_RECORD + "8,1,4,0,0\n")
    assert exit_code == 1
    first_line = "d.csv:2: subject 8: Y is not a finite number"
    assert_diagnostic(lines, first_line, "IF (CASE == 4) Z = LOG(X)", "Z = -inf, X = 0")


@pytest.mark.parametrize(
    ("dose", "sample", "first_line", "statement", "values"),
    [
        ({"BIO": -0.5}, {}, "1: {0} F1 is -0.5 and must be 0 or more", "F1 = BIO", "F1 = -0.5, BIO = -0.5"),
        ({"LAG": -1}, {}, "1: {0} ALAG1 is -1 and must be 0 or more", "ALAG1 = LAG", "ALAG1 = -1, LAG = -1"),
        ({"RATE": -2, "DUR": 0}, {}, "1: {0} D1 is 0 and must be positive", "D1 = DUR", "D1 = 0, DUR = 0"),
        (
            {"RATE": -2, "LAG": 1},
            {"DUR": 0},
            "2: {5} D1 is 0 and must be positive",
            "D1 = DUR",
            "D1 = 0, DUR = 0",
        ),
    ],
)
def test_invalid_dose_parameter(run_model, dose, sample, first_line, statement, values):
    exit_code, lines = run_model(
        ODE + EVALUATION, format_event_record(AMT=100, **dose) + format_event_record(TIME=5, DV=50, **sample)
    )
    prefixes = [f"subject 8, time {time}: a dose cannot be given, as" for time in range(6)]
    assert exit_code == 1
    assert_diagnostic(lines, "d.csv:" + first_line.format(*prefixes), statement, values)


NOT_FINITE = "the amounts or their derivatives are not finite numbers"
EQUATION = "DADT(1) = GROW*A(1)**2 - K*A(1) + 1E9*SIN(WAVE*T)"
RATE = "K = THETA(1)*EXP(ETA(1))*SQRT(WT)"


@pytest.mark.parametrize(
    ("items", "cause", "statement", "values"),
    [
        (
            {"VOL": 0},
            "the observed amount cannot be divided by S1 = 0",
            "IF (VOL >= 0) S1 = VOL",
            "S1 = 0, VOL = 0",
        ),
        ({"GROW": 1}, NOT_FINITE, EQUATION, "GROW = 1, K = 0.1, WAVE = 0"),
        ({"WT": -1}, NOT_FINITE, RATE, "K = nan, THETA(1) = 0.1, ETA(1) = 0, WT = -1"),
        ({"WT": -1, "AMT": 5}, NOT_FINITE, RATE, "K = nan, THETA(1) = 0.1, ETA(1) = 0, WT = -1"),
    ],
)
def test_a_failure_in_the_kinetics(run_model, items, cause, statement, values):
    exit_code, lines = run_model(
        ODE + EVALUATION,
        format_event_record(AMT=100)
        + format_event_record(TIME=1, DV=90)
        + format_event_record(TIME=5, **items),
    )
    assert exit_code == 1
    assert_diagnostic(lines, f"d.csv:3: subject 8, time 5: {cause}", statement, values)


def test_a_scale_that_is_never_assigned_for_a_subject(run_model):
    exit_code, lines = run_model(
        ODE + EVALUATION, format_event_record(AMT=100, VOL=-1) + format_event_record(TIME=5, VOL=-1)
    )
    assert (exit_code, lines[-1]) == (1, "The code does not assign S1 on this record.")


def test_equations_that_take_too_many_steps(run_model):
    exit_code, lines = run_model(
        ODE + EVALUATION, format_event_record(AMT=100) + format_event_record(TIME=5, WAVE=1e7)
    )
    assert exit_code == 1
    assert lines[0].startswith(
        "d.csv:2: subject 8, time 5: the differential equations cannot be solved past T"
    )
    assert lines[-2:] == [EQUATION, "GROW = 0, K = 0.1, WAVE = 1e+07"]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ({"WT": 0}, "the doses lead to no steady state"),
        ({"LAG": 1e6}, "a steady-state dose has a lag or duration of more than 10,000 intervals"),
    ],
)
def test_steady_state_failure(run_model, items, cause):
    exit_code, lines = run_model(
        ODE + EVALUATION, format_event_record(AMT=100, SS=1, II=12, **items) + format_event_record(TIME=5)
    )
    assert (exit_code, lines[0]) == (1, f"d.csv:1: subject 8, time 0: {cause}")


def test_a_proportional_error_before_the_dose(run_model):
    exit_code, lines = run_model(
        ODE + EVALUATION, format_event_record(AMT=100, LAG=9) + format_event_record(TIME=5)
    )
    assert exit_code == 1 and "needs MDV=1" in lines[1]
    first_line = "d.csv:2: subject 8, time 5: the residual variance is not positive"
    assert_diagnostic(lines, first_line, "Y = F + F*EPS(1)", "Y = 0, F = 0")


def test_nan_that_reaches_no_observation_does_not_change_the_result(run_model, tmp_path):
    """An interval is advanced with the parameters at its end."""
    results = []
    for weight in (1, -1):
        assert run_model(
            ODE + EVALUATION, format_event_record(AMT=100, WT=weight) + format_event_record(TIME=5, DV=50)
        ) == (0, [])
        results.append((tmp_path / "m.ext").read_text())
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("cause", "message"),
    [
        (Status.OUT_OF_MEMORY, "memory has run out"),
        (Status.NO_MODE, "the ETAs cannot be estimated, as the derivatives of Y are too large"),
        (Status.NOT_FINITE, "the objective function or a derivative of Y is not a finite number"),
        (
            Status.LOOP_LIMIT_EXCEEDED,
            "the model times (MTIME) or dose times before this record do not end",
        ),
    ],
)
def test_causes_without_a_traceable_value(run_model, monkeypatch, cause, message):
    monkeypatch.setattr(ThreadPool, "run_tasks", lambda *_: SubjectFailure(cause, 0, 0, (0,), 0, 0, 0, 0, -1))
    exit_code, lines = run_model(PRED + EVALUATION, VALID_RECORD)
    assert (exit_code, lines[0]) == (1, f"d.csv:1: subject 1: {message}")


def test_a_search_needs_observations(run_model):
    exit_code, lines = run_model(PRED + "$ESTIMATION METHOD=1\n$COVARIANCE\n", "1,1,0,3,1\n")
    assert (exit_code, lines[-2]) == (2, "m.ctl:27:1: there are no observations to estimate from")


@pytest.mark.parametrize("step", [EVALUATION, SIMULATION])
def test_a_tabled_variable_that_is_nan_at_an_observation(run_model, step):
    assert run_model(PRED + step + TABLE, VALID_RECORD + "8,1,0,-4,1\n") == (0, [])
    exit_code, lines = run_model(PRED + step + TABLE, VALID_RECORD + "8,1,0,-4,0\n")
    assert exit_code == 0
    first_line = "Note: d.csv:2: subject 8: the tabled SHOWN is not a finite number"
    assert_diagnostic(lines, first_line, "SHOWN = SQRT(X)", "SHOWN = nan, X = -4")


def test_simulation_of_a_record_without_y(run_model):
    exit_code, lines = run_model(PRED + SIMULATION, VALID_RECORD + "8,1,6,3,0\n")
    assert (exit_code, lines[0]) == (0, "Note: d.csv:2: subject 8: the code assigns no Y on this record")


def test_a_tabled_dadt(run_model):
    exit_code, lines = run_model(ODE + "$TABLE DADT(1)\n", format_event_record(AMT=100))
    assert (exit_code, lines[0]) == (2, "m.ctl:19:8: DADT(1) cannot be reported")


def test_misdat_is_zero_in_the_code_and_unchanged_in_tables(run_model, tmp_path):
    assert run_model(PRED.replace("d.csv", "d.csv MISDAT=-99") + TABLE, "1,1,0,4,0\n1,1,0,-99,0\n") == (0, [])
    rows = (tmp_path / "tab").read_text().splitlines()[2:]
    assert [[float(cell) for cell in row.split()] for row in rows] == [[2, 4], [0, -99]]
