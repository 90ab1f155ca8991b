"""Readers of $ESTIMATION and $COVARIANCE."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nmpy.control import option_tables
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import OptionValueKind, ParsedOption, find_last_option, parse_options
from nmpy.control.records import ControlRecord
from nmpy.model.methods import Method
from nmpy.model.steps import CovarianceStep, EmOptions, Estimation, Likelihood

# Options that turn a field on, and with NO before them turn it off.
_SWITCHES = {
    "INTERACTION": "interaction",
    "LAPLACIAN": "laplace",
    "POSTHOC": "posthoc",
    "NUMERICAL": "numerical",
    "ABORT": "abort",
    "LNTWOPI": "log_two_pi",
    "THETABOUNDTEST": "theta_bound_test",
    "OMEGABOUNDTEST": "omega_bound_test",
    "SIGMABOUNDTEST": "sigma_bound_test",
}
_FLAGS: dict[str, tuple[str, object]] = {
    **{name: (field, True) for name, field in _SWITCHES.items()},
    **{f"NO{name}": (field, False) for name, field in _SWITCHES.items()},
    "NOHABORT": ("abort", False),
    "PREDICTION": ("likelihood", Likelihood.PREDICTION),
    "LIKELIHOOD": ("likelihood", Likelihood.LIKELIHOOD),
    "-2LOGLIKELIHOOD": ("likelihood", Likelihood.MINUS_2LL),
}
_INTEGERS = {
    "SIGDIGITS": "significant_digits",
    "PRINT": "print_interval",
    "MCETA": "mceta",
    "SADDLE_RESET": "saddle_reset_count",
    "FNLETA": "fnleta",
    "ETASTYPE": "etastype",
    "ATOL": "absolute_digits",
    "NOSUB": "no_sub",
}
_ZERO_OR_ONE = {
    "NOPRIOR": "no_prior",
    "NOCOV": "no_covariance",
    "NOTITLE": "no_title",
    "NOLABEL": "no_label",
    "EVALSHRINK": "evaluation_shrinkage",
}
_TEXTS = {"MSFO": "msfo", "FILE": "file", "FORMAT": "format"}
_EM_VALUES = {option.name: option.value_kind for option in option_tables.EM}
# AUTO resets these for each step, unless the step's own record specifies them.
_SET_BY_AUTO = frozenset(
    {"niter", "nburn", "isample", "isampend", "stdobj", "eonly", "ctype", "citer", "cinterval", "calpha"}
    | {"df", "iaccept", "mapiter", "mapinter", "isample_m1", "isample_m2", "isample_m3", "constrain"}
    | {"isample_m1a", "isample_m1b"}
)

_Fields = dict[str, Any]  # of Estimation and EmOptions


def read_estimations(records: Sequence[ControlRecord], errors: ErrorCollector) -> tuple[Estimation, ...]:
    """Return the steps, each with the options inherited from previous records. Errors go to `errors`."""
    steps = []
    fields: _Fields = {}
    for record in records:
        options = parse_options(record, option_tables.ESTIMATION, errors)
        specified: _Fields = {}
        for option in options:
            with errors.collect_errors():
                specified |= [_convert_option(option)] if option.name != "OMITTED" else []
        if specified.get("laplace") and specified.get("method") is Method.FO:
            errors.add_error("LAPLACIAN cannot be used with METHOD=0", record.position, "Write METHOD=1.")
        fields = _merge_inherited_fields(fields, specified)
        if not find_last_option(options, "OMITTED"):
            steps.append(_build_step(fields, record))
    return tuple(steps)


def _merge_inherited_fields(inherited: _Fields, specified: _Fields) -> _Fields:
    """Return the effective options. Those that a method implies are inherited like explicit ones."""
    fields = inherited | specified
    if (
        specified.get("laplace")
        and "method" not in specified
        and fields.get("method", Method.FO) is Method.FO
    ):
        fields["method"] = Method.CONDITIONAL
    method_options = fields.get("method", Method.FO).spec.options
    if method_options.auto_values and fields.get("auto"):
        kept = {name: value for name, value in fields.items() if name not in _SET_BY_AUTO}
        fields = kept | {"no_prior": True} | specified
    if (
        method_options.implies_interaction
        and fields.get("likelihood", Likelihood.PREDICTION) is Likelihood.PREDICTION
    ):
        fields.setdefault("interaction", True)
    return fields


def _build_step(fields: _Fields, record: ControlRecord) -> Estimation:
    em = {name: value for name, value in fields.items() if name.upper() in _EM_VALUES}
    others = {name: value for name, value in fields.items() if name not in em}
    step = Estimation(**others, em=EmOptions(**em), position=record.position)
    if step.keeps_etas:
        step = replace(step, max_evaluations=0)
    return replace(step, laplace=False) if step.method is Method.FO else step


def _convert_option(option: ParsedOption) -> tuple[str, object]:
    name = option.name
    if name in _EM_VALUES:
        return name.lower(), _parse_em_value(option)
    if name in _FLAGS:
        return _FLAGS[name]
    if name in _INTEGERS:
        return _INTEGERS[name], int(option.number)
    if name in _ZERO_OR_ONE:
        return _ZERO_OR_ONE[name], bool(option.number)
    if name in _TEXTS:
        return _TEXTS[name], option.text
    if name == "METHOD":
        return "method", Method.FO if option.text == "ZERO" else Method[option.text]
    if name == "MAXEVALS":
        return "max_evaluations", int(option.number) if option.number >= 0 else None
    return "order", _parse_order(option)


def _parse_order(option: ParsedOption) -> str:
    order = option.text.upper()
    if sorted(order[:3]) != ["O", "S", "T"] or order[3:] not in ("L", "U"):
        hint = "Write T, S and O in any order, then L or U."
        raise make_input_error(f"ORDER cannot be {option.text}", option.term.position, hint)
    return order


def _parse_em_value(option: ParsedOption) -> float | str:
    if option.name == "RANMETHOD":
        return parse_ranmethod(option)
    if _EM_VALUES[option.name] is OptionValueKind.INTEGER:
        return int(option.number)
    if option.number < 0 and option.name != "GRDQ":
        raise make_input_error(f"{option.name} cannot be negative", option.term.position)
    return option.number


def parse_ranmethod(option: ParsedOption) -> str:
    """Return the upper-case value of RANMETHOD. Raises InputError if it is malformed."""
    method = option.text.upper()
    if not re.fullmatch(r"P?[0-4]?P?(S[0-3]?)?P?", method):
        raise make_input_error(
            f"RANMETHOD cannot be {option.text}", option.term.position, "It looks like 3, S2 or 3S2P."
        )
    return method


def read_covariance(record: ControlRecord, errors: ErrorCollector) -> CovarianceStep | None:
    """Return the covariance step, or None if it is OMITTED. Errors are added to `errors`."""
    options = parse_options(record, option_tables.COVARIANCE, errors)
    specified = {option.name: option.text for option in options}
    numbers = {option.name: option.number for option in options}
    printed = ""
    for option in options:
        if option.name == "PRINT":
            printed += option.text.upper()
            if not re.fullmatch("[ERS]+", option.text.upper()):
                errors.add_error(
                    f"PRINT cannot be {option.text}", option.term.position, "Choose from E, R and S."
                )
    if "OMITTED" in specified:
        return None
    return CovarianceStep(
        matrix=specified["MATRIX"] if specified.get("MATRIX") in ("R", "S") else None,
        print_eigenvalues="E" in printed,
        print_r="R" in printed,
        print_s="S" in printed,
        unconditional=find_last_option(options, "CONDITIONAL", "UNCONDITIONAL") == "UNCONDITIONAL",
        compress="COMPRESS" in specified,
        transforms_thetas=bool(numbers.get("THBND", 1)),
        relative_digits=int(numbers.get("TOL", 0)),
        absolute_digits=int(numbers.get("ATOL", 0)),
        skip_classical="NOFCOV" in specified,
        forces_definite={"0": False, "3": True}.get(specified.get("POSDEF", "")),
        format=specified.get("FORMAT"),
        position=record.position,
    )
