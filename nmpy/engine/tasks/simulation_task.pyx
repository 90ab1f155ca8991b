"""The simulation step: an output pass with random ETAs and EPSs, which writes Y into DV."""

from libc.string cimport memcpy

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport (
    EXITED, INVALID_DOSE, INVALID_SCALE, NOT_FINITE, NO_STEADY_STATE, TOO_MANY_STEPS
)
from nmpy.engine.core.model_data cimport ABSENT, ModelData
from nmpy.engine.events.kernel_invoker cimport ICALL_SIMULATION
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS
from nmpy.engine.tasks.output_task cimport OutputTask
from nmpy.engine.tasks.random_effect_sampler cimport RandomEffectSampler

# Per subject. EXIT 1 with a code from 1000 to 9999 counts as an attempt, but not as an error.
cdef int MAX_ERROR_COUNT = 10
cdef int MAX_ATTEMPT_COUNT = 10000


cdef class SimulationTask(OutputTask):
    """Fills `etas`, (subjects, ETAs), and for a mixture `drawn_subpopulations`, (subjects,), with its draws.

    `cholesky_factors` are the lower factors of OMEGA and SIGMA. The arrays are borrowed for the task's
    lifetime. Use one thread, because all subjects share the random `sources`.
    """

    cdef RandomEffectSampler sampler
    cdef double* drawn_etas
    cdef double* drawn_subpopulations
    cdef double* original_data  # of the current subject, before the code changes any item
    cdef readonly int attempt_count  # of the last subject
    cdef readonly int redrawn_count  # subjects that needed more than one attempt

    def __init__(
        self, ModelData model_data, step, sources, cholesky_factors, etas, drawn_subpopulations, job
    ):
        OutputTask.__init__(self, model_data, 0)
        self.evaluator.listener = self.collector = self.sampler = RandomEffectSampler(
            self.evaluator, step, sources, cholesky_factors, job
        )
        cdef Arena arena = self.sampler.arena
        self.drawn_etas = arena.borrow_doubles(etas, (model_data.subject_count, model_data.eta_count))
        self.drawn_subpopulations = arena.borrow_doubles(drawn_subpopulations, (model_data.subject_count,))
        self.original_data = arena.allocate_doubles(
            <size_t>model_data.max_record_count * model_data.column_count
        )
        self.evaluator.invoker.always_recompute = True

    @property
    def negative_parameter(self):
        """The index in `basic_parameters` of the one that made the last attempt fail, or None."""
        return None if self.sampler.negative_parameter == ABSENT else self.sampler.negative_parameter

    @property
    def has_draws_between_observations(self):
        return self.sampler.has_draws_between_observations

    cdef int process_subject(self, int subject) noexcept nogil:
        """Retry a subject that fails with new ETAs and EPSs, in the same subpopulation."""
        cdef size_t first = self.model_data.subject_starts[subject], width = self.model_data.column_count
        cdef size_t byte_count = (
            (self.model_data.subject_starts[subject + 1] - first) * width * sizeof(double)
        )
        cdef int status, error_count = 0
        memcpy(self.original_data, self.model_data.data + first * width, byte_count)
        self.sampler.etas = self.drawn_etas + <size_t>subject * self.model_data.eta_count
        self.evaluator.frame.icall = <int>ICALL_SIMULATION
        self.attempt_count = 0
        while True:
            self.attempt_count += 1
            status = self.simulate_once(subject)
            if not self.is_recoverable(status):
                break
            error_count += not (status == EXITED and 1000 <= self.evaluator.frame.exit_code <= 9999)
            if error_count == MAX_ERROR_COUNT or self.attempt_count == MAX_ATTEMPT_COUNT:
                break
            memcpy(self.model_data.data + first * width, self.original_data, byte_count)
            self.evaluator.invoker.save_carried_values(self.get_carried_values(subject))
        self.redrawn_count += self.attempt_count > 1
        self.store_subject_outputs(subject)
        return status

    cdef int simulate_once(self, int subject) noexcept nogil:
        self.evaluator.select_subject(subject)
        cdef int status = self.evaluator.prepare_pass(self.parameters, 0, subject, self.sampler.etas)
        if self.model_data.mixture_probabilities.count:
            if self.attempt_count == 1:
                self.drawn_subpopulations[subject] = self.draw_subpopulation()
            self.evaluator.frame.mixnum = self.evaluator.frame.mixest = self.drawn_subpopulations[subject]
        self.sampler.begin_subject()
        return status or self.evaluator.evaluate_records(ADAPTIVE_STEPS)

    cdef bint is_recoverable(self, int status) noexcept nogil:
        """True for EXIT 1 and for errors of the kinetics, but not for a Y that is not finite."""
        cdef int count = self.evaluator.observation_count
        if status == EXITED:
            return self.evaluator.frame.exit_level == 1
        if status == NOT_FINITE:
            return count == 0 or self.evaluator.record_indices[count - 1] != self.evaluator.invoker.record
        return status in (TOO_MANY_STEPS, NO_STEADY_STATE, INVALID_DOSE, INVALID_SCALE)

    cdef int draw_subpopulation(self) noexcept nogil:
        cdef int index, chosen = 1
        cdef double remaining_probability = self.sampler.eta_source.draw_uniform()
        for index in range(self.model_data.mixture_probabilities.count):
            if remaining_probability > 0 and self.evaluator.frame.mixp[index] > 0:
                chosen = index + 1
            remaining_probability -= self.evaluator.frame.mixp[index]
        return chosen
