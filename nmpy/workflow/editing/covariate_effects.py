"""Covariate effects. Each multiplies a parameter by a factor that is 1 when its THETAs are 0.

On a log or logit scale the factor's logarithm is added instead, so the THETAs have the same interpretation.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.model.parameters import Theta
from nmpy.workflow.common.fitted_model import LoadedModel
from nmpy.workflow.common.inputs import find_missing_values, get_item_column
from nmpy.workflow.common.partial_evaluation import LOGARITHM_BASES
from nmpy.workflow.editing.parameter_scale import find_parameter_scale

CONTINUOUS_FORMS = ("linear", "power", "exponential")
MAX_CATEGORY_COUNT = 20
_MAX_LOG_FACTOR = 10  # at the most extreme covariate value; prevents overflow in the search
_BOUND_FRACTION = 0.9999  # so that a rounded bound still keeps the factor positive


@dataclass(frozen=True)
class EffectTerm:
    """One statement and its THETA. `{}` in `statement` is the placeholder for the THETA."""

    statement: str
    theta: Theta


@dataclass(frozen=True)
class CovariateEffect:
    """The effect of one covariate on one parameter, with one term per THETA."""

    parameter: str
    covariate: str
    form: str
    terms: tuple[EffectTerm, ...]

    @property
    def pair(self) -> tuple[str, str]:
        return self.parameter, self.covariate

    @property
    def fixed(self) -> bool:
        return self.terms[0].theta.fixed

    def __str__(self) -> str:
        return f"{self.covariate} on {self.parameter} ({self.form})"


@dataclass(frozen=True)
class EffectFactor:
    """Code for a factor and for its logarithm. `{}` is the placeholder for a THETA."""

    value: str
    logarithm: str


class TargetParameter:
    """A model variable to which effects are applied. Raises InputError if its scale is ambiguous."""

    def __init__(self, model: LoadedModel, name: str) -> None:
        self.name, self.scale = name, find_parameter_scale(model, name)

    def format_assignment(self, factor: EffectFactor) -> str:
        """Return the statement that applies `factor` on the scale of this variable."""
        if self.scale == "linear":
            return f"{self.name} = {self.name}*{factor.value}"
        base = LOGARITHM_BASES.get(self.scale, math.e)
        divisor = "" if base == math.e else f"/LOG({base:.1f})"
        return f"{self.name} = {self.name} + {factor.logarithm}{divisor}"


class Covariate:
    """A data item from which effects are built. Raises InputError if it is constant or has missing values."""

    def __init__(self, model: LoadedModel, name: str) -> None:
        data, self.name = model.data, name
        self._values = get_item_column(model, name)
        missing = find_missing_values(data, name)
        if missing.any():
            position = Position(data.file, int(data.lines[missing.argmax()]))
            raise InputError(
                Diagnostic(f"{name} is missing here", position, "Impute it, or drop the subject.")
            )
        self.levels: Array = np.unique(self._values)
        if len(self.levels) == 1:
            raise InputError(
                Diagnostic(f"{name} is {self.levels[0]:g} on every record, so it has no effect to test")
            )
        self._subject_indices = np.repeat(np.arange(data.subject_count), np.diff(data.starts))
        # The median of the subject medians, so that subjects have equal weight.
        self.median = float(f"{pd.Series(self._values).groupby(self._subject_indices).median().median():.6g}")

    @property
    def is_positive(self) -> bool:
        return bool(self.levels[0] > 0)

    def build_continuous_effects(
        self, parameter: TargetParameter, forms: Sequence[str]
    ) -> Iterator[CovariateEffect]:
        """Yield an effect for each of `forms`, centred on the median. `power` requires positive values."""
        below, above = self.median - self.levels[0], self.levels[-1] - self.median
        centred = f"({self.name} {'+' if self.median < 0 else '-'} {abs(self.median):G})"
        if "linear" in forms:
            lower = -_BOUND_FRACTION / above if above > 0 else -math.inf
            upper = _BOUND_FRACTION / below if below > 0 else math.inf
            linear_factor = f"(1 + {{}}*{centred})"
            yield self._build_bounded_effect(
                parameter, "linear", EffectFactor(linear_factor, f"LOG{linear_factor}"), lower, upper
            )
        if "power" in forms and self.is_positive:
            limit = _MAX_LOG_FACTOR / np.abs(np.log(self.levels / self.median)).max()
            yield self._build_bounded_effect(parameter, "power", self._power_factor, -limit, limit)
        if "exponential" in forms:
            limit = _MAX_LOG_FACTOR / max(below, above)
            factor = EffectFactor(f"EXP({{}}*{centred})", f"{{}}*{centred}")
            yield self._build_bounded_effect(parameter, "exponential", factor, -limit, limit)

    def build_allometric_effect(self, parameter: TargetParameter, exponent: float) -> CovariateEffect:
        """Return a power effect with the fixed `exponent`. Raise InputError if it is undefined."""
        if not (self.is_positive and math.isfinite(exponent)):
            raise InputError(
                Diagnostic(f"an exponent must be finite, and {self.name} positive on every record")
            )
        if parameter.scale == "logit":
            cause = f"{parameter.name} is on the logit scale, where an allometric exponent has no meaning"
            raise InputError(Diagnostic(cause, hint="Name the parameter that scales with size."))
        theta = Theta(exponent, fixed=True, label=f"{parameter.name}_{self.name}")
        term = EffectTerm(parameter.format_assignment(self._power_factor), theta)
        return CovariateEffect(parameter.name, self.name, "allometric", (term,))

    def build_categorical_effect(self, parameter: TargetParameter) -> CovariateEffect:
        """Return an effect with a term for each level except the reference, which has the most subjects."""
        if len(self.levels) > MAX_CATEGORY_COUNT:
            cause = f"{self.name} has {len(self.levels)} levels, but at most {MAX_CATEGORY_COUNT} are allowed"
            raise InputError(Diagnostic(cause))
        counts = [len(np.unique(self._subject_indices[self._values == level])) for level in self.levels]
        non_reference_levels = np.delete(self.levels, np.argmax(counts))
        terms = tuple(self._build_indicator_term(parameter, "EQ", level) for level in non_reference_levels)
        return CovariateEffect(parameter.name, self.name, "categorical", terms)

    def build_threshold_effect(self, parameter: TargetParameter, threshold: float) -> CovariateEffect:
        """Return an effect for values <= `threshold`. Raise InputError unless that splits the data."""
        if not self.levels[0] <= threshold < self.levels[-1]:
            span = f"it ranges from {self.levels[0]:g} to {self.levels[-1]:g}"
            raise InputError(Diagnostic(f"{self.name} <= {threshold:g} does not divide the data: {span}"))
        return CovariateEffect(
            parameter.name,
            self.name,
            f"cut at {threshold:g}",
            (self._build_indicator_term(parameter, "LE", threshold),),
        )

    @property
    def _power_factor(self) -> EffectFactor:
        ratio = f"({self.name}/{self.median:G})"
        return EffectFactor(f"{ratio}**{{}}", f"{{}}*LOG{ratio}")

    def _build_bounded_effect(
        self, parameter: TargetParameter, form: str, factor: EffectFactor, lower: float, upper: float
    ) -> CovariateEffect:
        theta = Theta(0.001 * min(-lower, upper), lower, upper, label=f"{parameter.name}_{self.name}")
        return CovariateEffect(
            parameter.name, self.name, form, (EffectTerm(parameter.format_assignment(factor), theta),)
        )

    def _build_indicator_term(self, parameter: TargetParameter, operator: str, value: float) -> EffectTerm:
        number = repr(float(value)).upper().removesuffix(".0")
        theta = Theta(0.001, -_BOUND_FRACTION, label=f"{parameter.name}_{self.name}_{operator}_{number}")
        assignment = parameter.format_assignment(EffectFactor("(1 + {})", "LOG(1 + {})"))
        return EffectTerm(f"IF ({self.name}.{operator}.{number}) {assignment}", theta)
