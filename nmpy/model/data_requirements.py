"""What a problem's code and steps require of its data."""

from collections.abc import Sequence

from nmpy.control.options import make_unsupported_error
from nmpy.data.dataset import DataRequirements
from nmpy.model.ir.nodes import Code, Number
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.semantic.context import CheckedModel
from nmpy.model.steps import Estimation, Likelihood


def build_data_requirements(
    model: CheckedModel, steps: Sequence[Estimation], *, is_simulated: bool
) -> DataRequirements:
    """Return the requirements, with no `reported_labels` yet. Raises InputError if MDVI1 is not constant."""
    is_fitted = bool(steps) and not is_simulated
    return DataRequirements(
        model.data_labels,
        frozenset(),
        model.compartments,
        model.single_subject,
        fitted=is_fitted,
        record_usage=model.record_usage,
        requires_dv=is_fitted and any(step.is_search and _uses_dv(model, step) for step in steps),
        ignores_mdv_100=_should_ignore_mdv_100(model.code),
    )


def _uses_dv(model: CheckedModel, step: Estimation) -> bool:
    """A user-defined likelihood may take its observations from other items."""
    is_prediction = step.likelihood is Likelihood.PREDICTION and "F_FLAG" not in model.variables
    return is_prediction or "DV" in model.data_labels


def _should_ignore_mdv_100(code: Code) -> bool:
    """Return False for MDVI1=1. Records are selected before the code runs, so MDVI1 must be a constant."""
    value = 0.0
    for statement in iter_assignments(code.pk + code.error):
        if statement.target.name == "MDVI1":
            if statement not in code.pk + code.error or not isinstance(statement.value, Number):
                hint = "Write MDVI1=1 or MDVI1=0 outside any IF block."
                raise make_unsupported_error("a computed or conditional MDVI1", statement.position, hint)
            value = statement.value.value
    return value != 1
