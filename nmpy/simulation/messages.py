"""The errors and notices of the simulation step."""

from collections.abc import Iterator, Sequence

from nmpy.common.errors import Diagnostic, Position, RunError
from nmpy.engine.core.kernel import Status
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.engine.tasks.simulation_job import SimulationJob
from nmpy.engine.tasks.simulation_task import SimulationTask
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.failure_diagnosis import explain_evaluation_error
from nmpy.model.steps import Simulation


def explain_simulation_failure(
    model: EngineModel,
    step: Simulation,
    task: SimulationTask,
    error: ModelEvaluationError,
    parameter_names: Sequence[str],
) -> RunError:
    """Return the RunError for a failed subject. `parameter_names` names the job's `basic_parameters`."""
    failure, dataset = error.failure, model.dataset
    assert failure is not None
    position = Position(dataset.file, int(dataset.lines[failure.record]))
    if task.negative_parameter is not None:
        name = parameter_names[task.negative_parameter]
        diagnostics = [Diagnostic(f"the simulated {name} is negative", position)]
    elif failure.cause is Status.INVALID_VARIANCE:
        diagnostics = [Diagnostic("the correlation matrix in CORRL2 is not positive semidefinite", position)]
    else:
        diagnostics = list(explain_evaluation_error(model, error).diagnostics)
    if task.attempt_count > 1:
        message = f"the simulation of this subject failed {task.attempt_count} times with new ETAs and EPSs"
        hint = "The limit is 10 errors, or 10000 attempts after EXIT 1 with a code from 1000 to 9999."
        diagnostics.append(Diagnostic(message, step.position, hint))
    return RunError(*diagnostics)


def find_notices(
    model: EngineModel,
    step: Simulation,
    task: SimulationTask,
    job: SimulationJob,
    predictions: RecordPredictions,
) -> Iterator[Diagnostic]:
    """Yield the notices of one replicate. Their text is the same for all, so duplicates can be dropped."""
    if task.redrawn_count:
        message = (
            "some subjects were simulated again with new ETAs and EPSs, after EXIT 1 or a kinetics error"
        )
        yield Diagnostic(message, step.position, "The simulated distributions are therefore truncated.")
    if task.has_draws_between_observations:
        message = "SIMEPS is called on records between observations, where NONMEM's simulated values differ"
        hint = "NONMEM then loses part of the correlation in CORRL2. Call SIMEPS only if MDV is 0."
        yield Diagnostic(message, step.position, hint)
    if job.sets_dv and job.sets_flagged_dv and predictions.observation_types[model.dataset.observed].any():
        hint = "On those records, set Y to the simulated value under IF (ICALL.EQ.4)."
        yield Diagnostic("simulation copies Y to DV also where F_FLAG is not 0", step.position, hint)
    if not job.sets_dv and job.sets_flagged_dv:
        hint = "With LIKELIHOOD, -2LL or NOPREDICTION, assign DV under IF (ICALL.EQ.4)."
        yield Diagnostic(
            "the code does not assign DV, so simulation leaves it unchanged", step.position, hint
        )
