"""Passes at several samples of a subject's ETAs, whose ODEs are solved as one SIMD batch."""

from libc.math cimport INFINITY

from nmpy.engine.core.kernel cimport OK
from nmpy.engine.core.model_data cimport ABSENT, ModelData
from nmpy.engine.events.subject_evaluator cimport PLAN_INTERVALS
from nmpy.engine.math.simd cimport SIMD_WIDTH


cdef bint has_steady_state(ModelData model_data, int subject) noexcept nogil:
    cdef int record
    for record in range(model_data.subject_starts[subject], model_data.subject_starts[subject + 1]):
        if model_data.records[record].steady_state:
            return True
    return False


cdef class BatchSamplingTask(SamplingTask):
    def __init__(self, ModelData model_data, int observation_type, bint interaction):
        super().__init__(model_data, observation_type, interaction)
        self.batch_etas = self.arena.allocate_doubles(SIMD_WIDTH * model_data.eta_count)

    def configure_batch_solver(self, tolerance):
        """Enable batching at relative `tolerance`, unless it is None or the intervals cannot be planned.

        Planning requires code that reads no amounts between observations.
        """
        self.is_batching_enabled = (
            tolerance is not None
            and self.evaluator.can_use_cached_amounts
            and not (self.model_data.layout.pk_reads_amounts or self.model_data.error_has_side_effects)
            and self.model_data.initial_steady_state_index == ABSENT
            and self.model_data.layout.switch_site_count == 0
        )
        if self.is_batching_enabled:
            self.batch_solver = self.batch_solver or BatchOdeSolver(self.model_data)
            self.batch_solver.relative_tolerance = tolerance

    cdef bint select_subject(self, int subject) noexcept nogil:
        self.uses_batch_solver = self.is_batching_enabled and not has_steady_state(self.model_data, subject)
        return SamplingTask.select_subject(self, subject)

    cdef int solve_batch(self, int count) noexcept nogil:
        """Solve the ODEs of the first `count` samples, for `evaluate_sample`."""
        cdef int sample_index, planned_mask = 0
        cdef void* sample
        if not self.uses_batch_solver:
            return OK
        for sample_index in range(count):
            sample = <void*>self.batch_solver.sample_pointers[sample_index]
            (<SampleState>sample).interval_plan.start_recording()
            self.evaluator.event_processor.compartments.interval_plan = <void*>(
                <SampleState>sample
            ).interval_plan
            if (
                self.posterior.evaluate_likelihood(
                    get_sample_etas(self, sample_index), 0, PLAN_INTERVALS, &self.terms
                )
                == OK
            ):
                planned_mask |= 1 << sample_index
        self.evaluator.event_processor.compartments.interval_plan = NULL
        return self.batch_solver.solve_batch(planned_mask, self.evaluator.frame)

    cdef int evaluate_sample(self, int sample_index, int solver_mode) noexcept nogil:
        """Fill `terms`. A sample that fails in the batch is retried with the scalar solver."""
        cdef int status
        if (
            self.uses_batch_solver
            and (<SampleState>self.batch_solver.sample_pointers[sample_index]).is_solved
        ):
            status = self.replay_intervals(
                <SampleState>self.batch_solver.sample_pointers[sample_index],
                get_sample_etas(self, sample_index),
                solver_mode,
            )
            if status or self.terms.value < INFINITY:
                return status
        return self.evaluate_likelihood(get_sample_etas(self, sample_index), 0, solver_mode)

    cdef int replay_intervals(self, SampleState sample, const double* eta, int solver_mode) noexcept nogil:
        sample.interval_plan.start_replay()
        self.evaluator.event_processor.compartments.interval_plan = <void*>sample.interval_plan
        cdef int status = self.evaluate_likelihood(eta, 0, solver_mode)
        self.evaluator.event_processor.compartments.interval_plan = NULL
        return status
