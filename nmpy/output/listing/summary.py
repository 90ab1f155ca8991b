"""The problem summary in the listing: data counts, initial estimates and requested steps."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from nmpy.data.dataset import Dataset
from nmpy.model.parameters import Theta, VarianceBlock
from nmpy.model.problem import Problem
from nmpy.output.listing.layout import format_flag, join_lines, wrap_cells
from nmpy.results.fortran import format_number, format_numbers

_INFINITE_BOUND = 1e6
_INITIAL_FORMAT = "E11.4"


def format_problem_summary(problem: Problem, data: Dataset) -> str:
    """Return the section of the listing that precedes the results of `problem`."""
    lines = ["", f" PROBLEM NO.: {problem.number:9d}", f" {problem.title}", *_format_data_lines(data)]
    lines.append(f"0LENGTH OF THETA: {len(problem.thetas):3d}")
    named_blocks = (("OMEGA", problem.omegas), ("SIGMA", problem.sigmas))
    variances = {name: blocks for name, blocks in named_blocks if blocks}
    for name, blocks in variances.items():
        lines += _format_structure_lines(name, blocks)
    lines += _format_theta_lines(problem.thetas)
    for name, blocks in variances.items():
        lines += _format_variance_lines(name, blocks)
    return join_lines([*lines, *_format_simulation_lines(problem), *_format_step_lines(problem)])


def _format_data_lines(data: Dataset) -> Iterator[str]:
    yield f" NO. OF DATA RECS IN DATA SET: {len(data.values):8d}"
    yield f" NO. OF DATA ITEMS IN DATA SET: {len(data.labels):3d}"
    yield "0LABELS FOR DATA ITEMS:"
    yield " " + " ".join(data.labels)
    yield ""
    yield f" TOT. NO. OF OBS RECS: {int(data.observed.sum()):8d}"
    yield f" TOT. NO. OF INDIVIDUALS: {data.subject_count:8d}"


def _is_simple_diagonal(blocks: Sequence[VarianceBlock]) -> bool:
    """Return whether `blocks` are diagonal, and either all fixed or all estimated."""
    return all(block.size == 1 and not block.same and block.fixed == blocks[0].fixed for block in blocks)


def _enumerate_blocks(blocks: Sequence[VarianceBlock]) -> Iterator[tuple[int, VarianceBlock]]:
    """A SAME block has the number of the block that it repeats."""
    return zip(accumulate(int(not block.same) for block in blocks), blocks, strict=True)


def _format_structure_lines(name: str, blocks: Sequence[VarianceBlock]) -> Iterator[str]:
    if _is_simple_diagonal(blocks):
        yield f"0{name} HAS SIMPLE DIAGONAL FORM WITH DIMENSION: {len(blocks):3d}"
    else:
        yield f"0{name} HAS BLOCK FORM:"
        for number, block in _enumerate_blocks(blocks):
            yield from ("  0" * block.start + f"{number:3d}" * (row + 1) for row in range(block.size))
    yield f"0DEFAULT {name} BOUNDARY TEST OMITTED:    NO"


def _format_theta_lines(thetas: Sequence[Theta]) -> Iterator[str]:
    if not thetas:
        return
    yield "0INITIAL ESTIMATE OF THETA:"
    yield " LOWER BOUND    INITIAL EST    UPPER BOUND"
    for theta in thetas:
        lower = theta.lower if math.isfinite(theta.lower) else -_INFINITE_BOUND
        upper = theta.upper if math.isfinite(theta.upper) else _INFINITE_BOUND
        values = [theta.initial] * 3 if theta.fixed else [lower, theta.initial, upper]
        yield " " + "    ".join(format_numbers(values, _INITIAL_FORMAT))


def _format_variance_lines(name: str, blocks: Sequence[VarianceBlock]) -> Iterator[str]:
    yield f"0INITIAL ESTIMATE OF {name}:"
    if _is_simple_diagonal(blocks):
        yield from _format_triangle_lines(np.diag([block.initial[0][0] for block in blocks]).tolist(), 0)
        if blocks[0].fixed:
            yield f"0{name} CONSTRAINED TO BE THIS INITIAL ESTIMATE"
        return
    yield " BLOCK SET NO.   BLOCK".ljust(90) + "FIXED"
    for number, block in _enumerate_blocks(blocks):
        if not block.same:
            yield format_flag(f"{number:9d}", block.fixed, 94)
            yield from _format_triangle_lines(block.initial, 17)


def _format_triangle_lines(matrix: Sequence[Sequence[float]], indent: int) -> Iterator[str]:
    for count, row in enumerate(matrix, 1):
        cells = [format_number(value, _INITIAL_FORMAT) + "  " for value in row[:count]]
        yield from map(str.rstrip, wrap_cells(" " * indent, cells, 10))


def _format_simulation_lines(problem: Problem) -> Iterator[str]:
    if not (simulation := problem.simulation):
        return
    yield "0SIMULATION STEP OMITTED:    NO"
    yield format_flag(" OBJ FUNC EVALUATED:", not simulation.only, 31)
    for number, source in enumerate(simulation.sources, 1):
        kind = "UNIFORM" if source.uniform else "NORMAL"
        yield f" SOURCE {number:3d}:"
        yield f"   SEED1: {source.seed:13d}   SEED2: {source.second_seed:13d}   PSEUDO-{kind}"
    if simulation.subproblems:
        yield f" NUMBER OF SUBPROBLEMS: {simulation.subproblems:8d}"


def _format_step_lines(problem: Problem) -> Iterator[str]:
    if covariance := problem.covariance:
        yield "0COVARIANCE STEP OMITTED:        NO"
        if covariance.matrix:
            yield f" {covariance.matrix} MATRIX SUBSTITUTED:          YES"
        yield format_flag(" EIGENVLS. PRINTED:", covariance.print_eigenvalues, 35)
        yield format_flag(" COMPRESSED FORMAT:", covariance.compress, 35)
    if problem.tables:
        yield from ("0TABLES STEP OMITTED:    NO", f" NO. OF TABLES: {len(problem.tables):11d}")
    for number, table in enumerate(problem.tables, 1):
        yield from (f"0-- TABLE {number:3d} --", format_flag(" PRINTED:", table.printed, 27))
        yield from ("0USER-CHOSEN ITEMS:", " " + " ".join(item.label for item in table.items))
    if problem.scatters:
        yield "0SCATTERPLOT STEP OMITTED:    NO"
    if problem.kinetics:
        names = " ".join(compartment.name for compartment in problem.kinetics.compartments)
        yield f"0COMPARTMENTS (ADVAN{problem.kinetics.advan}): {names}"
