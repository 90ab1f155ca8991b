"""The recorder of a run that writes no files."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.files import resolve_path
from nmpy.data.dataset import Dataset
from nmpy.model.problem import ControlStream, Problem
from nmpy.model.steps import TableSpec
from nmpy.output.recorder import RunRecorder
from nmpy.output.tables import select_output_steps, select_table_records
from nmpy.results.subproblem import SubproblemResult


class MemoryRecorder(RunRecorder):
    """Stores the tables as DataFrames in full precision."""

    def begin_run(self, stream: ControlStream) -> None:
        self._directory = stream.path.parent
        self._sections: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def resolve_input_path(self, path: Path) -> Path:
        if any(resolve_path(self._directory, name) == path for name in self._sections):
            message = f"a later problem reads the table {path.name}, so this run must write its files"
            raise InputError(Diagnostic(message))
        return path

    def begin_problem(self, problem: Problem, data: Dataset) -> None:
        for number, table in enumerate(problem.tables, 1):
            if not table.forward:
                self._sections.pop(_get_table_name(table, number), None)

    def record_subproblem(self, problem: Problem, data: Dataset, result: SubproblemResult) -> None:
        for number, table in select_output_steps(problem.tables, result):
            records = select_table_records(table, result.columns, data.starts)
            columns = {item.label: result.columns[item.key][records] for item in table.items}
            self._sections[_get_table_name(table, number)].append(pd.DataFrame(columns))

    def end_problem(self) -> None:
        """Do nothing: tables in memory need no finalization."""

    def collect_tables(self) -> Mapping[str, pd.DataFrame]:
        """Return the tables by file name or "TABLE n", with subproblems concatenated."""
        return {name: pd.concat(sections, ignore_index=True) for name, sections in self._sections.items()}


def _get_table_name(table: TableSpec, number: int) -> str:
    return table.file or f"TABLE {number}"
