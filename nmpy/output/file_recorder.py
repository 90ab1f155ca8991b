"""Writes a run's listing, side files, tables and model specification files incrementally."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from nmpy.common.errors import Diagnostic, InputError, NmpyError, Position, RunError
from nmpy.control.files import resolve_path
from nmpy.data.dataset import Dataset
from nmpy.model.problem import ControlStream, Problem
from nmpy.output import digests, listing, side_files, xml
from nmpy.output.directory import RUN_SUFFIXES, OutputDirectory, WriteError, resolve_parent
from nmpy.output.file_references import (
    FileReference,
    FileRole,
    find_included_files,
    find_possible_inputs,
    iter_input_files,
    iter_output_files,
    list_side_file_suffixes,
)
from nmpy.output.listing.layout import format_banner, join_lines
from nmpy.output.listing_header import LISTING_SUFFIXES, is_listing
from nmpy.output.manifest import RunOutcome
from nmpy.output.msf import ModelSpecification, format_specification
from nmpy.output.recorder import RunObserver, RunRecorder
from nmpy.output.scatter import render_scatterplots
from nmpy.output.tables import TableFormatter, format_listing_table, select_output_steps
from nmpy.results.subproblem import SubproblemResult

_CONTROL_SUFFIXES = (".ctl", ".mod")


@dataclass(frozen=True)
class OutputPolicy:
    """The caller's options for replacing the files of a previous run."""

    is_evaluation: bool = False  # the caller disabled the search, so this run does not supersede a fit
    estimates_path: Path | None = None  # the input of --at
    always_writes_listing: bool = False  # for callers that read the listing and ignore the exit code


class FileRecorder(RunRecorder):
    """A context manager that publishes the output files on exit, with any error in the listing."""

    def __init__(
        self,
        control: Path,
        text: str,
        listing_path: Path | None,
        observer: RunObserver,
        policy: OutputPolicy | None = None,
    ) -> None:
        super().__init__(observer)
        self._policy = policy or OutputPolicy()
        self._digests: dict[str, str] = {}
        self._control, self._control_text = control, text
        self.listing = listing_path or control.with_suffix(".lst")
        self._root, self._stem = control.parent, control.stem
        self._xml_path, self._cpu_path = control.with_suffix(".xml"), control.with_suffix(".cpu")
        self._output_directory = OutputDirectory(control, self.listing, self.add_notices)
        self._start_time, self._cpu_start = datetime.now().astimezone(), time.process_time()
        self._roles: dict[Path, FileRole] = {}
        self._table_formatters: dict[int, list[TableFormatter]] = {}  # by problem
        self._incomplete_paths: set[Path] = set()  # the current problem's tables and WRITE files
        self._msfo_names: dict[str, None] = {}  # the names of those written, in order
        self._result_count = self._estimation_count = 0

    def __enter__(self) -> "FileRecorder":
        # Passing run1.csv or run1.xml as the control stream must not delete the results of run1.ctl.
        if self._control.suffix in RUN_SUFFIXES.split() or not re.search(
            r"(?mi)^\W*(\$|INCLUDE)", self._control_text
        ):
            raise InputError(Diagnostic("this is not a control stream", Position(str(self._control))))
        self._check_listing_path()
        self._output_directory.__enter__()
        return self

    def _check_listing_path(self) -> None:
        """`nmpy run *.ctl` passes a second control stream as the listing."""
        path, suffix = self.listing, self.listing.suffix.lower()
        if suffix in LISTING_SUFFIXES and suffix != self._control.suffix.lower():
            return
        if suffix in _CONTROL_SUFFIXES:
            cause = f"{suffix} is the extension of a control stream"
        elif path.is_file() and path.stat().st_size and not is_listing(path):
            cause = "it exists and is not a listing"
        else:
            return
        hint = "The second argument is the listing to write. Run one control stream at a time."
        raise InputError(Diagnostic(f"cannot write the listing to {path}: {cause}", hint=hint))

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                self._publish_run(None)
            elif isinstance(error, WriteError) or not (self._result_count or isinstance(error, Exception)):
                self.observer.handle_notice(Diagnostic("No file was written or changed."))
            else:
                with suppress(NmpyError, OSError):  # the first failure is the one to report
                    self._publish_failed_run(error)
        finally:
            self._output_directory.__exit__()

    def begin_run(self, stream: ControlStream) -> None:
        self.plan_outputs(stream)
        self._output_directory.check_writable()
        self._digests[digests.MODEL_KEY] = digests.compute_model_digest(self._control, self._control_text)

    def plan_outputs(self, stream: ControlStream) -> None:
        """Raise InputError for an invalid output name or format. Creates and modifies no file."""
        for path in find_included_files(self._control_text, self._root):
            self._output_directory.protect_input(path, "an included file")
        if self._policy.estimates_path:
            self._output_directory.register_input(self._policy.estimates_path)
        written: set[Path] = set()
        for problem in stream.problems:
            for file in iter_input_files(problem, self._root):
                if resolve_parent(file.path) in written:
                    continue
                if file.role is FileRole.DATA:
                    self._output_directory.protect_input(file.path, file.role.value)
                self._output_directory.register_input(file.path)
            written.update(resolve_parent(file.path) for file in iter_output_files(problem, self._root))
        self._reserve_file(FileReference(self.listing, FileRole.LISTING))
        for problem in stream.problems:
            side_files.check_formats(problem)
            for suffix in list_side_file_suffixes(problem):
                self._reserve_file(FileReference(self._root / (self._stem + suffix), FileRole.SIDE_FILE))
            self._table_formatters[problem.number] = [
                TableFormatter(table, n) for n, table in enumerate(problem.tables, 1)
            ]
            for table in problem.tables:
                if table.file:
                    path = resolve_path(self._root, table.file)
                    if table.forward and resolve_parent(path) not in self._roles:
                        self._output_directory.reserve_output(path, table.position, persistent=True)
                    self._reserve_file(FileReference(path, FileRole.TABLE, table.position))
            for file in iter_output_files(problem, self._root):
                self._reserve_file(file)

    def resolve_input_path(self, path: Path) -> Path:
        if temporary_file := self._output_directory.get_temporary_file(path):
            return temporary_file
        self._output_directory.register_input(path)
        return path

    def begin_problem(self, problem: Problem, data: Dataset) -> None:
        data_path = self.resolve_input_path(resolve_path(self._root, problem.data.file))
        self._digests |= digests.compute_data_digests(problem.number, data_path, data)
        self._append_text(self.listing, [listing.format_problem_summary(problem, data)])

    def record_subproblem(self, problem: Problem, data: Dataset, result: SubproblemResult) -> None:
        first_table = self._estimation_count + 1
        self._append_text(self.listing, [listing.format_subproblem(problem, result, first_table)])
        self._append_text(self._xml_path, [xml.format_subproblem(problem, data, result, first_table)])
        for name, text in side_files.format_side_files(problem, result, self._stem, first_table):
            self._reserve_file(FileReference(path := resolve_path(self._root, name), FileRole.SIDE_FILE))
            self._append_text(path, [text])
        self._write_specifications(problem, result)
        self._estimation_count += len(result.estimations)
        self._result_count += 1
        self._write_tables(problem, data, result)
        self._append_text(self.listing, _format_tables_and_plots(problem, data, result))
        for name, text in result.write_output.items():
            if name:
                self._incomplete_paths.add(path := resolve_path(self._root, name))
                self._append_text(path, [text])

    def end_problem(self) -> None:
        self._incomplete_paths.clear()

    def _reserve_file(self, file: FileReference) -> None:
        path = resolve_parent(file.path)
        if path not in self._roles:
            self._output_directory.reserve_output(
                path, file.position, persistent=file.role is FileRole.SPECIFICATION
            )
        if (role := self._roles.setdefault(path, file.role)) is not file.role:
            message = f"{path.name} would be both {role.value} and {file.role.value}"
            raise InputError(Diagnostic(message, file.position, "Give one of them another name."))

    def _append_text(self, path: Path, chunks: Iterable[str]) -> None:
        self._output_directory.write_file(path, map(_encode_text, chunks), append=True)

    def _write_specifications(self, problem: Problem, result: SubproblemResult) -> None:
        for step, estimation in zip(problem.estimations, result.estimations, strict=False):
            if step.msfo:
                specification = ModelSpecification.build_from_problem(
                    problem, estimation.estimates, estimation.individuals, step
                )
                text = format_specification(specification)
                self._output_directory.write_file(resolve_path(self._root, step.msfo), [text.encode()])
                self._msfo_names[step.msfo] = None

    def _write_tables(self, problem: Problem, data: Dataset, result: SubproblemResult) -> None:
        for number, table in select_output_steps(problem.tables, result):
            if not table.file:
                continue
            path = resolve_path(self._root, table.file)
            if table.forward and not self._output_directory.get_temporary_file(path):
                self._output_directory.copy_previous_content(path)
            appends = path in self._incomplete_paths or (
                table.forward and self._output_directory.get_temporary_file(path) is not None
            )
            self._incomplete_paths.add(path)
            file = self._table_formatters[problem.number][number - 1]
            self._output_directory.write_file(
                path, file.format_subproblem(result.columns, data.starts, appends=appends), append=appends
            )

    def _publish_failed_run(self, error: BaseException) -> None:
        if not self._result_count:
            if self._output_directory.has_previous_results() and not self._policy.always_writes_listing:
                message = (
                    f"No file was written or changed: the results of {self._stem} are from a previous run."
                )
                self.observer.handle_notice(Diagnostic(message))
                return
            for path in find_possible_inputs(self._control_text, self._root):
                self._output_directory.register_input(path)
        for path in self._incomplete_paths:
            self._output_directory.discard_file(path)
        if isinstance(error, InputError) and not self._output_directory.get_temporary_file(self.listing):
            self._append_text(
                self.listing, [listing.format_input_error(self._control_text, error, self._start_time)]
            )
            self._append_text(self.listing, [listing.format_footer(*self._measure_times())])
            self._output_directory.publish_files(RunOutcome.FAILED)
            return
        cause = "the run was interrupted" if isinstance(error, KeyboardInterrupt) else repr(error)
        self._publish_run(error if isinstance(error, NmpyError) else RunError(Diagnostic(cause)))
        if self._result_count:
            message = f"{self.listing.name} and its side files hold the results so far; no table is partial."
            hint = "".join(f"To resume, use $MSFI {name}." for name in list(self._msfo_names)[-1:])
            self.observer.handle_notice(Diagnostic(message, hint=hint))

    def _publish_run(self, failure: NmpyError | None) -> None:
        start, end = (self._control_text, self.notices, self._start_time), self._measure_times()
        if failure:
            self._append_text(self.listing, [listing.format_run_error(failure)])
            self._output_directory.discard_file(self._xml_path)
            outcome = RunOutcome.PARTIAL if self._result_count else RunOutcome.FAILED
        else:
            self._output_directory.add_header_and_footer(
                self._xml_path, _encode_text(xml.format_header(*start)), _encode_text(xml.format_footer(*end))
            )
            self._append_text(self._cpu_path, [side_files.format_cpu_time(end[0])])
            outcome = RunOutcome.EVALUATION if self._policy.is_evaluation else RunOutcome.COMPLETE
        header = listing.format_header(*start) + digests.format_digests(self._digests)
        self._output_directory.add_header_and_footer(
            self.listing, _encode_text(header), _encode_text(listing.format_footer(*end))
        )
        self._output_directory.publish_files(outcome)

    def _measure_times(self) -> tuple[float, datetime]:
        return time.process_time() - self._cpu_start, datetime.now().astimezone()


def _format_tables_and_plots(problem: Problem, data: Dataset, result: SubproblemResult) -> Iterator[str]:
    method = result.estimations[-1].method if result.estimations else ""
    if tables := [
        (number, table) for number, table in select_output_steps(problem.tables, result) if table.printed
    ]:
        yield join_lines(format_banner(method, "TABLES OF DATA AND PREDICTIONS"))
    for number, table in tables:
        yield from format_listing_table(table, number, result.columns, data.starts, problem.listing_digits)
    if plots := [plot for _, plot in select_output_steps(problem.scatters, result)]:
        yield join_lines(format_banner(method, "SCATTERS"))
    for plot in plots:
        yield from render_scatterplots(plot, result.columns, data.starts, data.observed)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="replace")
