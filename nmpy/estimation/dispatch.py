"""Runs one $ESTIMATION record by the method that the registry names."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from time import perf_counter

from nmpy.estimation.interface import FitRequest, MethodFit, mark_interrupted
from nmpy.estimation.summary import add_individual_results
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.methods import Method
from nmpy.results.estimation import EstimationResult


def load_fit_function(method: Method) -> Callable[[EngineModel, FitRequest], MethodFit]:
    """Import the package of `method` on first use, so that start-up does not load the other methods."""
    fit_model: Callable[[EngineModel, FitRequest], MethodFit] = import_module(
        f"nmpy.estimation.{method.spec.package}.fitting"
    ).fit_model
    return fit_model


def run_estimation_step(model: EngineModel, request: FitRequest) -> EstimationResult:
    """Fit the model, then compute the individual results and run the requested covariance step.

    Raise InputError for an invalid option, and ModelEvaluationError if the model fails at the initial or the
    individual estimates. A KeyboardInterrupt after the first evaluation gives the status INTERRUPTED.
    """
    fit_model, start_time = load_fit_function(request.step.method), perf_counter()
    fit = fit_model(model, request)
    result = fit.result
    if fit.posterior is None:
        return result
    try:
        result = add_individual_results(model, request.step, result, fit.posterior)
        result, start_time = replace(result, seconds=perf_counter() - start_time), perf_counter()
        if (
            request.covariance
            and model.space.size
            and (covariance := fit.run_covariance_step(request.covariance))
        ):
            return replace(result, covariance=replace(covariance, seconds=perf_counter() - start_time))
    except KeyboardInterrupt:
        return mark_interrupted(result)
    return result
