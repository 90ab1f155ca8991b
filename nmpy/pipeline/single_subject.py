"""Single-subject data, in which ETA is the residual error, converted to a population without ETAs."""

from dataclasses import replace

import numpy as np

from nmpy.data.dataset import Dataset
from nmpy.data.individuals import GENERATED_ID
from nmpy.estimation.classical.record_scores import compute_record_objectives
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Draw,
    Expression,
    If,
    Operation,
    Statement,
    Symbol,
    SymbolKind,
    While,
    Write,
)
from nmpy.model.problem import Problem
from nmpy.results.estimation import EstimationResult, IndividualEstimates
from nmpy.results.parameters import Estimates

_CONVERTED_KINDS = {SymbolKind.ETA: SymbolKind.EPS, SymbolKind.OMEGA: SymbolKind.SIGMA}


def convert_problem(problem: Problem) -> Problem:
    """Return `problem` with its ETAs as EPSs and its OMEGA as SIGMA."""
    code = replace(problem.code, pk=_convert_block(problem.code.pk), error=_convert_block(problem.code.error))
    prior = problem.prior and replace(problem.prior, omegas=(), sigmas=problem.prior.omegas)
    return replace(problem, code=code, omegas=(), sigmas=problem.omegas, prior=prior)


def convert_dataset(dataset: Dataset) -> Dataset:
    """Merge NM-TRAN's individual records into one subject, as L2 groups, so that amounts carry over."""
    if dataset.events is None:
        return dataset
    individuals = np.repeat(np.arange(dataset.subject_count), np.diff(dataset.starts))
    values = np.column_stack([individuals, dataset.values])
    return replace(dataset, labels=("L2", *dataset.labels), values=values, starts=dataset.starts[[0, -1]])


def swap_omega_and_sigma(estimates: Estimates) -> Estimates:
    """Convert estimates between the control stream's form and the engine's, in either direction."""
    return Estimates(estimates.theta, omega=estimates.sigma, sigma=estimates.omega)


def restore_result(result: EstimationResult, model: EngineModel) -> EstimationResult:
    """Convert `result` to the control stream's form. Flat vectors are the same in both forms."""
    termination = result.termination
    return replace(
        result,
        estimates=swap_omega_and_sigma(result.estimates),
        iterations=tuple(
            replace(iteration, estimates=swap_omega_and_sigma(iteration.estimates))
            for iteration in result.iterations
        ),
        termination=replace(
            termination,
            near_boundary=_rename_sigmas(termination.near_boundary),
            unconverged_parameters=_rename_sigmas(termination.unconverged_parameters),
        ),
        covariance=result.covariance
        and replace(
            result.covariance,
            unidentifiable_parameters=_rename_sigmas(result.covariance.unidentifiable_parameters),
        ),
        individuals=result.individuals
        and _build_individual_records(result.individuals, result.estimates, model),
    )


def _build_individual_records(
    fitted: IndividualEstimates, estimates: Estimates, model: EngineModel
) -> IndividualEstimates:
    """NONMEM lists each individual record with its objective, and with ETAs of zero."""
    ids, objectives, dataset = fitted.ids, fitted.objectives, model.dataset
    if dataset.events is not None:
        _, first_records = np.unique(dataset.values[:, 0], return_index=True)
        objectives = np.add.reduceat(compute_record_objectives(model, estimates), first_records)
        ids = dataset.get_column(GENERATED_ID if GENERATED_ID in dataset.labels else "ID")[first_records]
    count, size = len(ids), len(estimates.sigma)
    return IndividualEstimates(ids, np.zeros((count, size)), np.zeros((count, size, size)), objectives)


def _rename_sigmas(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.replace("SIGMA", "OMEGA") for name in names)


def _convert_block(block: Block) -> Block:
    return tuple(map(_convert_statement, block))


def _convert_statement(statement: Statement) -> Statement:
    match statement:
        case Assign(_, value):
            return replace(statement, value=_convert_expression(value))
        case If(condition, then, otherwise):
            return replace(
                statement,
                condition=_convert_expression(condition),
                then=_convert_block(then),
                otherwise=_convert_block(otherwise),
            )
        case While(condition, body):
            return replace(statement, condition=_convert_expression(condition), body=_convert_block(body))
        case Write(_, items):
            return replace(
                statement,
                items=tuple(item if isinstance(item, str) else _convert_expression(item) for item in items),
            )
        case Draw("SIMETA"):
            return replace(statement, routine="SIMEPS")
    return statement


def _convert_expression(expression: Expression) -> Expression:
    if isinstance(expression, Operation):
        return Operation(expression.name, tuple(map(_convert_expression, expression.operands)))
    if isinstance(expression, Symbol) and expression.kind in _CONVERTED_KINDS:
        return Symbol(
            _CONVERTED_KINDS[expression.kind], _CONVERTED_KINDS[expression.kind].name, expression.indices
        )
    return expression
