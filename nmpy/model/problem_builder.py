"""Builds one problem, reading its records in dependency order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from nmpy.control.data_record import read_data_record
from nmpy.control.data_spec import DataSpec, InputSpec
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.input_record import read_input_record
from nmpy.control.records import ControlRecord
from nmpy.control.sizes_record import read_sizes
from nmpy.control.stream import ProblemRecords
from nmpy.model.data_requirements import build_data_requirements
from nmpy.model.kinetics.builder import MAX_RELATIVE_DIGITS
from nmpy.model.kinetics.compartments import Kinetics
from nmpy.model.parameters import ProblemParameters
from nmpy.model.problem import Problem
from nmpy.model.problem_checks import check_problem
from nmpy.model.problem_notices import find_problem_notices
from nmpy.model.records.anneal import read_annealed_variances
from nmpy.model.records.estimation import read_covariance, read_estimations
from nmpy.model.records.initial_values import read_initial_etas, read_specification_input
from nmpy.model.records.output_items import OutputItemResolver
from nmpy.model.records.output_options import apply_output_options, find_aliases, find_spellings
from nmpy.model.records.parameters import (
    add_default_variances,
    add_parameter_counts,
    read_parameters,
    substitute_prior_means,
)
from nmpy.model.records.scatterplot import read_scatters
from nmpy.model.records.simulation import read_simulation
from nmpy.model.records.table import read_tables
from nmpy.model.semantic.model_builder import CODE_RECORDS, CheckedModel, CodeContext, build_model
from nmpy.model.steps import CovarianceStep, Estimation, Likelihood, OutputItemKind

_Part = TypeVar("_Part")


class SharedProblemRecords:
    """The first problem's records that apply to all problems."""

    def __init__(self, source: ProblemRecords, errors: ErrorCollector) -> None:
        self.prior = source.join_records("PRIOR")
        self.spellings = find_spellings(source)
        self._source = source
        self._sizes = read_sizes(source.find_records("SIZES"), errors)
        self._cached_model: tuple[CodeContext, CheckedModel] | None = None

    def build_code_model(self, context: CodeContext) -> CheckedModel:
        """Return the code model for `context`. Raises InputError for invalid code.

        The last result is cached, so a stream with one problem per subject builds its code once.
        """
        if not self._cached_model or self._cached_model[0] != context:
            full_context = replace(context, position=self._source.position, sizes=self._sizes)
            self._cached_model = context, build_model(self._source.find_records(*CODE_RECORDS), full_context)
        return self._cached_model[1]


class ProblemBuilder:
    """Builds a `Problem`. An invalid part becomes None, and the independent parts are still checked."""

    def __init__(
        self,
        source: ProblemRecords,
        shared_records: SharedProblemRecords,
        previous: Problem | None,
        errors: ErrorCollector,
    ) -> None:
        self._source, self._shared_records, self._previous, self._errors = (
            source,
            shared_records,
            previous,
            errors,
        )
        self._estimations = read_estimations(source.find_records("ESTIMATION"), errors)
        self._covariance = self._read_record("COVARIANCE", lambda record: read_covariance(record, errors))
        self._simulation = self._read_record("SIMULATION", read_simulation)
        self._msfi = self._read_record("MSFI", lambda record: read_specification_input(record, errors))

    def build_problem(self) -> Problem | None:
        """Return the problem, or None if `errors` has any error, from this or a previous problem."""
        prior = self._source.join_records("PRIOR") or self._shared_records.prior
        parameters = self._try_step(lambda: read_parameters(self._source, prior))
        columns = self._try_step(self._read_input_spec)
        data = columns and self._try_step(lambda: self._read_data_spec(columns))
        model = columns and self._try_step(lambda: self._build_code_model(columns, parameters))
        if not (parameters and columns and model):
            return None
        if not self._source.find_records("MSFI"):
            parameters = add_default_variances(parameters, model, self._source.position)
        problem = self._assemble_problem(parameters, columns, data or DataSpec(""), model)
        if not self._errors:  # otherwise the problem lacks the invalid options
            check_problem(problem, self._previous, self._errors)
            for position in () if self._can_omit_initial_estimates else parameters.omitted_positions:
                self._errors.add_error(
                    "an initial estimate is needed here, because the first step is not a search", position
                )
        if self._errors:
            return None
        return replace(problem, notices=find_problem_notices(problem, parameters, model, self._source))

    @property
    def _can_omit_initial_estimates(self) -> bool:
        """Default initial estimates are valid only as the starting point of a search."""
        if self._simulation or not self._estimations:
            return False
        return self._estimations[0].is_search

    def _try_step(self, step: Callable[[], _Part]) -> _Part | None:
        with self._errors.collect_errors():
            return step()
        return None

    def _read_record(self, name: str, reader: Callable[[ControlRecord], _Part]) -> _Part | None:
        record = self._source.join_records(name)
        return self._try_step(lambda: reader(record)) if record else None

    def _read_input_spec(self) -> InputSpec:
        if record := self._source.join_records("INPUT"):
            return read_input_record(record)
        if self._previous:
            return self._previous.input
        raise make_input_error("the problem has no $INPUT", self._source.position)

    def _read_data_spec(self, columns: InputSpec) -> DataSpec:
        record = self._source.join_records("DATA")
        data = read_data_record(record, columns, self._errors) if record else None
        if data and not data.reused:
            return data
        if not self._previous:
            raise make_input_error("the first problem needs $DATA with a file name", self._source.position)
        return replace(self._previous.data, reused=True, checkout=bool(data and data.checkout))

    def _build_code_model(self, columns: InputSpec, parameters: ProblemParameters | None) -> CheckedModel:
        if self._previous and (code_records := self._source.find_records(*CODE_RECORDS)):
            hint = "Later problems use the first one's code."
            raise make_input_error(
                f"${code_records[0].name} belongs in the first problem", code_records[0].position, hint
            )
        simulation = self._simulation
        context = CodeContext(
            columns,
            population=self._is_population_implied(columns),
            needs_prediction=not simulation or simulation.prediction,
        )
        if parameters and not self._source.find_records("MSFI"):
            context = add_parameter_counts(
                context, parameters, can_omit_variances=self._can_omit_initial_estimates
            )
        return self._shared_records.build_code_model(context)

    def _is_population_implied(self, columns: InputSpec) -> bool:
        if self._msfi and self._msfi.population is not None:
            return self._msfi.population
        steps = self._estimations
        has_no_residual = any(step.likelihood is not Likelihood.PREDICTION for step in steps) or bool(
            self._simulation and not self._simulation.prediction
        )
        return (
            any(step.method.spec.requires_population for step in steps)
            or (has_no_residual and bool(self._source.find_records("OMEGA", "MSFI")))
            or (columns.has_l1_label and not steps)  # simulation draws one ETA for each L1, as for a subject
            or bool(self._msfi and self._previous and not self._previous.single_subject)
        )

    def _assemble_problem(
        self, parameters: ProblemParameters, columns: InputSpec, data: DataSpec, model: CheckedModel
    ) -> Problem:
        problem = Problem(
            number=self._previous.number + 1 if self._previous else 1,
            title=self._source.title,
            input=columns,
            data=data,
            data_requirements=build_data_requirements(
                model, self._estimations, is_simulated=bool(self._simulation)
            ),
            thetas=parameters.thetas.values,
            omegas=parameters.omegas.values,
            sigmas=parameters.sigmas.values,
            code=substitute_prior_means(model.code, parameters),
            kinetics=model.kinetics
            and _apply_step_tolerances(model.kinetics, self._estimations, self._covariance),
            prior=parameters.prior,
            single_subject=model.single_subject,
            subpopulation_count=model.subpopulation_count,
            annealed_variances=self._read_record("ANNEAL", read_annealed_variances) or (),
            msfi=self._msfi,
            simulation=self._simulation,
            estimations=self._estimations,
            covariance=self._covariance if self._estimations or self._msfi else None,
        )
        return self._add_output_specs(self._add_initial_etas(problem), model, parameters)

    def _add_initial_etas(self, problem: Problem) -> Problem:
        if self._source.find_records("ETAS") and (phis := self._source.find_records("PHIS")):
            self._errors.add_error("$PHIS cannot be used together with $ETAS", phis[0].position)
        name = "PHIS" if self._source.find_records("PHIS") else "ETAS"
        etas = self._read_record(
            name, lambda record: read_initial_etas(record, problem.eta_count, self._errors)
        )
        return replace(problem, initial_etas=etas)

    def _add_output_specs(
        self, problem: Problem, model: CheckedModel, parameters: ProblemParameters
    ) -> Problem:
        source, errors = self._source, self._errors
        problem = apply_output_options(problem, source, self._previous, errors)
        problem = replace(problem, aliases=find_aliases(parameters, model))
        items = OutputItemResolver(problem, model, parameters.omegas.names, self._shared_records.spellings)
        tables, residual_options = read_tables(source.find_records("TABLE"), items, errors)
        scatters = read_scatters(source.find_records("SCATTERPLOT"), items, errors)
        problem = replace(problem, tables=tables, scatters=scatters, residual_options=residual_options)
        reported = frozenset(item.name for item in problem.reported_items if item.kind is OutputItemKind.DATA)
        return replace(
            problem,
            data_requirements=replace(
                problem.data_requirements, reported_labels=reported - model.data_labels
            ),
        )


def _apply_step_tolerances(
    kinetics: Kinetics, steps: Sequence[Estimation], covariance: CovarianceStep | None
) -> Kinetics:
    requested = [10.0**-step.absolute_digits for step in (*steps, covariance) if step]
    if covariance:
        relative = 10.0 ** -min(covariance.relative_digits, MAX_RELATIVE_DIGITS)
        kinetics = replace(kinetics, relative_tolerance=min(kinetics.relative_tolerance, relative))
    return replace(kinetics, absolute_tolerance=min([kinetics.absolute_tolerance, *requested]))
