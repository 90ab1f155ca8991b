"""A repr that is unaffected by new dataclass fields and renamed types. Its digest names the resume files."""

from dataclasses import fields
from typing import Any

from nmpy.model.ir.nodes import Code
from nmpy.model.kinetics.compartments import Kinetics
from nmpy.model.steps import EmOptions, Estimation

# The fields of release b83ae55, in order. Any other field appears only if it differs from its default.
_RELEASED_FIELDS: dict[type, str] = {
    Code: ("pk des error mix arrays theta_count dose_items"),
    Kinetics: (
        "advan compartments output default_dose default_observation transfers time_scale "
        "relative_tolerance absolute_tolerance pk_calls error_calls"
    ),
    Estimation: (
        "method laplace interaction posthoc likelihood max_evaluations significant_digits print_interval "
        "absolute_digits mceta fnleta etastype no_prior no_covariance numerical abort log_two_pi "
        "theta_bound_test omega_bound_test sigma_bound_test msfo file format no_title no_label order em "
        "implied"
    ),
    EmOptions: (
        "niter nburn isample isampend stdobj eonly ctype citer cinterval calpha auto seed ranmethod df "
        "iaccept mapiter mapinter isample_m1 isample_m2 isample_m3 constrain phitype"
    ),
}


def format_stable_repr(value: Any) -> str:
    """Return the repr that release b83ae55 gives for `value`, plus any newer non-default fields."""
    if type(value) is tuple:
        return f"({', '.join(map(format_stable_repr, value))}{',' * (len(value) == 1)})"
    if type(value) not in _RELEASED_FIELDS:
        return repr(value).replace("<SymbolKind.", "<Kind.")  # the enum's name in release b83ae55
    values = vars(value)
    names = _RELEASED_FIELDS[type(value)].split()
    names += [
        field.name
        for field in fields(value)
        if field.repr and field.name not in names and values[field.name] != field.default
    ]
    arguments = ", ".join(f"{name}={format_stable_repr(values[name])}" for name in names)
    return f"{type(value).__qualname__}({arguments})"
