"""Records of MDV 100 and 101 are ignored by estimation, and read as MDV 0 and 1 by all other steps."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.bound_models import run_model

from nmpy.cli import main
from nmpy.common.errors import InputError

COLUMNS = ["ID", "TIME", "AMT", "DV", "EVID", "MDV", "WT"]
MODEL = """$SUBROUTINES ADVAN1
$PK
K=THETA(1)*WT*EXP(ETA(1))
$ERROR
Y=F+EPS(1)
$THETA (0, 0.1)
$SIGMA 1
"""
EVALUATION = "$OMEGA 0 FIX\n$ESTIMATION METHOD=0 MAXEVAL=0\n"
TABLE = "$TABLE ID TIME MDV DV PRED RES NOAPPEND NOPRINT FILE=tab\n"
ONE_SUBJECT = pd.DataFrame(
    [
        [1, 0, 100, 0, 1, 1, 1],
        [1, 5, 0, 0, 2, 101, 3],
        [1, 10, 0, 36.787944, 0, 0, 1],
        [1, 11, 0, 20, 0, 100, 1],
    ],
    columns=COLUMNS,
)
# With WT=3 from time 0 to 5, as in tables.
TABLE_PREDICTIONS = 100 * np.exp([0, -1.5, -2, -2.1])


def build_population_frame():
    """Each subject has an excluded first record, covariate change and outlying observation."""
    random, rows = np.random.default_rng(1), []
    for subject in range(1, 9):
        rate = 0.1 * np.exp(random.normal(0, 0.3))
        rows += [[subject, 0, 0, 0, 2, 101, 3], [subject, 0, 100, 0, 1, 1, 1], [subject, 1, 0, 0, 2, 101, 3]]
        rows += [
            [subject, time, 0, 100 * np.exp(-rate * time) + random.normal(), 0, 0, 1] for time in (2, 6, 9)
        ]
        rows += [[subject, 11, 0, 500, 0, 100, 1]]
    return pd.DataFrame(rows, columns=COLUMNS)


def test_the_objective_ignores_the_records_and_tables_use_them():
    result = run_model(MODEL + EVALUATION + TABLE, ONE_SUBJECT)
    table = result.tables["tab"]
    assert result.final.objective == pytest.approx(0, abs=1e-8)
    assert table["MDV"].tolist() == [1, 1, 0, 0]
    assert table["PRED"].tolist() == pytest.approx(TABLE_PREDICTIONS, rel=1e-4)
    assert table["RES"].iloc[-1] == pytest.approx(20 - TABLE_PREDICTIONS[-1], rel=1e-4)


@pytest.mark.parametrize(
    "method",
    ["0 POSTHOC", "1 INTERACTION", "1 LAPLACE", "ITS NITER=3", "IMP NITER=2", "SAEM NBURN=5 NITER=5"],
)
def test_estimation_and_covariance_equal_those_without_the_records(method):
    frame = build_population_frame()
    text = f"{MODEL}$OMEGA 0.1\n$ESTIMATION METHOD={method}\n$COVARIANCE UNCONDITIONAL\n{TABLE}"
    actual, expected = run_model(text, frame).final, run_model(text, frame[frame.MDV < 100]).final
    assert actual.objective == expected.objective
    np.testing.assert_array_equal(actual.estimates.flatten_values(), expected.estimates.flatten_values())
    np.testing.assert_array_equal(actual.individuals.etas, expected.individuals.etas)
    np.testing.assert_array_equal(actual.covariance.matrix, expected.covariance.matrix)


def test_a_subject_with_only_excluded_records_is_tabled_with_an_eta_of_zero():
    frame = pd.concat([ONE_SUBJECT.assign(MDV=[101, 101, 100, 100]), ONE_SUBJECT.assign(ID=2)])
    result = run_model(f"{MODEL}$OMEGA 0.1\n$ESTIMATION METHOD=1 MAXEVAL=0\n{TABLE}", frame)
    assert result.final.individuals.objectives[0] == result.final.individuals.etas[0, 0] == 0
    assert result.tables["tab"]["PRED"].tolist() == pytest.approx(np.tile(TABLE_PREDICTIONS, 2), rel=1e-4)


def test_simulation_uses_the_records_and_later_estimation_ignores_them():
    model = MODEL.replace("$SIGMA 1", "$SIGMA 1E-12")
    second_problem = "$PROBLEM reuse\n$THETA 0.1\n$SIGMA 1\n" + EVALUATION
    result = run_model(model + "$SIMULATION (1)\n" + EVALUATION + TABLE + second_problem, ONE_SUBJECT)
    assert result.tables["tab"]["DV"].tolist()[2:] == pytest.approx(TABLE_PREDICTIONS[2:], rel=1e-4)
    squared_residual = (TABLE_PREDICTIONS[2] - 100 * np.exp(-1)) ** 2
    objectives = [problem.subproblems[0].estimations[0].objective for problem in result.problems]
    assert objectives == pytest.approx([squared_residual * 1e12, squared_residual], rel=1e-5)


def test_mdvi1_includes_the_records():
    model = MODEL.replace("$PK", "$PK\ninclude nonmem_reserved_general\nMDVI1=1\nMDVI2=1\nMDVI3=1")
    expected = np.sum((ONE_SUBJECT.DV - TABLE_PREDICTIONS)[2:] ** 2)
    assert run_model(model + EVALUATION, ONE_SUBJECT).final.objective == pytest.approx(expected)
    with pytest.raises(InputError, match="conditional MDVI1 is not supported"):
        run_model(model.replace("MDVI1", "IF (WT.GT.1) MDVI1") + EVALUATION, ONE_SUBJECT)


def test_time_may_not_decrease_across_an_excluded_reset(collect_errors):
    assert collect_errors("ID TIME AMT DV EVID MDV", "1,5,9,.,1,1\n1,0,9,.,4,101\n1,1,.,3,0,0\n") == [
        "3: TIME (item 2) is 1, which is earlier than the previous record that estimation reads"
    ]


@pytest.mark.parametrize(
    ("arguments", "output_name"),
    [
        (["vpc", "m.ctl", "--samples", "20"], "m.vpc.bins.csv"),
        (["report", "m.ctl"], "m.observations.csv"),
        (["validate", "m.ctl", "d.csv"], "m.validate.errors.csv"),
    ],
)
def test_workflows_ignore_the_records(tmp_path, monkeypatch, arguments, output_name):
    monkeypatch.chdir(tmp_path)
    heading = f"$PROBLEM\n$INPUT {' '.join(COLUMNS)}\n$DATA d.csv IGNORE=@\n"
    Path("m.ctl").write_text(f"{heading}{MODEL}$OMEGA 0.1\n$ESTIMATION METHOD=1 MAXEVAL=0\n")
    frame, outputs = build_population_frame(), []
    for records in (frame, frame[frame.MDV < 100]):
        records.to_csv("d.csv", index=False)
        assert main(["run", "m.ctl"]) == main(arguments) == 0
        outputs.append(Path(output_name).read_text())
    assert outputs[0] == outputs[1]
