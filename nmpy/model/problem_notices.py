"""Notices about control streams that are valid but probably unintended."""

from collections.abc import Iterator

from nmpy.common.errors import Diagnostic
from nmpy.control.stream import ProblemRecords
from nmpy.model.parameters import ProblemParameters
from nmpy.model.problem import Problem
from nmpy.model.records.priors import PRIOR_VALUE_RECORDS
from nmpy.model.semantic.context import CheckedModel


def find_problem_notices(
    problem: Problem, parameters: ProblemParameters, model: CheckedModel, source: ProblemRecords
) -> tuple[Diagnostic, ...]:
    """Return the distinct notices of `problem`. Only the first problem includes those of the code."""
    notices = (
        *(model.notices if problem.number == 1 else ()),
        *_find_initial_estimate_notices(parameters),
        *_find_unused_parameters(problem, model),
        *_find_missing_doses(problem),
        *_find_ineffective_options(problem, source),
    )
    return tuple(dict.fromkeys(notices))


def _find_initial_estimate_notices(parameters: ProblemParameters) -> Iterator[Diagnostic]:
    yield from parameters.omegas.notices + parameters.sigmas.notices
    for position in parameters.omitted_positions:
        yield Diagnostic("an initial estimate is omitted, so nmpy uses a default", position)


def _find_unused_parameters(problem: Problem, model: CheckedModel) -> Iterator[Diagnostic]:
    """Report unused parameters, except fixed ones: users fix a parameter to disable part of a model."""
    hint = "Use it, or fix it: the data cannot identify it."
    for number, theta in enumerate(problem.thetas, start=1):
        if not theta.fixed and number not in model.thetas:
            yield Diagnostic(f"the code does not use THETA({number})", theta.position, hint)
    for name, blocks, used in (("ETA", problem.omegas, model.etas), ("EPS", problem.sigmas, model.epsilons)):
        for block in blocks:
            for number in range(block.start + 1, block.start + block.size + 1):
                if not block.fixed and number not in used:
                    yield Diagnostic(f"the code does not use {name}({number})", block.position, hint)


def _find_missing_doses(problem: Problem) -> Iterator[Diagnostic]:
    has_doses = any(item.label in ("AMT", "RATE") and not item.dropped for item in problem.input.items)
    has_initial_amounts = any(name in ("A_0", "A_U") for name, _ in problem.code.arrays)
    if problem.kinetics and problem.kinetics.transfers and not has_doses and not has_initial_amounts:
        hint = "Name the column of doses AMT, or DOSE=AMT."
        yield Diagnostic("$INPUT has no AMT, so the compartments stay empty", problem.input.position, hint)


def _find_ineffective_options(problem: Problem, source: ProblemRecords) -> Iterator[Diagnostic]:
    if not problem.prior and not problem.msfi:
        for record in source.find_records(*PRIOR_VALUE_RECORDS)[:1]:
            yield Diagnostic(f"${record.name} has no effect without $PRIOR NWPRI", record.position)
    for step in problem.estimations:
        if problem.prior and step.no_prior and step.em.auto and step.method.spec.options.auto_values:
            yield Diagnostic(
                "this step leaves out the prior", step.position, "With AUTO=1, it needs NOPRIOR=0."
            )
    for step in problem.estimations[:1]:
        if step.keeps_etas and not source.find_records("ETAS", "PHIS", "MSFI"):
            yield Diagnostic("FNLETA=2 without $ETAS, $PHIS or $MSFI leaves every ETA at 0", step.position)
    if not source.find_records("ESTIMATION", "MSFI"):
        for record in source.find_records("COVARIANCE")[:1]:
            yield Diagnostic("$COVARIANCE has no effect without $ESTIMATION", record.position)
    written_files = set()
    for table in problem.tables:
        for name in table.ignored_options:
            yield Diagnostic(f"{name} has no effect here", table.position, "Move it to the first $TABLE.")
        if not table.printed and not table.file:
            yield Diagnostic("this table has NOPRINT and no FILE, so it is never written", table.position)
        if table.file and table.file in written_files and not table.forward:
            yield Diagnostic(f"this table replaces an earlier one in {table.file}", table.position)
        written_files.add(table.file)
