"""The `scm` workflow: stepwise covariate modelling.

The full model contains every candidate effect, and a submodel fixes the THETAs of its excluded effects at
zero. The search therefore compiles one model.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from nmpy.common.errors import Diagnostic, InputError, Position, RunError
from nmpy.model.methods import Method
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.initial_estimates import get_initial_estimates, replace_initial_estimates
from nmpy.results.parameters import Estimates
from nmpy.workflow.common.batch import FitBatch, open_batch
from nmpy.workflow.common.fitted_model import LoadedModel, load_model
from nmpy.workflow.common.inputs import check_refittable, parse_names
from nmpy.workflow.common.output_files import save_file
from nmpy.workflow.common.refits import (
    RefitResult,
    Submodel,
    SubmodelFitter,
    compute_subject_objectives,
)
from nmpy.workflow.common.result import ProgressCallback, WorkflowResult
from nmpy.workflow.common.workers import check_workers
from nmpy.workflow.editing.covariate_effects import (
    CONTINUOUS_FORMS,
    Covariate,
    CovariateEffect,
    TargetParameter,
)
from nmpy.workflow.editing.effect_insertion import get_problem_records, insert_effects
from nmpy.workflow.editing.initial_estimates import rewrite_initial_estimates
from nmpy.workflow.editing.update import map_file_names, replace_file_names, set_based_on_comment
from nmpy.workflow.selection.scm.stepwise import EffectSet, run_stepwise_selection
from nmpy.workflow.selection.scm.summary import build_sections, list_search_warnings

MAX_THETA_COUNT = 500


def scm(
    control: str | PathLike[str],
    *,
    parameters: Sequence[str],
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    cuts: Mapping[str, float] | None = None,
    allometric: Mapping[tuple[str, str], float] | None = None,
    forms: Sequence[str] = CONTINUOUS_FORMS,
    forward: float = 0.05,
    backward: float = 0.01,
    model: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> WorkflowResult:
    """Write the selected model to `model` (run1_scm.ctl for run1.ctl); the tables are `steps` and `effects`.

    `cuts={"APGR": 2}` tests APGR <= 2 against APGR > 2. `allometric={("CL", "WT"): 0.75}` adds that fixed
    power to every model, untested. `forward` and `backward` are the significance levels for inclusion and
    retention.
    """
    _check_options(forms, forward, backward)
    check_workers(workers, scheduler)
    base = load_model(Path(control))
    _check_model(base)
    output_path = _resolve_output_path(base.path, model)
    thresholds = {name.upper(): threshold for name, threshold in (cuts or {}).items()}
    fixed = [
        Covariate(base, covariate.upper()).build_allometric_effect(
            TargetParameter(base, parameter.upper()), exponent
        )
        for (parameter, covariate), exponent in (allometric or {}).items()
    ]
    tested_covariates = [
        Covariate(base, name)
        for name in parse_names([*parse_names(covariates), *parse_names(categorical), *thresholds])
    ]
    variables = [TargetParameter(base, name) for name in parse_names(parameters)]
    all_effects = _build_candidate_effects(
        variables, tested_covariates, parse_names(categorical), thresholds, forms
    )
    candidates = [
        candidate for candidate in all_effects if candidate.pair not in {effect.pair for effect in fixed}
    ]
    family = _SubmodelFamily(base, fixed, candidates)
    fitter = SubmodelFitter(family.full_model.problem, family.full_model.data)
    with open_batch(
        family.full_model, ("scm", forward, backward), fitter, workers, scheduler, progress
    ) as batch:
        base_fit = family.fit_base_model(batch)
        steps = list(
            run_stepwise_selection(
                candidates, base_fit, partial(family.fit_submodels, batch, base_fit), forward, backward
            )
        )
    selected, final_fit = EffectSet(), base_fit
    for test in filter(None, (step.selected_test for step in steps)):
        selected, final_fit = selected ^ {test.effect}, test.fit
    effects = [*fixed, *(candidate for candidate in candidates if candidate in selected)]
    final_estimates = family.select_estimates(effects, final_fit)
    notices = [
        *map(str, family.full_model.data.notices),
        *_list_design_warnings(base, tested_covariates, all_effects, forms),
    ]
    notices += list_search_warnings(steps, final_fit)
    save_file(
        output_path,
        _format_selected_model(base, effects, final_estimates, output_path).encode(),
        lambda notice: notices.append(str(notice)),
    )
    summary = {
        "Tests": f"p < {forward:g} to enter, p < {backward:g} to stay",
        "OFV": f"{base_fit.objective:.3f} at the start, {final_fit.objective:.3f} at the end",
        "Effects": ", ".join(map(str, effects)) or "none",
        "Model": str(output_path),
    }
    if scales := [
        f"{variable.name} ({variable.scale})" for variable in variables if variable.scale != "linear"
    ]:
        summary["Scales"] = f"the logarithm of each factor is added to {', '.join(scales)}"
    title, page_path = f"Covariate search from {base.path.name}", base.path.with_suffix(".scm.html")
    return WorkflowResult(
        title,
        page_path,
        summary,
        notices,
        build_sections(steps, effects, final_estimates, len(base.problem.thetas)),
    )


def _check_options(forms: Sequence[str], forward: float, backward: float) -> None:
    if not (0 < forward < 1 and 0 < backward < 1):
        raise InputError(
            Diagnostic(f"forward and backward must lie between 0 and 1, not {forward} and {backward}")
        )
    if not forms or not set(forms) <= set(CONTINUOUS_FORMS):
        raise InputError(Diagnostic(f"forms must be among {', '.join(CONTINUOUS_FORMS)}, not {forms}"))


def _check_model(model: LoadedModel) -> None:
    check_refittable(model.problem, "scm")
    if not (last_step := model.problem.estimations[-1]).method.spec.has_likelihood_objective:
        hint = "Add $ESTIMATION METHOD=IMP EONLY=1 after it."
        raise InputError(Diagnostic("SAEM's objective cannot be used in a test", last_step.position, hint))


def _resolve_output_path(control: Path, requested_path: str | PathLike[str] | None) -> Path:
    if requested_path is None:
        return control.with_stem(f"{control.stem}_scm")
    if (path := Path(requested_path)).exists() or not path.parent.is_dir():
        raise InputError(Diagnostic(f"{path} must be a new file in an existing directory"))
    return path


def _build_candidate_effects(
    parameters: Sequence[TargetParameter],
    covariates: Sequence[Covariate],
    categorical: Sequence[str],
    cuts: Mapping[str, float],
    forms: Sequence[str],
) -> list[CovariateEffect]:
    if conflicts := cuts.keys() & categorical:
        raise InputError(Diagnostic(f"{min(conflicts)} cannot both be categorical and have a cut-point"))
    effects = []
    for parameter in parameters:
        for covariate in covariates:
            if covariate.name in cuts:
                effects.append(covariate.build_threshold_effect(parameter, cuts[covariate.name]))
            elif covariate.name in categorical or len(covariate.levels) == 2:
                effects.append(covariate.build_categorical_effect(parameter))
            else:
                effects += covariate.build_continuous_effects(parameter, forms)
    return effects


def _list_design_warnings(
    model: LoadedModel,
    covariates: Sequence[Covariate],
    effects: Sequence[CovariateEffect],
    forms: Sequence[str],
) -> Iterator[str]:
    for covariate in covariates:
        tested_forms = {effect.form for effect in effects if effect.covariate == covariate.name}
        if "power" in forms and not covariate.is_positive and tested_forms <= set(CONTINUOUS_FORMS):
            yield f"{covariate.name} is not always positive, so no power of it was tested"
    step = model.problem.estimations[-1]
    if step.method is Method.FO:
        yield "under FO the test's type I error rate exceeds its nominal level"
    elif step.method.spec.is_monte_carlo:
        yield "the OFV has Monte Carlo noise, so a test near its significance level is unreliable"


class _SubmodelFamily:
    """The full model, which has every effect, and its submodels."""

    def __init__(
        self, base: LoadedModel, fixed: Sequence[CovariateEffect], candidates: Sequence[CovariateEffect]
    ) -> None:
        if not 0 < sum(len(effect.terms) for effect in candidates) <= MAX_THETA_COUNT:
            raise InputError(
                Diagnostic(f"the effects to test must have from 1 to {MAX_THETA_COUNT} THETAs in all")
            )
        self._build_candidate_effects, self._base_theta_count = candidates, len(base.problem.thetas)
        self.full_model = load_model(base.path, insert_effects(base, [*fixed, *candidates]))
        self._initial = get_initial_estimates(self.full_model.problem)
        self._theta_indices: dict[CovariateEffect, range] = {}
        end = self._base_theta_count
        for effect in (*fixed, *candidates):
            self._theta_indices[effect] = range(end, end := end + len(effect.terms))
        self._check_objective_dependence([*fixed, *candidates])

    def fit_base_model(self, batch: FitBatch) -> RefitResult:
        (fit,) = batch.run_fits({"": self._build_submodel(EffectSet(), [self._initial])})
        if not fit.is_accepted:
            cause = f"the model without the effects could not be fitted: {fit.cause or fit.status}"
            raise RunError(Diagnostic(cause, Position(str(self.full_model.path))))
        return fit

    def fit_submodels(
        self, batch: FitBatch, base: RefitResult, models: Sequence[EffectSet], current: RefitResult
    ) -> list[RefitResult]:
        starts = [
            self._unpack_estimates(current),
            self._initial if current is base else self._unpack_estimates(base),
        ]
        return batch.run_fits(
            {
                "; ".join(sorted(map(str, effects))): self._build_submodel(effects, starts)
                for effects in models
            }
        )

    def select_estimates(self, effects: Sequence[CovariateEffect], fit: RefitResult) -> Estimates:
        """Return the estimates of `fit` for the model that has only `effects`."""
        estimates = self._unpack_estimates(fit)
        indices = [
            *range(self._base_theta_count),
            *(index for effect in effects for index in self._theta_indices[effect]),
        ]
        return replace(estimates, theta=estimates.theta[indices])

    def _unpack_estimates(self, fit: RefitResult) -> Estimates:
        return self._initial.unpack_values(np.array(fit.values))

    def _build_submodel(self, selected: EffectSet, starts: Sequence[Estimates]) -> Submodel:
        fixed_indices = frozenset(
            index
            for effect in self._build_candidate_effects
            if effect not in selected
            for index in self._theta_indices[effect]
        )
        is_fixed = np.isin(np.arange(len(self._initial.theta)), list(fixed_indices))
        return Submodel(
            fixed_indices,
            tuple(replace(start, theta=np.where(is_fixed, 0.0, start.theta)) for start in starts),
        )

    def _check_objective_dependence(self, effects: Sequence[CovariateEffect]) -> None:
        """Reject a parameter that does not affect the OFV; the search would report no effects on it."""
        model = BoundModel(self.full_model.problem, self.full_model.data)

        def compute_objectives(parameter: str | None) -> list[float]:
            """Return the subject OFVs with only the effects on `parameter` active."""
            theta = self._initial.theta.copy()
            theta[
                [
                    index
                    for effect in effects
                    if effect.parameter != parameter
                    for index in self._theta_indices[effect]
                ]
            ] = 0
            start = replace(self._initial, theta=theta)
            return list(compute_subject_objectives(model, start))

        base_objectives = compute_objectives(None)
        for parameter in dict.fromkeys(
            effect.parameter for effect in effects if effect.terms[0].theta.initial
        ):
            if compute_objectives(parameter) == base_objectives:
                cause = f"the objective does not depend on {parameter}, so no covariate can act through it"
                raise InputError(Diagnostic(cause, Position(str(self.full_model.path))))


def _format_selected_model(
    base: LoadedModel, effects: Sequence[CovariateEffect], estimates: Estimates, output_path: Path
) -> str:
    """Return the selected model's text, with `estimates` as initial values and renamed output files."""
    selected = load_model(base.path, insert_effects(base, effects))
    problem = replace_initial_estimates(selected.problem, estimates)
    text = rewrite_initial_estimates(
        selected.stream.text, str(base.path), get_problem_records(selected), problem
    )
    return set_based_on_comment(replace_file_names(text, map_file_names(base.stream, output_path)), base.path)
