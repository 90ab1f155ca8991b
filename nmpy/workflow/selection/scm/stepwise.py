"""Forward selection and backward elimination, by likelihood-ratio tests."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from nmpy.workflow.common.refits import RefitResult
from nmpy.workflow.editing.covariate_effects import CovariateEffect
from nmpy.workflow.selection.likelihood_ratio import compute_p_value

EffectSet = frozenset[CovariateEffect]
# Fits each effect set, starting from the estimates of the given fit.
FitModelsFunction = Callable[[Sequence[EffectSet], RefitResult], list[RefitResult]]


@dataclass(frozen=True)
class EffectTest:
    """The test of adding one effect to the current model, or of removing it."""

    effect: CovariateEffect
    fit: RefitResult
    ofv_decrease: float  # OFV without the effect minus OFV with it

    @property
    def p_value(self) -> float:
        return compute_p_value(self.ofv_decrease, len(self.effect.terms))

    @property
    def rank_key(self) -> tuple[float, float]:
        """Sorts the most significant first. The OFV decrease breaks ties when the p-value underflows."""
        return self.p_value, -self.ofv_decrease


@dataclass(frozen=True)
class SelectionStep:
    """The tests of one step. `selected_test` is None if the step did not change the model."""

    is_forward: bool
    tests: list[EffectTest]
    selected_test: EffectTest | None


def run_stepwise_selection(
    candidates: Sequence[CovariateEffect],
    base: RefitResult,
    fit_models: FitModelsFunction,
    forward_p: float,
    backward_p: float,
) -> Iterator[SelectionStep]:
    """Yield the forward steps, then the backward steps.

    A (parameter, covariate) pair has at most one form. A fit that did not converge is never selected.
    """
    selected, current = EffectSet(), base
    for is_forward in (True, False):
        while effects := _list_testable_effects(candidates, selected, is_forward):
            fits = fit_models([selected ^ {effect} for effect in effects], current)
            tests = [
                EffectTest(effect, fit, (current.objective - fit.objective) * (1 if is_forward else -1))
                for effect, fit in zip(effects, fits, strict=True)
            ]
            eligible_tests = [
                test
                for test in tests
                if test.fit.is_accepted
                and (test.p_value < forward_p if is_forward else test.p_value >= backward_p)
            ]
            selected_test = (
                (min if is_forward else max)(eligible_tests, key=lambda test: test.rank_key)
                if eligible_tests
                else None
            )
            yield SelectionStep(is_forward, tests, selected_test)
            if selected_test is None:
                break
            selected, current = selected ^ {selected_test.effect}, selected_test.fit


def _list_testable_effects(
    candidates: Sequence[CovariateEffect], selected: EffectSet, is_forward: bool
) -> list[CovariateEffect]:
    pairs = {effect.pair for effect in selected}
    return [
        effect for effect in candidates if (effect.pair not in pairs if is_forward else effect in selected)
    ]
