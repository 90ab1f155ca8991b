"""Runs the engine's tasks on the subjects of one data set."""

from collections.abc import Sequence
from functools import cached_property

from nmpy.common.arrays import Array
from nmpy.engine.core.failure import SubjectFailure
from nmpy.engine.core.model_data import ModelData
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.engine.tasks.output_task import OutputTask
from nmpy.engine.tasks.subject_task import SubjectTask
from nmpy.engine.tasks.thread_pool import ThreadPool
from nmpy.model.ir.nodes import Code
from nmpy.model.ir.phases import INITIALISATION_CALL, find_phase_statement_indices, find_phases


class SubjectRunner:
    """Runs tasks on `thread_count` threads of `thread_pool`, which the caller owns. Not reentrant."""

    def __init__(
        self,
        code: Code,
        model_data: ModelData,
        observation_type: int,
        thread_pool: ThreadPool,
        max_threads: int,
    ) -> None:
        self._code, self._model_data, self._observation_type = code, model_data, observation_type
        self.thread_pool = thread_pool
        max_threads = min(model_data.subject_count, max_threads)
        self.thread_count = min(thread_pool.thread_count, max_threads) if max_threads > 1 else 1

    @cached_property
    def output_tasks(self) -> list[OutputTask]:
        return [OutputTask(self._model_data, self._observation_type) for _ in range(self.thread_count)]

    def run_tasks(self, tasks: Sequence[SubjectTask]) -> SubjectFailure | None:
        """Process all subjects, one thread per task. Return the first failure, or None."""
        return self.thread_pool.run_tasks(self._model_data, tasks)

    def run_output_job_past_failures(
        self, parameter_set: ParameterSet, etas: Array, job: OutputJob, perturbation: int = 0
    ) -> list[SubjectFailure]:
        """Run `job` on all subjects, continuing after failures, and return the failures.

        If `job.carries_values`, the subjects run sequentially, as in NONMEM.
        """
        task, count = self.output_tasks[0], self._model_data.subject_count
        if job.carries_values:
            task.load_job(parameter_set, etas, job, perturbation)
            self._model_data.set_cancelled(False)
            parameter_set.carried_values[perturbation] = 0
            self.run_initialization_blocks(task)
            failure = task.process_range(0, count)
        else:
            failure = self.run_output_job(parameter_set, etas, job, perturbation)
        failures = []
        while failure:
            failures.append(failure)
            failure = task.process_range(failure.subject + 1, count)
        return failures

    def run_initialization_blocks(self, task: OutputTask) -> None:
        """Run the ICALL=0 and ICALL=1 blocks, and keep only their WRITE output."""
        for phase in sorted(find_phases(self._code) & {0, INITIALISATION_CALL}):
            task.run_icall_phase(phase, 0, find_phase_statement_indices(self._code, phase))

    def run_output_job(
        self, parameter_set: ParameterSet, etas: Array, job: OutputJob, perturbation: int = 0
    ) -> SubjectFailure | None:
        """Run `job` on the thread pool, filling its arrays. Return the first failure, or None."""
        tasks = self.output_tasks if job.evaluates_records else self.output_tasks[:1]
        for task in tasks:
            task.load_job(parameter_set, etas, job, perturbation)
        return self.run_tasks(tasks)
