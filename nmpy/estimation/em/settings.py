"""The options of an EM step, with their defaults and what AUTO implies."""

from dataclasses import dataclass, replace
from typing import Any

from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.methods import Method
from nmpy.model.steps import Estimation

_NO_PRINT_INTERVALS = (0, 9999)
_MAX_DEGREES_OF_FREEDOM = 1000
_DEFAULT_SENTINEL = -100  # as the value of MAPINTER
# Iterations that adapt the proposals or the chains in an evaluation-only step.
_EVALUATION_ITERATIONS = {Method.ITS: 0, Method.SAEM: 100}
_DEFAULT_EVALUATION_ITERATIONS = 2


@dataclass(frozen=True)
class EmSettings:
    """The fields are named after the options."""

    method: Method
    niter: int = 50
    nburn: int = 2000
    isample: int = 300
    isampend: int = 0
    stdobj: float = 0.0
    eonly: int = 0
    ctype: int = 0
    citer: int = 10
    cinterval: int = 0
    calpha: float = 0.05
    seed: int = 14455
    ranmethod: str = "3"
    df: int = 0
    iaccept: float = 0.4
    mapiter: int = 1
    mapinter: int = 0
    isample_m1: int = 2
    isample_m1a: int = 0
    isample_m1b: int = 2
    isample_m2: int = 2
    isample_m3: int = 2
    constrain: int = 1
    grdq: float | None = None
    mceta: int = 0
    first_iteration: int = 0  # not an option: the number of preceding annealing iterations


def resolve_em_settings(step: Estimation, *, evaluate_only: bool) -> EmSettings:
    """Apply the defaults, then AUTO, then the explicit options. Raise InputError for an invalid value."""
    is_saem = step.method is Method.SAEM
    options: dict[str, Any] = dict(step.method.spec.options.defaults)
    if step.print_interval not in _NO_PRINT_INTERVALS:
        options["cinterval"] = step.print_interval
    if step.em.auto:
        options |= step.method.spec.options.auto_values
    given = {name: value for name, value in vars(step.em).items() if value not in (None, _DEFAULT_SENTINEL)}
    options |= {name: value for name, value in given.items() if name not in ("auto", "phitype")}
    options["cinterval"] = options.get("cinterval") or (20 if is_saem else 1)
    settings = EmSettings(step.method, mceta=step.mceta, **options)
    _validate_settings(settings, step)
    if not evaluate_only:
        return settings
    iteration_count = _EVALUATION_ITERATIONS.get(step.method, _DEFAULT_EVALUATION_ITERATIONS)
    return replace(
        settings,
        eonly=1,
        niter=min(settings.niter, iteration_count),
        nburn=min(settings.nburn, iteration_count),
    )


def _validate_settings(settings: EmSettings, step: Estimation) -> None:
    rules = {
        "CALPHA must lie between 0 and 1": 0 < settings.calpha < 1,
        "IACCEPT cannot be above 1": settings.iaccept <= 1,
        f"DF cannot be above {_MAX_DEGREES_OF_FREEDOM}; DF=0 gives a normal distribution": settings.df
        <= _MAX_DEGREES_OF_FREEDOM,
    }
    for message, is_satisfied in rules.items():
        if not is_satisfied:
            raise InputError(Diagnostic(message, step.position))
