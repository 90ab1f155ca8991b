"""Loads each problem's inputs, which may be outputs of previous problems."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nmpy.common.arrays import Array
from nmpy.control.files import resolve_path
from nmpy.data import read_dataset
from nmpy.data.dataset import Dataset
from nmpy.model.problem import Problem
from nmpy.output.msf import ModelSpecification
from nmpy.output.recorder import RunRecorder
from nmpy.pipeline import initial_values
from nmpy.results.subproblem import SubproblemResult

if TYPE_CHECKING:
    import pandas as pd


class InputLoader:
    """Loads the inputs of one run's problems, in order. Raises InputError for an invalid input."""

    def __init__(self, directory: Path, recorder: RunRecorder, frame: pd.DataFrame | None = None) -> None:
        """`frame` replaces the first problem's data file in every problem that names that file."""
        self._directory, self._recorder, self._frame = directory, recorder, frame
        self._first_data_path: Path | None = None
        self._previous_data: Dataset | None = None
        self._specifications: dict[Path, ModelSpecification] = {}
        self.seeds: tuple[tuple[int, int], ...] = ()

    def load_parameters(self, problem: Problem) -> Problem:
        """Return `problem` with the parameters of its $MSFI file, if it has one."""
        if not (msfi := problem.msfi):
            return problem
        path = resolve_path(self._directory, msfi.file)
        if not (specification := self._specifications.get(path)):
            specification, notices = initial_values.load_specification(path, msfi.position)
            self._specifications[path] = specification
            self._recorder.add_notices(*notices)
        return initial_values.apply_specification(problem, specification, msfi.position)

    def can_load_data(self, problem: Problem, missing_paths: set[Path]) -> bool:
        """Return whether the data can be loaded without `missing_paths`. Call once, before `load_data`."""
        if not problem.data.reused and resolve_path(self._directory, problem.data.file) in missing_paths:
            self._previous_data = None
            return False
        return not problem.data.reused or self._previous_data is not None

    def load_data(self, problem: Problem) -> Dataset:
        """Read the data set of `problem`, or reuse that of the previous problem."""
        spec, path = problem.data, resolve_path(self._directory, problem.data.file)
        self._first_data_path = self._first_data_path or path
        if not spec.reused and (source := self._recorder.resolve_input_path(path)) != path:
            spec = replace(spec, file=str(source))
        frame = self._frame if path == self._first_data_path else None
        self._previous_data = read_dataset(
            problem.input,
            spec,
            problem.data_requirements,
            self._directory,
            previous=self._previous_data,
            frame=frame,
        )
        self._recorder.add_notices(*self._previous_data.notices)
        return self._previous_data

    def load_etas(self, problem: Problem, data: Dataset) -> tuple[Problem, Array | None]:
        """Return the updated problem and its initial ETAs, shape (subjects, ETAs), or None."""
        if not (eta_spec := problem.initial_etas):
            specification = (
                problem.msfi and self._specifications[resolve_path(self._directory, problem.msfi.file)]
            )
            return problem, specification.get_etas(problem, data) if specification else None
        if not eta_spec.file:
            return problem, initial_values.expand_eta_values(problem, eta_spec.values, data)
        path = self._recorder.resolve_input_path(resolve_path(self._directory, eta_spec.file))
        problem, etas = initial_values.load_eta_file(problem, path, data)
        self._recorder.add_notices(*problem.notices)
        return problem, etas

    def record_result(self, problem: Problem, result: SubproblemResult) -> None:
        """Store the seeds, simulated data and MSFO contents that later problems may read."""
        self.seeds = result.seeds or self.seeds
        self._previous_data = result.simulated_data or self._previous_data
        for step, estimation in zip(problem.estimations, result.estimations, strict=False):
            if step.msfo:
                path = resolve_path(self._directory, step.msfo)
                self._specifications[path] = ModelSpecification.build_from_problem(
                    problem, estimation.estimates, estimation.individuals, step
                )
