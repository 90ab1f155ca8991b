"""Parses one estimation step's section of the listing."""

import re
from collections.abc import Mapping

import numpy as np

from nmpy.common.arrays import Array
from nmpy.output.estimation_report import EVALUATION_SUFFIX
from nmpy.output.listing.search import (
    FORCED_DEFINITE_TAG,
    NEAR_BOUNDARY_TAG,
    UNCONVERGED_TAG,
    UNIDENTIFIABLE_TAG,
)
from nmpy.output.reading.side_files import merge_standard_errors
from nmpy.results.estimation import (
    CovarianceResult,
    EstimationResult,
    ShrinkageStatistics,
    Status,
    Termination,
)
from nmpy.results.parameters import Estimates, unpack_symmetric_matrix

UNNAMED_PARAMETER = "a parameter"  # NONMEM does not report which parameter is near its boundary

_NUMBER = r"-?\d+\.?\d*(?:E[+-]\d+)?|NaN|-?Infinity"
_CELL = re.compile(r"-?\d\.\d{2,}E?[+-]\d+|\.{9}|NaN|-?Infinity")
_STATUS_PHRASES = {  # in order of precedence
    "USER INTERRUPT": Status.INTERRUPTED,
    "MINIMIZATION SUCCESSFUL": Status.CONVERGED,
    "EXCEEDED": Status.OUT_OF_EVALUATIONS,
    "TERMINATED": Status.STALLED,
    "NOT COMPLETED": Status.OUT_OF_EVALUATIONS,
    "NOT TESTED": Status.NOT_TESTED,
    "COMPLETED": Status.CONVERGED,
}
_LEGACY_LABELS = {
    "ETAshrink(%):": "ETASHRINKSD(%)",
    "EBVshrink(%):": "EBVSHRINKSD(%)",
    "EPSshrink(%):": "EPSSHRINKSD(%)",
}
_STATISTIC = re.compile(
    rf"(?m)^ (ETABAR:|SE:|N:|P VAL\.:|\w+\(%\):?)((?:(?: *|\n {{9,}})(?:{_NUMBER})(?![\d.]))+)"
)


def parse_number_after(label: str, text: str, default: float = 0) -> float:
    """Return the number after the first match of the regex `label`, or `default`."""
    match = re.search(rf"{label}\s*({_NUMBER})", text)
    return float(match[1]) if match else default


def parse_estimation_result(text: str) -> EstimationResult | None:
    """Parse `text`, which starts after #METH. Returns None if it has no final estimates."""
    if not (estimates := _parse_parameter_page(text, "FINAL PARAMETER ESTIMATE")):
        return None
    termination_text = text.partition("#TERM:")[2].partition("#TERE:")[0]
    result = EstimationResult(
        method=text.partition("\n")[0].replace(EVALUATION_SUFFIX, "").strip(),
        estimates=estimates,
        fixed=estimates.flatten_values() == 0,
        objective=parse_number_after(r"#OBJV:\*+", text, np.nan),
        termination=_parse_termination(termination_text),
        shrinkage=tuple(
            build_shrinkage(statistics, estimates)
            for part in termination_text.split("SUBMODEL")
            if (statistics := _parse_statistics(part))
        ),
        covariance=_parse_covariance(text),
        normal_observation_count=int(parse_number_after(r"NORMALLY DISTRIBUTED \(N\):", termination_text)),
        objective_error=parse_number_after("STANDARD ERROR OF THE OBJECTIVE FUNCTION:", termination_text)
        or None,
        seconds=parse_number_after(r"Elapsed (?:estimation|evaluation) +time in seconds:", text),
    )
    errors = _parse_parameter_page(text, "STANDARD ERROR OF ESTIMATE")
    return merge_standard_errors(result, errors.flatten_values()) if errors else result


def _parse_parameter_page(text: str, heading: str) -> Estimates | None:
    """Parse THETA, OMEGA and SIGMA under the banner `heading`. Dots are read as zero."""
    if not (start := re.search(rf"\* +{heading}[^\n]*\*\n(?: \*.*\n)*", text)):
        return None
    page = re.split(r"(?m)^ \*{20}|^ Elapsed|^ #|^ PROBLEM NO|^ TABLES OF", text[start.end() :], maxsplit=1)[
        0
    ]
    parts = re.split(r"(?m)^ (THETA - VECTOR|(?:OMEGA|SIGMA) - COV|(?:OMEGA|SIGMA) - CORR)", page)
    cells = {name: _parse_cells(part) for name, part in zip(parts[1::2], parts[2::2], strict=True)}
    omega, sigma = (_unpack_triangle(cells.get(f"{name} - COV", np.empty(0))) for name in ("OMEGA", "SIGMA"))
    return Estimates(cells.get("THETA - VECTOR", np.empty(0)), omega, sigma)


def _parse_cells(text: str) -> Array:
    cells = _CELL.findall(text)
    return np.array(
        [0 if cell[0] == "." else float(re.sub(r"(\d)([+-])", r"\1E\2", cell)) for cell in cells], float
    )


def _unpack_triangle(values: Array) -> Array:
    return unpack_symmetric_matrix(values, int((2 * len(values)) ** 0.5))


def _find_tagged_parameters(tag: str, text: str) -> tuple[str, ...]:
    return tuple(re.findall(rf"(?m)^ +{tag}: (\S+)", text))


def _parse_termination(termination_text: str) -> Termination:
    status_text = re.sub(
        r"(?m)^  (?! *DUE).*", "", termination_text
    )  # the indented lines may hold users' labels
    unnamed = (UNNAMED_PARAMETER,) if "NEAR ITS BOUNDARY" in status_text else ()
    return Termination(
        status=next(
            (status for phrase, status in _STATUS_PHRASES.items() if phrase in status_text), Status.EVALUATED
        ),
        evaluation_count=int(parse_number_after("FUNCTION EVALUATIONS USED:", termination_text)),
        significant_digits=parse_number_after(r"DIGITS IN FINAL EST\.:", termination_text) or None,
        near_boundary=_find_tagged_parameters(NEAR_BOUNDARY_TAG, termination_text) or unnamed,
        unconverged_parameters=_find_tagged_parameters(UNCONVERGED_TAG, termination_text),
    )


def _parse_covariance(text: str) -> CovarianceResult | None:
    failure = re.search(r"(?m)^0([RS]) MATRIX ALGORITHMICALLY (\S+)", text)
    if not failure and not re.search("Elapsed covariance|COVARIANCE STEP ABORTED", text):
        return None
    return CovarianceResult(
        matrix=None,
        failed_matrix=failure[1] if failure else "",
        indefinite=bool(failure and failure[2] != "SINGULAR"),
        forced_definite=FORCED_DEFINITE_TAG in text,
        unidentifiable_parameters=_find_tagged_parameters(UNIDENTIFIABLE_TAG, text),
        seconds=parse_number_after("Elapsed covariance +time in seconds:", text),
    )


def _parse_statistics(text: str) -> dict[str, Array]:
    return {
        _LEGACY_LABELS.get(label, label): np.array(re.findall(_NUMBER, values), float)
        for label, values in _STATISTIC.findall(text)
    }


def build_shrinkage(statistics: Mapping[str, Array], shape: Estimates) -> ShrinkageStatistics:
    """Convert `statistics`, keyed by listing label. One that the NONMEM version omits is NaN."""

    def get_statistic(label: str, count: int = len(shape.omega)) -> Array:
        return np.append(statistics.get(label, []), np.full(count, np.nan))[:count]

    return ShrinkageStatistics(
        eta_mean=get_statistic("ETABAR:"),
        eta_mean_error=get_statistic("SE:"),
        eta_p_value=get_statistic("P VAL.:"),
        subject_counts=get_statistic("N:"),
        eta=get_statistic("ETASHRINKSD(%)"),
        ebv=get_statistic("EBVSHRINKSD(%)"),
        eps=get_statistic("EPSSHRINKSD(%)", len(shape.sigma)),
        relative_information=get_statistic("RELATIVEINF(%)"),
    )
