"""Initial values from previous results: parameters through $MSFI, and ETAs through $ETAS or $PHIS."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.files import resolve_path
from nmpy.data.dataset import Dataset
from nmpy.model import load_stream
from nmpy.model.ir.nodes import Number, SymbolKind
from nmpy.model.ir.usage import iter_read_symbols
from nmpy.model.problem import Problem
from nmpy.output.directory import resolve_parent
from nmpy.output.listing_header import LISTING_SUFFIXES, extract_control_stream, find_output_names
from nmpy.output.msf import ModelSpecification, read_specification
from nmpy.results.initial_estimates import replace_initial_estimates, validate_estimates

_RERUN_HINT = "Run the model that wrote it with nmpy, or put its estimates into $THETA, $OMEGA and $SIGMA."


def load_specification(path: Path, position: Position | None) -> tuple[ModelSpecification, list[Diagnostic]]:
    """Return the contents of the model specification file `path`, and any notices.

    For a file written by NONMEM, the estimates come from the .ext file of its run. Raises InputError at
    `position` if the file is missing or cannot be reconstructed.
    """
    if not path.is_file():
        raise InputError(Diagnostic(f"the model specification file {path} does not exist", position))
    if specification := read_specification(path):
        return specification, []
    from nmpy.output.reading import read_estimates  # imports pandas

    listing = _find_source_listing(path, position)
    stream = load_stream(listing, extract_control_stream(listing))
    problem, ext = stream.problems[-1], listing.with_suffix(".ext")
    last_msfo = problem.estimations[-1].msfo if problem.estimations else None
    if (
        problem.msfi
        or not last_msfo
        or resolve_path(path.parent, last_msfo).name != path.name
        or not ext.is_file()
    ):
        cause = f"nmpy cannot read NONMEM's {path.name}, nor rebuild it from {listing.name} and {ext.name}"
        raise InputError(Diagnostic(cause, position, _RERUN_HINT))
    final = validate_estimates(problem, read_estimates(ext), Position(str(ext)))
    notice = f"nmpy cannot read NONMEM's {path.name}, so the estimates come from {ext.name}, to six digits"
    return ModelSpecification.build_from_problem(problem, final, step=problem.estimations[-1]), [
        Diagnostic(notice, position)
    ]


def _find_source_listing(path: Path, position: Position | None) -> Path:
    listings = [
        file
        for file in sorted(path.parent.iterdir())
        if file.suffix.lower() in LISTING_SUFFIXES and file.is_file()
        for names in [find_output_names(extract_control_stream(file), "MSFO?")]
        if resolve_parent(path) in {resolve_parent(resolve_path(path.parent, name)) for name in names}
    ]
    if len(listings) == 1:
        return listings[0]
    description = (
        " and ".join(file.name for file in listings) + " name" if listings else "no listing here names"
    )
    raise InputError(
        Diagnostic(f"nmpy did not write {path.name}, and {description} it as MSFO", position, _RERUN_HINT)
    )


def apply_specification(
    problem: Problem, specification: ModelSpecification, position: Position | None
) -> Problem:
    """Return `problem` with the parameters of `specification` and its final estimates as initial values."""
    declared = replace(
        problem, thetas=specification.thetas, omegas=specification.omegas, sigmas=specification.sigmas
    )
    steps = tuple(
        replace(step, max_evaluations=specification.max_evaluations) if step.max_evaluations is None else step
        for step in problem.estimations
    )
    declared = replace(declared, estimations=steps)
    _check_indices(declared, position)
    simulation = problem.simulation
    # With several subproblems, NONMEM also uses the final estimates.
    if not (simulation and simulation.true_values == "INITIAL" and simulation.subproblems <= 1):
        return replace_initial_estimates(
            declared, validate_estimates(declared, specification.final, position)
        )
    explanation = (
        "without TRUE=FINAL, $SIMULATION uses the initial estimates of the run that wrote the $MSFI file"
    )
    if not simulation.only:
        message = f"{explanation}; nmpy supports that only with ONLYSIMULATION"
        raise InputError(Diagnostic(message, simulation.position, "You probably want TRUE=FINAL."))
    return replace(declared, notices=(*problem.notices, Diagnostic(explanation, simulation.position)))


def _check_indices(problem: Problem, position: Position | None) -> None:
    """Check the code's parameter indices, whose limits were unknown when the code was parsed."""
    code = problem.code
    counts = {
        SymbolKind.THETA: len(problem.thetas),
        SymbolKind.ETA: problem.eta_count,
        SymbolKind.EPS: problem.eps_count,
    }
    counts |= {SymbolKind.OMEGA: problem.eta_count, SymbolKind.SIGMA: problem.eps_count}
    for symbol in iter_read_symbols(code.all_statements):
        for index in symbol.indices if symbol.kind in counts else ():
            if isinstance(index, Number) and index.value > (count := counts[symbol.kind]):
                message = f"the code uses {symbol.kind.name}({index.value:g}), but this file has only {count}"
                raise InputError(Diagnostic(message, position))


def expand_eta_values(problem: Problem, values: tuple[float, ...], data: Dataset) -> Array:
    """Return `values` for every subject, padded with zeros to shape (subjects, ETAs)."""
    etas = np.zeros((data.subject_count, problem.eta_count))
    etas[:, : len(values)] = values[: problem.eta_count]
    return etas


def load_eta_file(problem: Problem, path: Path, data: Dataset) -> tuple[Problem, Array]:
    """Return `problem` with `are_phis` set, and the ETAs in `path` matched by ID, shape (subjects, ETAs)."""
    from nmpy.output.reading import read_etas  # imports pandas

    assert problem.initial_etas
    eta_spec = problem.initial_etas
    individuals = read_etas(path, eta_spec.table_number)
    ids = data.get_column("ID")[data.starts[:-1]]
    if np.array_equal(ids, individuals.ids):  # IDs may repeat, so prefer matching by row index
        rows = np.arange(len(ids))
    else:
        row_by_id = {subject: row for row, subject in enumerate(individuals.ids.tolist())}
        rows = np.array([row_by_id.get(subject, -1) for subject in ids.tolist()])
    etas = np.zeros((len(ids), problem.eta_count))
    common_eta_count = min(problem.eta_count, individuals.etas.shape[1])
    etas[rows >= 0, :common_eta_count] = individuals.etas[rows[rows >= 0], :common_eta_count]
    notices = problem.notices
    if missing_count := int((rows < 0).sum()):
        message = f"{path.name} lacks {missing_count} of the {len(ids)} subjects; their values are 0"
        notices += (Diagnostic(message, eta_spec.position),)
    eta_spec = replace(eta_spec, are_phis=individuals.mu_values is not None)
    return replace(problem, initial_etas=eta_spec, notices=notices), etas
