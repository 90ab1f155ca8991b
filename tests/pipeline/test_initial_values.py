import json

import numpy as np
import pytest
from support import balanced_study
from support.balanced_study import CODE, FIT, HEADER, MODEL, write_run_files

import nmpy
from nmpy.common.errors import InputError
from nmpy.model import load_stream
from nmpy.output.memory_recorder import MemoryRecorder
from nmpy.output.msf import ModelSpecification, format_specification, read_specification
from nmpy.output.recorder import RunObserver
from nmpy.pipeline.input_loader import InputLoader
from nmpy.results.initial_estimates import validate_estimates
from nmpy.results.parameters import Estimates

FINAL = Estimates(np.array([10 / 3]), np.array([[4.0]]), np.array([[3.0]]))
MSFI_MODEL = HEADER + CODE + "$MSFI run1.msf\n"
EXT = "TABLE NO. 1\n ITERATION THETA1 SIGMA(1,1) OMEGA(1,1) OBJ\n -1000000000 10 3 4 0\n"


def load_inputs(directory, text):
    """Return the problem with its parameters and initial ETAs, and the notices."""
    stream = load_stream(write_run_files(directory, text, "run2.ctl"))
    recorder = MemoryRecorder(RunObserver())
    recorder.begin_run(stream)
    loader = InputLoader(directory, recorder)
    problem = loader.load_parameters(stream.problems[0])
    return *loader.load_etas(problem, loader.load_data(problem)), [
        notice.message for notice in recorder.notices
    ]


@pytest.fixture
def msf(tmp_path):
    (problem,) = load_stream(write_run_files(tmp_path)).problems
    (tmp_path / "run1.msf").write_text(
        format_specification(ModelSpecification.build_from_problem(problem, FINAL))
    )
    return tmp_path / "run1.msf"


def test_msfi_restores_full_precision_estimates_bounds_and_labels(msf):
    problem, _, _ = load_inputs(msf.parent, MSFI_MODEL)
    (theta,) = problem.thetas
    assert (theta.initial, theta.lower, theta.upper, theta.label) == (10 / 3, 0, np.inf, "MEAN")
    assert (problem.omegas[0].initial, problem.sigmas[0].initial) == (((4,),), ((3,),))


@pytest.mark.parametrize(("options", "theta"), [("", 5), ("TRUE=FINAL", 10 / 3), ("NSUB=2", 10 / 3)])
def test_a_simulation_takes_the_initial_estimates_where_nonmem_does(msf, options, theta):
    problem, _, _ = load_inputs(msf.parent, f"{MSFI_MODEL}$SIMULATION (1) ONLYSIM {options}\n")
    assert problem.thetas[0].initial == theta


def test_code_that_needs_more_parameters_than_the_file_has_is_rejected(msf):
    with pytest.raises(InputError, match=r"THETA\(2\)"):
        load_inputs(msf.parent, MSFI_MODEL.replace("THETA(1)", "THETA(2)"))


def test_newer_or_corrupt_file_is_rejected(msf):
    text = msf.read_text()
    for content, cause in (
        (json.dumps(json.loads(text) | {"version": 2}), "version 2"),
        (text[:-9], "corrupt"),
    ):
        msf.write_text(content)
        with pytest.raises(InputError, match=cause):
            read_specification(msf)


def test_nonmems_file_is_replaced_by_the_ext_file_of_its_run(tmp_path):
    (tmp_path / "run1.msf").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match="no listing here names"):
        load_inputs(tmp_path, MSFI_MODEL)
    (tmp_path / "old.lst").write_text(f"Mon Jan  1 00:00:00 UTC 2024\n{FIT}\nNM-TRAN MESSAGES\n")
    (tmp_path / "old.ext").write_text(EXT)
    problem, _, (notice,) = load_inputs(tmp_path, MSFI_MODEL)
    assert (problem.thetas[0].initial, problem.thetas[0].lower) == (10, 0)
    assert "come from old.ext" in notice


def test_later_problem_uses_the_estimates_of_a_previous_problem(tmp_path):
    result = nmpy.run(
        write_run_files(tmp_path, f"{FIT}{HEADER}$MSFI run1.msf\n$ESTIMATION METHOD=1 MAXEVAL=0\n"),
        write=False,
    )
    assert [step.objective for step in result.estimations] == pytest.approx(
        [balanced_study.compute_objective()] * 2, abs=1e-4
    )


def test_etas_from_a_file_are_matched_by_id(tmp_path):
    rows = "".join(f" {n} {subject} {subject / 10} 1 0\n" for n, subject in enumerate((5, 9, 2), 1))
    (tmp_path / "old.phi").write_text(f"TABLE NO. 1\n SUBJECT_NO ID ETA(1) ETC(1,1) OBJ\n{rows}")
    _, etas, (notice,) = load_inputs(tmp_path, MODEL + "$ETAS FILE=old.phi\n")
    assert etas.ravel().tolist() == [0, 0.2, 0, 0, 0.5]
    assert "lacks 3 of the 5 subjects" in notice


def test_eta_values_apply_to_every_subject(tmp_path):
    assert load_inputs(tmp_path, MODEL + "$ETAS 0.3\n")[1].tolist() == [[0.3]] * balanced_study.SUBJECT_COUNT


@pytest.mark.parametrize(("option", "expected"), [("", 77), ("MAXEVAL=-1", 77), ("MAXEVAL=5", 5)])
def test_msfi_supplies_the_default_evaluation_limit(tmp_path, option, expected):
    nmpy.run(write_run_files(tmp_path, f"{MODEL}$ESTIMATION METHOD=1 MAXEVAL=77 MSFO=run1.msf\n"))
    problem, _, _ = load_inputs(tmp_path, f"{MSFI_MODEL}$ESTIMATION METHOD=1 {option}\n")
    assert problem.estimations[0].max_evaluations == expected


def test_model_without_eta_takes_sigma_from_the_omega_column(tmp_path):
    text = f"{HEADER}$PRED\nY=THETA(1)+EPS(1)\n$THETA 1\n$SIGMA 1\n"
    (problem,) = load_stream(write_run_files(tmp_path, text)).problems
    estimates = validate_estimates(
        problem, Estimates(np.array([10.0]), np.array([[4.0]]), np.zeros((1, 1))), None
    )
    assert (estimates.omega.size, estimates.sigma.tolist()) == (0, [[4]])
