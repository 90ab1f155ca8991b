"""Reader of $PRIOR NWPRI, whose values are in `PRIOR_VALUE_RECORDS` or follow the model's own estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nmpy.common.errors import Position
from nmpy.control import option_tables
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import ParsedOption, make_unsupported_error, parse_options
from nmpy.control.records import ControlRecord
from nmpy.control.stream import ProblemRecords
from nmpy.model.parameters import Matrix, Prior, ProblemParameters, Theta, VarianceBlock, VariancePrior
from nmpy.model.records.thetas import read_thetas
from nmpy.model.records.variances import convert_to_matrix, read_variances

PRIOR_VALUE_RECORDS = ("THETAP", "THETAPV", "OMEGAP", "OMEGAPD", "SIGMAP", "SIGMAPD")

Blocks = Sequence[VarianceBlock]


@dataclass(frozen=True)
class _Hyperparameters:
    theta_means: Sequence[Theta]
    theta_variances: Blocks
    omega_modes: Blocks
    omega_degrees: Sequence[Theta]
    sigma_modes: Blocks
    sigma_degrees: Sequence[Theta]


def add_prior(
    parameters: ProblemParameters, record: ControlRecord, problem: ProblemRecords
) -> ProblemParameters:
    """Return the model's own parameters with the prior of `record`. Raises InputError if sizes conflict."""
    options = _parse_prior_options(record)
    sizes = {name: int(option.number) for name, option in options.items()}
    if problem.find_records(*PRIOR_VALUE_RECORDS):
        values = _read_prior_records(problem)
    else:
        parameters, values = _split_hyperparameters(parameters, sizes, record.position)
    _check_sizes(parameters, values, sizes, record.position)
    plev = options["PLEV"].number if "PLEV" in options else 0
    if not 0 <= plev < 1:
        raise make_input_error("PLEV must be at least 0 and below 1", options["PLEV"].position)
    prior = Prior(
        tuple(theta.initial for theta in values.theta_means),
        _assemble_matrix(values.theta_variances),
        _build_wishart_priors(
            "OMEGA", parameters.omegas.values, values.omega_modes, values.omega_degrees, record.position
        ),
        _build_wishart_priors(
            "SIGMA", parameters.sigmas.values, values.sigma_modes, values.sigma_degrees, record.position
        ),
        plev or None,
        record.position,
    )
    return replace(parameters, prior=prior)


def _parse_prior_options(record: ControlRecord) -> dict[str, ParsedOption]:
    errors = ErrorCollector()
    parsed_options = parse_options(record, option_tables.PRIOR, errors, lambda term: term.is_group)
    options = {option.name: option for option in parsed_options}
    if condition := options.get(""):
        errors.add_exception(
            make_unsupported_error(
                "a condition in $PRIOR", condition.position, "Give each problem its own $PRIOR."
            )
        )
    if not errors and "NWPRI" not in options:
        errors.add_error("$PRIOR needs NWPRI", record.position)
    errors.raise_errors()
    return options


def _read_prior_records(problem: ProblemRecords) -> _Hyperparameters:
    return _Hyperparameters(
        read_thetas(problem.find_records("THETAP")).values,
        read_variances(problem.find_records("THETAPV")).values,
        read_variances(problem.find_records("OMEGAP")).values,
        read_thetas(problem.find_records("OMEGAPD")).values,
        read_variances(problem.find_records("SIGMAP")).values,
        read_thetas(problem.find_records("SIGMAPD")).values,
    )


def _split_hyperparameters(
    parameters: ProblemParameters, sizes: dict[str, int], position: Position
) -> tuple[ProblemParameters, _Hyperparameters]:
    """Split off the means and degrees of freedom from $THETA, and the covariance and mode from $OMEGA."""
    if "NTHETA" not in sizes:
        raise make_input_error(
            "the prior has no values", position, "Give $THETAP, $OMEGAP or $SIGMAP, or NTHETA."
        )
    thetas, omegas, sigmas = parameters.thetas.values, parameters.omegas.values, parameters.sigmas.values
    theta_count, mean_count = sizes["NTHETA"], sizes.get("NTHP", 0)
    model_omegas, remaining = _take_rows(omegas, sizes.get("NETA", 0), "NETA", position)
    theta_variances, omega_modes = _take_rows(remaining, mean_count, "NTHP", position)
    eps_count = sizes.get("NEPS") or _count_rows(sigmas) - sizes.get("NEPP", 0)
    model_sigmas, sigma_modes = _take_rows(sigmas, eps_count, "NEPS", position)
    means, degrees = thetas[theta_count:][:mean_count], thetas[theta_count + mean_count :]
    omega_sets = len(_select_prior_blocks(model_omegas, _count_rows(omega_modes)))
    model = ProblemParameters(
        replace(parameters.thetas, values=thetas[:theta_count]),
        replace(parameters.omegas, values=tuple(model_omegas)),
        replace(parameters.sigmas, values=tuple(model_sigmas)),
    )
    return model, _Hyperparameters(
        means, theta_variances, omega_modes, degrees[:omega_sets], sigma_modes, degrees[omega_sets:]
    )


def _count_rows(blocks: Blocks) -> int:
    return sum(block.size for block in blocks)


def _take_rows(blocks: Blocks, count: int, option: str, position: Position) -> tuple[Blocks, Blocks]:
    taken = [block for block in blocks if block.start - blocks[0].start < count]
    if _count_rows(taken) != count:
        raise make_input_error(f"{option}={count} does not fit the blocks that are given", position)
    return taken, blocks[len(taken) :]


def _check_sizes(
    model: ProblemParameters, values: _Hyperparameters, sizes: dict[str, int], position: Position
) -> None:
    actual_sizes = {
        "NTHETA": len(model.thetas.values),
        "NETA": _count_rows(model.omegas.values),
        "NEPS": _count_rows(model.sigmas.values),
        "NTHP": len(values.theta_means),
        "NETP": _count_rows(values.omega_modes),
        "NEPP": _count_rows(values.sigma_modes),
    }
    for name, count in actual_sizes.items():
        if sizes.get(name) and sizes[name] != count:
            raise make_input_error(f"{name} is {sizes[name]}, but the records give {count}", position)
    for kind, prior_key, total_key in (
        ("THETA", "NTHP", "NTHETA"),
        ("ETA", "NETP", "NETA"),
        ("EPS", "NEPP", "NEPS"),
    ):
        if actual_sizes[prior_key] > actual_sizes[total_key]:
            prior_count, total_count = actual_sizes[prior_key], actual_sizes[total_key]
            message = f"the prior is for {prior_count} {kind}s, but there are {total_count}"
            raise make_input_error(message, position)
    if (variance_count := _count_rows(values.theta_variances)) != actual_sizes["NTHP"]:
        raise make_input_error(
            f"the prior has {actual_sizes['NTHP']} THETA means but {variance_count} variances", position
        )
    for row, variances in enumerate(_assemble_matrix(values.theta_variances)):
        if not variances[row] and not model.thetas.values[row].fixed:
            raise make_input_error(
                f"the prior variance of THETA({row + 1}) is 0", position, "Fix that THETA instead."
            )


def _assemble_matrix(blocks: Blocks) -> Matrix:
    matrix = np.zeros((_count_rows(blocks), _count_rows(blocks)))
    for block in blocks:
        rows = slice(block.start - blocks[0].start, block.start - blocks[0].start + block.size)
        matrix[rows, rows] = block.initial
    return convert_to_matrix(matrix)


def _select_prior_blocks(blocks: Blocks, row_count: int) -> Blocks:
    """Return the blocks that need degrees of freedom. A SAME block shares those of the previous block."""
    return [block for block in blocks if block.start < row_count and not block.same]


def _build_wishart_priors(
    name: str, blocks: Blocks, modes: Blocks, degrees: Sequence[Theta], position: Position
) -> tuple[VariancePrior, ...]:
    covered = _select_prior_blocks(blocks, _count_rows(modes))
    if any(block.start + block.size > _count_rows(modes) for block in covered):
        raise make_input_error(
            f"the prior of {name} ends inside a block", position, f"Give it the blocks of ${name}."
        )
    if len(degrees) != len(covered):
        message = f"the prior of {name} needs degrees of freedom for each block: {len(covered)} in all"
        raise make_input_error(message, position, "A SAME block needs none.")
    mode = _assemble_matrix(modes)
    priors = []
    for block, degrees_of_freedom in zip(covered, degrees, strict=True):
        rows = slice(block.start, block.start + block.size)
        priors.append(
            VariancePrior(block.start, tuple(row[rows] for row in mode[rows]), degrees_of_freedom.initial)
        )
    return tuple(priors)
