"""Reads a problem's parameters and reconciles them with its code."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from nmpy.common.errors import Position
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import make_unsupported_error
from nmpy.control.records import ControlRecord
from nmpy.control.stream import ProblemRecords
from nmpy.model.ir.nodes import Code, Number, Symbol, SymbolKind
from nmpy.model.parameters import ParameterDeclarations, ProblemParameters, VarianceBlock
from nmpy.model.records.priors import add_prior
from nmpy.model.records.thetas import read_thetas
from nmpy.model.records.variances import DEFAULT_VARIANCE, read_variances
from nmpy.model.semantic.context import CheckedModel, CodeContext


def read_parameters(source: ProblemRecords, prior: ControlRecord | None) -> ProblemParameters:
    """Return the declared parameters and prior; none with $MSFI. Raises InputError for invalid records."""
    if source.find_records("MSFI"):
        if conflicting := source.find_records("THETA", "OMEGA", "SIGMA"):
            raise make_input_error(
                f"${conflicting[0].name} cannot be used together with $MSFI", conflicting[0].position
            )
        if prior and source.find_records("ESTIMATION"):
            raise make_unsupported_error(
                "$PRIOR with $MSFI", prior.position, "Give the initial estimates in the records."
            )
        return ProblemParameters(ParameterDeclarations(), ParameterDeclarations(), ParameterDeclarations())
    errors = ErrorCollector()
    with errors.collect_errors():
        thetas = read_thetas(source.find_records("THETA"))
    with errors.collect_errors():
        omegas = read_variances(source.find_records("OMEGA"))
    with errors.collect_errors():
        sigmas = read_variances(source.find_records("SIGMA"))
    errors.raise_errors()
    parameters = ProblemParameters(thetas, omegas, sigmas)
    return add_prior(parameters, prior, source) if prior else parameters


def add_parameter_counts(
    context: CodeContext, parameters: ProblemParameters, *, can_omit_variances: bool
) -> CodeContext:
    """Return `context` with the counts and names of `parameters`.

    If `can_omit_variances`, the code may use ETAs without any $OMEGA, and EPSs without any $SIGMA.
    """
    eta_count, eps_count = (
        sum(block.size for block in declared.values) or (None if can_omit_variances else 0)
        for declared in (parameters.omegas, parameters.sigmas)
    )
    return replace(
        context,
        theta_count=len(parameters.thetas.values)
        + len(parameters.prior.theta_means if parameters.prior else ()),
        eta_count=eta_count,
        eps_count=eps_count,
        theta_names=parameters.thetas.names,
        eta_names=parameters.omegas.names,
        eps_names=parameters.sigmas.names,
    )


def add_default_variances(
    parameters: ProblemParameters, model: CheckedModel, position: Position
) -> ProblemParameters:
    """Return `parameters` with a diagonal of `DEFAULT_VARIANCE` for a used but undeclared OMEGA or SIGMA."""

    def fill_blocks(
        declared: ParameterDeclarations[VarianceBlock], used: frozenset[int]
    ) -> ParameterDeclarations[VarianceBlock]:
        if declared.values or not used:
            return declared
        blocks = (VarianceBlock(row, ((DEFAULT_VARIANCE,),), labels=("",)) for row in range(max(used)))
        return ParameterDeclarations(tuple(blocks), omitted_positions=(position,))

    return replace(
        parameters,
        omegas=fill_blocks(parameters.omegas, model.etas),
        sigmas=fill_blocks(parameters.sigmas, model.epsilons),
    )


def substitute_prior_means(code: Code, parameters: ProblemParameters) -> Code:
    """Return `code` with each THETA past the model's own replaced by the prior mean that it denotes."""
    if not parameters.prior:
        return code
    means = {
        Symbol(SymbolKind.THETA, "THETA", (Number(number),)): Number(mean)
        for number, mean in enumerate(parameters.prior.theta_means, start=len(parameters.thetas.values) + 1)
    }

    def rewrite_node(node: Any) -> Any:
        if isinstance(node, Symbol) and node in means:
            return means[node]
        if isinstance(node, tuple):
            return tuple(map(rewrite_node, node))
        if is_dataclass(node) and not isinstance(node, type | Position):
            return replace(
                node, **{part.name: rewrite_node(getattr(node, part.name)) for part in fields(node)}
            )
        return node

    rewritten_code: Code = rewrite_node(code)
    return rewritten_code
