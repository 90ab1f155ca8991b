"""The result of a run, as `nmpy.run` and `nmpy.read` return it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path

import pandas as pd

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic
from nmpy.data.dataset import Dataset
from nmpy.model.problem import Problem
from nmpy.results import dataframes
from nmpy.results.estimation import EstimationResult, Status
from nmpy.results.parameters import collect_parameter_labels
from nmpy.results.subproblem import SubproblemResult


@dataclass(frozen=True)
class ProblemResult:
    """The data counts, parameter labels and subproblem results of one $PROBLEM."""

    number: int
    title: str
    subproblems: tuple[SubproblemResult, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # by parameter name
    record_count: int = 0
    observation_count: int = 0
    subject_count: int = 0

    @classmethod
    def build_from_problem(
        cls, problem: Problem, data: Dataset, subproblems: Iterable[SubproblemResult]
    ) -> "ProblemResult":
        """Consume `subproblems`, discarding their columns, which are as large as the data."""
        return cls(
            number=problem.number,
            title=problem.title,
            subproblems=tuple(replace(subproblem, columns={}, write_output={}) for subproblem in subproblems),
            labels=collect_parameter_labels(problem),
            record_count=len(data.values),
            observation_count=int(data.observed.sum()),
            subject_count=data.subject_count,
        )

    @property
    def estimations(self) -> tuple[EstimationResult, ...]:
        return tuple(result for subproblem in self.subproblems for result in subproblem.estimations)


@dataclass(frozen=True, repr=False)
class RunResult:
    """The DataFrames describe the last estimation step; `step` selects another."""

    name: str
    problems: tuple[ProblemResult, ...]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by the name after FILE=
    control_text: str = ""
    listing: Path | None = None  # None when the run wrote no files
    program: str = "nmpy"  # or NONMEM, with its version
    notices: tuple[Diagnostic, ...] = ()
    inconsistencies: tuple[str, ...] = ()  # between the files that it was read from
    estimate_digits: int = 15  # fewer when read from files, and only 3 from a listing alone
    digests: Mapping[str, str] = field(default_factory=dict)  # of the model and the data, from the listing
    # Returns the conditional estimates if `final.individuals.etas` holds something else, otherwise None.
    eta_resolver: Callable[["RunResult"], Array | None] | None = field(default=None, compare=False)

    @property
    def estimations(self) -> tuple[EstimationResult, ...]:
        """Every estimation step of every problem and subproblem, in the order of the .ext file."""
        return tuple(result for problem in self.problems for result in problem.estimations)

    def step(self, index: int) -> "RunResult":
        """Return the same run with only `estimations[index]`."""
        steps = [
            replace(problem, subproblems=(replace(subproblem, estimations=(result,)),))
            for problem in self.problems
            for subproblem in problem.subproblems
            for result in subproblem.estimations
        ]
        return replace(self, problems=(steps[index],))

    @property
    def final(self) -> EstimationResult:
        return self.estimated_problem.estimations[-1]

    @property
    def ofv(self) -> float:
        return self.final.objective

    @property
    def status(self) -> Status:
        return self.final.termination.status

    @property
    def estimates(self) -> pd.DataFrame:
        """By parameter: label, estimate, se, rse (%), shrinkage (%, of the SD) and fixed."""
        return dataframes.tabulate_estimates(self.final, self.estimated_problem.labels)

    @property
    def covariance(self) -> pd.DataFrame | None:
        """Of the estimated parameters. None when the covariance step failed or did not run."""
        return dataframes.tabulate_covariance(self.final)

    @property
    def etas(self) -> pd.DataFrame | None:
        """By ID: each ETA's conditional estimate, and the subject's contribution to the objective."""
        return dataframes.tabulate_etas(self.final, self._resolved_etas)

    @cached_property
    def _resolved_etas(self) -> Array | None:
        return self.eta_resolver(self) if self.eta_resolver and self.final.individuals else None

    @property
    def iterations(self) -> pd.DataFrame:
        return dataframes.tabulate_iterations(self.final)

    @property
    def estimated_problem(self) -> ProblemResult:
        """The last problem with an estimation step. Raises LookupError if there is none."""
        for problem in reversed(self.problems):
            if problem.estimations:
                return problem
        raise LookupError(f"{self.name} has no estimation step")

    def _format_summary_lines(self) -> list[str]:
        lines = [f"{self.name} ({self.program})"]
        if self.estimations:
            lines += [f"{self.final.method}: {self.status.description}", f"OFV {self.ofv:.3f}"]
        if self.tables:
            lines.append("Tables: " + ", ".join(self.tables))
        return [*lines, *self.inconsistencies]

    def __repr__(self) -> str:
        table = [self.estimates.to_string(na_rep="", float_format=_format_float)] if self.estimations else []
        return "\n".join(self._format_summary_lines() + table)

    def _repr_html_(self) -> str:
        name, *lines = map(escape, self._format_summary_lines())
        table = self.estimates.to_html(na_rep="", float_format=_format_float) if self.estimations else ""
        return f"<p><strong>{name}</strong><br>{'<br>'.join(lines)}</p>{table}"


def _format_float(value: float) -> str:
    return f"{value:.4g}"
