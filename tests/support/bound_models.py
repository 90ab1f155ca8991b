"""Control streams bound to data frames, with no files."""

from pathlib import Path

import numpy as np

from nmpy.codegen import compile_model
from nmpy.data import read_dataset
from nmpy.engine.tasks.thread_pool import ThreadPool
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.predictor import Predictor
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.pipeline import run


def parse_stream_for_frame(text, frame):
    header = f"$PROBLEM test\n$INPUT {' '.join(frame.columns)}\n$DATA data.csv\n"
    return run.parse_stream(Path("run.ctl"), header + text)


def run_model(text, frame, threads=1):
    return run.run_in_memory(parse_stream_for_frame(text, frame), run.RunSettings(threads, frame=frame))


def bind_model(text, frame, **kernel_options):
    problem = parse_stream_for_frame(text, frame).problems[0]
    dataset = read_dataset(problem.input, problem.data, problem.data_requirements, Path(), frame=frame)
    compiled_model = compile_model(problem.code, problem.kinetics, **kernel_options)
    return EngineModel(problem, dataset, compiled_model, ParameterSpace(problem), ThreadPool(1))


def make_predictor(text, frame):
    """Return a function from ETAs, broadcast over the subjects, to the predictions."""
    model = bind_model(text, frame)
    zeros = model.make_zero_etas()
    predictor = Predictor(model, model.space.initial, np.zeros(len(zeros), np.intp))
    return lambda etas=0.0: predictor.predict_records(zeros + etas)


def compute_central_differences(function, point, step=1e-5):
    """Return the derivatives of `function`; the last axis indexes the elements of `point`."""
    offsets = step * np.eye(len(point))
    return np.stack(
        [(function(point + offset) - function(point - offset)) / (2 * step) for offset in offsets], -1
    )
