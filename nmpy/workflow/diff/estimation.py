"""Comparison of two estimation steps."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.results.estimation import EstimationResult, IndividualEstimates
from nmpy.results.parameters import Estimates
from nmpy.workflow.diff.checks import (
    CheckCategory,
    CheckOutcome,
    DiffTolerances,
    ToleranceChecker,
    check_equality,
)

_MONTE_CARLO_METHOD = re.compile("Sampling|Stochastic|Bayes")
_NO_LIKELIHOOD = re.compile("Stochastic|Bayes")  # their objective only monitors the chain
_FIRST_ORDER = re.compile("First Order(?! Conditional)")
_COLLAPSED_SHRINKAGE = 95  # per cent of shrinkage
_MIN_ETA_SCALE = 0.01  # prevents a near-zero OMEGA from amplifying noise


def is_monte_carlo_method(result: EstimationResult) -> bool:
    """Return whether `result` has Monte Carlo noise."""
    return bool(_MONTE_CARLO_METHOD.search(result.method))


def compute_rounding_error(first: Array, second: Array, digits: int) -> Array:
    """Return the largest difference of equal values after rounding to `digits` significant digits."""
    return np.asarray(np.maximum(np.abs(first), np.abs(second)) * 10.0 ** (1 - digits))


def compare_steps(
    first: EstimationResult, second: EstimationResult, tolerances: DiffTolerances, digits: int
) -> Iterator[CheckOutcome]:
    """Yield the checks of two steps whose estimates have `digits` significant digits."""
    yield check_equality(
        CheckCategory.MODEL,
        "method",
        *(result.method.replace(" (No Prior)", "") for result in (first, second)),
    )
    yield check_equality(
        CheckCategory.STATUS, "status", *(result.termination.status.description for result in (first, second))
    )
    has_likelihood = not _NO_LIKELIHOOD.search(first.method + second.method)
    if has_likelihood:
        yield ToleranceChecker(CheckCategory.OFV, tolerances.ofv).compare_values(
            "OFV", first.objective, second.objective
        )
    else:
        yield "OFVs: this method's objective is not a likelihood"
    dimension_check = check_equality(
        CheckCategory.MODEL,
        "parameters",
        _describe_dimensions(first.estimates),
        _describe_dimensions(second.estimates),
    )
    yield dimension_check
    if not dimension_check.exceeds_tolerance:
        yield from _compare_estimates(first, second, tolerances, digits)
        yield from _compare_standard_errors(first, second, tolerances)
        yield from _compare_shrinkage(first, second, tolerances)
        yield from _compare_subjects(first, second, tolerances, has_likelihood)


def _describe_dimensions(estimates: Estimates) -> str:
    return f"{len(estimates.theta)} THETA, {len(estimates.omega)} ETA, {len(estimates.sigma)} EPS"


def _get_standard_errors(result: EstimationResult) -> Array | None:
    return result.covariance.standard_errors if result.covariance else None


def _find_collapsed_etas(first: EstimationResult, second: EstimationResult) -> NDArray[np.bool_]:
    """Return a mask of the ETAs whose variance tends to zero in both runs; its final value is arbitrary."""
    if not (first.shrinkage and second.shrinkage):
        return np.zeros(len(first.estimates.omega), bool)
    return np.asarray(
        np.min([shrinkage.eta for shrinkage in first.shrinkage + second.shrinkage], axis=0)
        > _COLLAPSED_SHRINKAGE
    )


def _compare_estimates(
    first: EstimationResult, second: EstimationResult, tolerances: DiffTolerances, digits: int
) -> Iterator[CheckOutcome]:
    """Scale each difference by the smaller standard error, since a failing covariance step inflates them."""
    first_values, second_values = first.estimates.flatten_values(), second.estimates.flatten_values()
    available_errors = [
        np.where(errors > 0, errors, np.inf)
        for result in (first, second)
        if (errors := _get_standard_errors(result)) is not None
    ]
    errors = np.min([np.full(len(first_values), np.inf), *available_errors], axis=0)
    magnitudes = np.maximum(_compute_magnitudes(first.estimates), _compute_magnitudes(second.estimates))
    se_checker, relative_checker = (
        ToleranceChecker(CheckCategory.ESTIMATES, tolerances.estimate, "SE"),
        ToleranceChecker(CheckCategory.ESTIMATES, tolerances.bare_estimate, "%"),
    )
    allowance = compute_rounding_error(first_values, second_values, digits)
    negligible = np.diag(np.where(_find_collapsed_etas(first, second), _MIN_ETA_SCALE**2, 0.0))
    allowance += Estimates(
        np.zeros_like(first.estimates.theta), negligible, np.zeros_like(first.estimates.sigma)
    ).flatten_values()
    for index, name in enumerate(first.estimates.names):
        if first_values[index] or second_values[index]:
            checker, scale = (
                (se_checker, errors[index])
                if np.isfinite(errors[index])
                else (relative_checker, magnitudes[index] / 100)
            )
            yield checker.compare_values(
                name, first_values[index], second_values[index], scale, allowance[index]
            )


def _compute_magnitudes(estimates: Estimates) -> Array:
    """Return abs(THETA), and for each covariance the geometric mean of its two variances."""
    omega, sigma = (
        np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix))))
        for matrix in (estimates.omega, estimates.sigma)
    )
    return Estimates(np.abs(estimates.theta), omega, sigma).flatten_values()


def _compare_standard_errors(
    first: EstimationResult, second: EstimationResult, tolerances: DiffTolerances
) -> Iterator[CheckOutcome]:
    if not (first.covariance and second.covariance):
        if first.covariance or second.covariance:
            yield "standard errors: only one run has a covariance step"
        return
    first_errors, second_errors = _get_standard_errors(first), _get_standard_errors(second)
    yield check_equality(
        CheckCategory.ERRORS,
        "covariance step",
        *("failed" if errors is None else "succeeded" for errors in (first_errors, second_errors)),
    )
    if first_errors is not None and second_errors is not None:
        checker = ToleranceChecker(CheckCategory.ERRORS, tolerances.error, "%")
        for name, first_error, second_error in zip(
            first.estimates.names, first_errors, second_errors, strict=True
        ):
            if first_error or second_error:
                yield checker.compare_values(
                    f"SE of {name}", first_error, second_error, min(first_error, second_error) / 100
                )


def _compare_shrinkage(
    first: EstimationResult, second: EstimationResult, tolerances: DiffTolerances
) -> Iterator[CheckOutcome]:
    if len(first.shrinkage) != len(second.shrinkage):
        yield "shrinkage: only one run reports it"
        return
    checker = ToleranceChecker(CheckCategory.SHRINKAGE, tolerances.shrinkage, "points")
    collapse_allowance = (100 - _COLLAPSED_SHRINKAGE) * _find_collapsed_etas(first, second)
    for subpopulation, (first_shrinkage, second_shrinkage) in enumerate(
        zip(first.shrinkage, second.shrinkage, strict=True), 1
    ):
        suffix = f" in subpopulation {subpopulation}" if len(first.shrinkage) > 1 else ""
        for name, first_values, second_values, variances, allowance in (
            ("ETA", first_shrinkage.eta, second_shrinkage.eta, first.estimates.omega, collapse_allowance),
            (
                "EPS",
                first_shrinkage.eps,
                second_shrinkage.eps,
                first.estimates.sigma,
                np.zeros(len(first_shrinkage.eps)),
            ),
        ):
            # NONMEM versions differ for zero-variance effects and in reporting negative shrinkage.
            for index in np.flatnonzero((np.diag(variances) > 0) & np.isfinite(first_values + second_values)):
                pair = max(first_values[index], 0), max(second_values[index], 0)
                yield checker.compare_values(
                    f"shrinkage of {name}({index + 1}){suffix}", *pair, rounding=allowance[index]
                )


def _compute_phis(individuals: IndividualEstimates) -> Array:
    return individuals.etas if individuals.mu_values is None else individuals.etas + individuals.mu_values


def _compare_subjects(
    first: EstimationResult, second: EstimationResult, tolerances: DiffTolerances, has_likelihood: bool
) -> Iterator[CheckOutcome]:
    first_subjects, second_subjects = first.individuals, second.individuals
    if not (first_subjects and second_subjects):
        yield "ETAs and subjects' OFVs: a run has no .phi file"
        return
    if len(first_subjects.ids) != len(second_subjects.ids):
        yield check_equality(
            CheckCategory.DATA, "subjects in the .phi file", len(first_subjects.ids), len(second_subjects.ids)
        )
        return
    numbers = np.arange(1.0, len(first_subjects.ids) + 1)
    yield ToleranceChecker(CheckCategory.DATA, 0).compare_values(
        "ID", first_subjects.ids, second_subjects.ids, identifiers=("subject", numbers)
    )
    identifiers = ("ID", first_subjects.ids)
    if has_likelihood:
        checker = ToleranceChecker(CheckCategory.SUBJECT_OFVS, tolerances.subject_ofv)
        yield checker.compare_values(
            "subject's OFV", first_subjects.objectives, second_subjects.objectives, identifiers=identifiers
        )
    if _FIRST_ORDER.match(first.method) and not (first_subjects.etas.any() and second_subjects.etas.any()):
        yield "ETAs: under FO they are only in the tables"
        return
    values = _compute_phis(first_subjects), _compute_phis(second_subjects)
    if (first_subjects.mu_values is None) != (second_subjects.mu_values is None):
        if any(
            subjects.mu_values is not None and not subjects.mu_values.any()
            for subjects in (first_subjects, second_subjects)
        ):
            yield "ETAs: one run reports PHIs instead"
            return
        values = first_subjects.etas, second_subjects.etas
    checker = ToleranceChecker(CheckCategory.ETAS, tolerances.eta, "SD")
    for index, variance in enumerate(np.diag(first.estimates.omega)):
        scale = max(variance**0.5, _MIN_ETA_SCALE)
        yield checker.compare_values(
            f"ETA({index + 1})", values[0][:, index], values[1][:, index], scale, identifiers=identifiers
        )
