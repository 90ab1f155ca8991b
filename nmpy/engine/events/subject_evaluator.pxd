# One thread's evaluation of a subject. The arena owns the arrays; the outputs are valid until the next pass.
# `etas` has one value per ETA of the model, and `solve_mode` is a SolveMode. Methods of type int return a
# Status, except `get_observation_type`; after a failure, `invoker.record` is the failed record.

cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport KernelFrame
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.core.parameter_view cimport ParameterView
from nmpy.engine.events.event_processor cimport EventProcessor
from nmpy.engine.events.kernel_invoker cimport KernelInvoker
from nmpy.engine.events.repetition cimport RepetitionHandler


# How a pass computes the amounts.
cdef enum SolveMode:
    ADAPTIVE_STEPS           # choose new integration steps, and cache the amounts
    ADAPTIVE_STEPS_NO_STORE  # the same, without caching the amounts
    PLAN_INTERVALS           # only record the intervals in an IntervalPlan; $ERROR does not run
    REPLAY_STEPS             # repeat the steps of the last adaptive pass, and cache the amounts
    REPLAY_STEPS_NO_STORE    # the same, without caching the amounts
    CACHED_AMOUNTS           # read the amounts cached by the last ADAPTIVE_STEPS or REPLAY_STEPS pass


# The duals of one observation in SubjectEvaluator.outputs. dY/dEPS follows for each EPS.
cdef enum:
    Y_OUTPUT
    LOWER_LIMIT_OUTPUT
    UPPER_LIMIT_OUTPUT
    FIRST_EPS_OUTPUT


cdef class RecordListener:
    cdef int handle_record_start(self, int record) noexcept nogil
    cdef int handle_advance_end(self, int record) noexcept nogil
    cdef int handle_pk_end(self, int record) noexcept nogil
    cdef int handle_record_end(self, int record) noexcept nogil


@cython.final
cdef class SubjectEvaluator:
    cdef Arena arena
    cdef ModelData model_data
    cdef KernelInvoker invoker
    cdef EventProcessor event_processor  # None for $PRED
    cdef RepetitionHandler repetition    # None unless $PRED sets RPTO
    cdef KernelFrame* frame
    cdef RecordListener listener         # if set, $ERROR runs on every record that CALLFL selects
    cdef int observation_type            # an ObservationType; if PREDICTION, F_FLAG overrides it
    cdef bint can_use_cached_amounts

    cdef int tangent_count           # at most ModelData.max_tangent_count
    cdef int* tangent_input_indices  # per tangent: an ETA index, or `eta_count` + a THETA index

    # Results of the last pass, per observation.
    cdef int observation_count
    cdef double* outputs
    cdef int* observation_types
    cdef int* record_indices
    cdef double* correlations

    cdef readonly long pass_count
    cdef double next_poll_time
    cdef object pending_exception

    cdef void select_subject(self, int subject) noexcept nogil
    cdef int evaluate_subject(
        self, ParameterView parameters, int perturbation, int subject, const double* etas, int solve_mode
    ) noexcept nogil
    cdef int prepare_pass(
        self, ParameterView parameters, int perturbation, int subject, const double* etas
    ) noexcept nogil
    cdef int evaluate_records(self, int solve_mode) noexcept nogil
    cdef int evaluate_record(self, bint is_first, int solve_mode) noexcept nogil
    cdef void clear_correlations(self) noexcept nogil
    cdef bint should_call_error(self, bint is_first) noexcept nogil
    cdef int store_observation(self) noexcept nogil
    cdef int get_observation_type(self) noexcept nogil
    cdef bint should_stop(self) noexcept nogil

    cdef inline double* get_output(self, int observation, int output_index) noexcept nogil:
        cdef size_t first_index = <size_t>observation * (FIRST_EPS_OUTPUT + self.frame.eps_count)
        return self.outputs + (first_index + output_index) * self.frame.stride
