"""The engine refuses arrays that do not fit the model, and its Python types match the C declarations."""

import ast
import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.bound_models import bind_model

import nmpy.engine
from nmpy.engine.core.model_data import RECORD_DTYPE
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.engine.tasks.output_task import OutputTask
from nmpy.engine.tasks.subject_fits import SubjectDependencies, SubjectFits, WarmStart
from nmpy.engine.tasks.subject_fitter import Approximation, SubjectFitTask

MODEL = "$PRED\nY=THETA(1)+ETA(1)+ETA(2)*TIME+EPS(1)\n$THETA 1\n$OMEGA 1 1\n$SIGMA 1\n"
FRAME = pd.DataFrame({"ID": [1, 1, 2, 3], "TIME": [0, 1, 0, 0], "DV": [1, 2, 3, 4]}, dtype=float)


@pytest.fixture(scope="module")
def model():
    return bind_model(MODEL, FRAME)


def load_output_job(model, etas=None, parameter_changes=None, **job_changes):
    parameter_set = replace(model.build_parameter_set(model.space.initial), **parameter_changes or {})
    job = replace(OutputJob.create_for_records(model.model_data, len(FRAME), derivatives=True), **job_changes)
    OutputTask(model.model_data, 0).load_job(parameter_set, np.zeros((3, 2)) if etas is None else etas, job)


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"etas": np.zeros((2, 3))}, ValueError, r"shape \(2, 3\); expected \(3, 2\)"),
        ({"etas": np.zeros((3, 2), np.float32)}, TypeError, "dtype float32; expected float64"),
        ({"etas": np.zeros((2, 3)).T}, ValueError, "not C-contiguous"),
        ({"h": np.zeros(0)}, ValueError, r"shape \(0,\); expected \(4, 1\)"),
        ({"g": np.zeros((4, 3))}, ValueError, r"shape \(4, 3\); expected \(4, 2\)"),
        ({"parameter_changes": {"precision": np.eye(1)}}, ValueError, r"shape \(1, 1\); expected \(2, 2\)"),
    ],
)
def test_output_task_refuses_a_mismatched_array(model, arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        load_output_job(model, **arguments)


def test_fit_task_refuses_a_warm_start_for_fewer_active_etas(model):
    flags = np.zeros(3, np.int32), np.zeros((3, 1), np.int32)
    both_active = SubjectDependencies(np.ones((3, 2), np.int32), *flags)
    first_active = SubjectDependencies(np.tile(np.int32([1, 0]), (3, 1)), *flags)
    parameter_set = model.build_parameter_set(model.space.initial)
    fits = SubjectFits.create_empty(parameter_set, both_active, with_scores=True)
    previous_fits = replace(fits, warm_start=WarmStart.create_empty(first_active, 1))
    task = SubjectFitTask(model.model_data, Approximation.CONDITIONAL, 0, False, 1, False)
    with pytest.raises(ValueError, match=r"shape \(3, 1\); expected \(3, 2\)"):
        task.load_job(fits, both_active, np.zeros((3, 2)), previous_fits, np.zeros((0, 2)))


def test_record_dtype_has_the_offsets_of_the_c_struct():
    """EventRecord has 4 doubles, then 10 ints."""
    offsets = [RECORD_DTYPE.fields[name][1] for name in ("time", "interval", "evid", "input_version")]
    assert (offsets, RECORD_DTYPE.itemsize) == ([0, 24, 32, 68], 72)


@pytest.mark.parametrize(
    ("module_name", "enum_name"),
    [
        ("core.kernel", "Status"),
        ("core.model_data", "ObservationType"),
        ("core.parameter_view", "RecomputeLevel"),
        ("tasks.subject_fitter", "Approximation"),
    ],
)
def test_stub_lists_the_members_of_the_compiled_enum(module_name, enum_name):
    stub = Path(nmpy.engine.__file__).parent.joinpath(*module_name.split(".")).with_suffix(".pyi")
    definition = next(n for n in ast.parse(stub.read_text()).body if getattr(n, "name", "") == enum_name)
    enum = getattr(importlib.import_module(f"nmpy.engine.{module_name}"), enum_name)
    assert {line.targets[0].id: line.value.value for line in definition.body} == enum.__members__
