"""Consistency checks across the records of a problem."""

from collections.abc import Iterator

from nmpy.common.errors import InputError
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import make_unsupported_error
from nmpy.model.ir.nodes import Block, Draw, Number, Statement, SymbolKind, iter_statements
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.ir.usage import iter_read_symbols
from nmpy.model.methods import Method
from nmpy.model.problem import Problem


def check_problem(problem: Problem, previous: Problem | None, errors: ErrorCollector) -> None:
    """Add to `errors` each conflict between the steps, parameters and code of `problem`."""
    for error in (
        *_check_estimation(problem),
        *_check_simulation(problem, previous),
        *_check_eta_level(problem),
    ):
        errors.add_exception(error)


def _check_estimation(problem: Problem) -> Iterator[InputError]:
    if not problem.estimations:
        return
    position = problem.estimations[0].position
    if problem.simulation and problem.simulation.only:
        yield make_input_error("$ESTIMATION cannot be used together with ONLYSIMULATION", position)
    if problem.has_unconstrained_etas and any(
        step.method is not Method.CONDITIONAL for step in problem.estimations
    ):
        yield make_unsupported_error(
            "any method but METHOD=1 with unconstrained ETAs (every OMEGA 1E6 FIX)",
            problem.omegas[0].position,
        )
    if problem.single_subject and problem.input.has_l1_label:
        yield make_unsupported_error("estimation from single-subject data with L1", problem.input.position)


def _check_simulation(problem: Problem, previous: Problem | None) -> Iterator[InputError]:
    simulation = problem.simulation
    if not simulation:
        return
    position = simulation.position
    if simulation.true_values == "FINAL" and not problem.msfi:
        yield make_input_error("TRUE=FINAL needs $MSFI", position)
    if simulation.true_values == "PRIOR" and not problem.prior:
        yield make_input_error("TRUE=PRIOR needs $PRIOR", position)
    if not previous and any(source.seed == -1 for source in simulation.sources):
        yield make_input_error(
            "the seed -1 continues a source, but no problem comes before this one", position
        )
    for draw in iter_statements(problem.code.pk + problem.code.error):
        if isinstance(draw, Draw) and draw.source > len(simulation.sources):
            hint = "Add one to $SIMULATION, such as (67890 UNIFORM)."
            yield make_input_error(f"there is no random source {draw.source}", draw.position, hint)


def _check_eta_level(problem: Problem) -> Iterator[InputError]:
    """In single-subject data an ETA is a residual error, drawn for each record, so no parameter has one."""
    if not problem.single_subject:
        return
    code = problem.code
    candidates: Block = tuple(iter_statements(code.pk + code.des))
    has_id = any(item.label == "ID" and not item.dropped for item in problem.input.items)
    if problem.simulation and has_id and not problem.kinetics:
        candidates += tuple(
            statement
            for statement in iter_assignments(code.error)
            if statement.target.name not in ("Y", "DV")
        )
    if statement := next(
        (candidate for candidate in candidates if _uses_random_eta(candidate, problem)), None
    ):
        message = "without EPS or $SIGMA the data are single-subject data, so this ETA is a residual error"
        hint = (
            "For one ETA per ID, add $SIGMA 0 FIX. "
            "For a residual error, use the ETA only in the statement that assigns Y."
        )
        yield make_input_error(message, statement.position, hint)


def _uses_random_eta(statement: Statement, problem: Problem) -> bool:
    """Return whether `statement` reads an ETA with a nonzero variance."""
    constant = {
        Number(block.start + row + 1)
        for block in problem.omegas
        for row in range(block.size)
        if block.initial[row][row] == 0
    }
    return any(
        symbol.kind is SymbolKind.ETA and symbol.indices[0] not in constant
        for symbol in iter_read_symbols((statement,))
    )
