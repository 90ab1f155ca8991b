"""One pass over a subject's records, which gives Y and its derivatives at each observation."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic
from libc.math cimport isfinite
from libc.string cimport memcpy, memset

from nmpy.engine.core.kernel cimport CANCELLED, NOT_FINITE, OK, is_cancelled
from nmpy.engine.core.model_data cimport ABSENT, EventRecord, get_dual
from nmpy.engine.events.kernel_invoker cimport ICALL_SIMULATION
from nmpy.engine.math.duals cimport copy_dual, set_constant

# Values of CALLFL in $ERROR.
cdef enum:
    CALLFL_OBSERVATIONS = 0
    CALLFL_ONCE = 1

cdef enum:
    CALL_ERROR = 1  # a bit of the CALL item

cdef double POLL_SECONDS = 0.05
cdef int CALLS_PER_POLL = 64  # calls of `is_cancelled` between two reads of the clock


cdef bint poll_cancellation(void* evaluator) noexcept nogil:
    return (<SubjectEvaluator>evaluator).should_stop()


cdef void check_signals(SubjectEvaluator evaluator) noexcept with gil:
    """Run Python's signal handlers. If one raises an exception, store it and cancel the job.

    A separate function, because one with a `with gil` block acquires the GIL at every return.
    """
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        evaluator.pending_exception = error
        evaluator.model_data.cancelled = True


cdef class RecordListener:
    """Callbacks for each record of a pass. Each returns a Status; any but OK ends the pass."""

    cdef int handle_record_start(self, int record) noexcept nogil:
        return OK

    cdef int handle_advance_end(self, int record) noexcept nogil:
        return OK

    cdef int handle_pk_end(self, int record) noexcept nogil:
        return OK

    cdef int handle_record_end(self, int record) noexcept nogil:
        return OK


@cython.final
cdef class SubjectEvaluator:
    """Evaluates the model for one subject at a time. Not thread-safe."""

    def __init__(self, ModelData model_data, int observation_type):
        cdef size_t max_observation_count = model_data.max_observation_count
        self.arena = Arena()
        self.model_data = model_data
        self.observation_type = observation_type
        self.invoker = KernelInvoker(model_data)
        self.frame = &self.invoker.frame
        self.frame.poll_cancellation, self.frame.poll_context = poll_cancellation, <void*>self
        if model_data.kinetics is not None:
            self.event_processor = EventProcessor(model_data, self.invoker)
            self.can_use_cached_amounts = not (
                self.event_processor.has_interior_calls or model_data.des_is_read
            )
        elif "RPTO" in model_data.layout.slots:
            self.repetition = RepetitionHandler(self.invoker)
        self.tangent_input_indices = self.arena.copy_integers(range(model_data.max_tangent_count))
        self.outputs = self.arena.allocate_doubles(
            max_observation_count * (FIRST_EPS_OUTPUT + model_data.eps_count) * model_data.max_stride
        )
        self.observation_types = self.arena.allocate_integers(max_observation_count)
        self.record_indices = self.arena.allocate_integers(max_observation_count)
        self.correlations = self.arena.allocate_doubles(max_observation_count * model_data.correlations.count)

    def pop_pending_exception(self):
        """Return and clear the exception raised by a signal handler, or None."""
        exception, self.pending_exception = self.pending_exception, None
        return exception

    cdef void select_subject(self, int subject) noexcept nogil:
        """Clear the previous subject's cache, so that results do not depend on the processing order."""
        if self.event_processor is not None:
            self.event_processor.steady_state.cached_trough_count = 0

    cdef int evaluate_subject(
        self, ParameterView parameters, int perturbation, int subject, const double* etas, int solve_mode
    ) noexcept nogil:
        return self.prepare_pass(parameters, perturbation, subject, etas) or self.evaluate_records(solve_mode)

    cdef int prepare_pass(
        self, ParameterView parameters, int perturbation, int subject, const double* etas
    ) noexcept nogil:
        self.invoker.select_subject(parameters, perturbation, subject)
        self.invoker.reset_variables(
            self.tangent_count,
            parameters.carried_values
            + perturbation * parameters.carried_value_stride
            + <size_t>subject * self.model_data.carried_variable_count,
        )
        self.invoker.seed_inputs(self.tangent_input_indices, etas)
        return self.invoker.call_mix()

    cdef int evaluate_records(self, int solve_mode) noexcept nogil:
        cdef int first_record = self.model_data.subject_starts[self.invoker.subject], record, status
        self.pass_count += 1
        self.observation_count = 0
        if solve_mode == CACHED_AMOUNTS and not self.can_use_cached_amounts:
            solve_mode = REPLAY_STEPS_NO_STORE
        if self.event_processor is not None and solve_mode != CACHED_AMOUNTS:
            self.event_processor.begin_pass(solve_mode == REPLAY_STEPS or solve_mode == REPLAY_STEPS_NO_STORE)
        if self.repetition is not None:
            self.repetition.begin_pass()
        for record in range(first_record, self.model_data.subject_starts[self.invoker.subject + 1]):
            self.invoker.select_record(record)
            status = (
                CANCELLED
                if is_cancelled(self.frame)
                else self.evaluate_record(record == first_record, solve_mode)
            )
            if status:
                return status
        return OK

    cdef int evaluate_record(self, bint is_first, int solve_mode) noexcept nogil:
        cdef int record = self.invoker.record
        cdef bint has_listener = self.listener is not None
        cdef bint is_observed = self.model_data.records[record].is_observed and solve_mode != PLAN_INTERVALS
        cdef int status = self.listener.handle_record_start(record) if has_listener else OK
        cdef bint needs_prediction = (
            is_observed
            or has_listener
            or self.model_data.error_has_side_effects
            or self.model_data.des_is_read
        )
        if self.model_data.correlations.count and self.frame.newl2 == 1:
            self.clear_correlations()
        if self.event_processor is not None and not status:
            if solve_mode == CACHED_AMOUNTS:
                status = self.event_processor.restore_cached_amounts(is_first)
            else:
                status = self.event_processor.advance_to_record(is_first)
                if has_listener:
                    status = (
                        status
                        or self.listener.handle_advance_end(record)
                        or self.listener.handle_pk_end(record)
                    )
                status = status or self.event_processor.apply_record()
                if solve_mode == ADAPTIVE_STEPS or solve_mode == REPLAY_STEPS:
                    memcpy(
                        self.event_processor.get_cached_amounts(),
                        self.frame.amounts,
                        (self.model_data.compartment_count + 1) * self.frame.stride * sizeof(double),
                    )
            if needs_prediction:
                status = status or self.event_processor.compute_prediction()
        if needs_prediction and self.should_call_error(is_first):
            status = status or self.invoker.call_error()
            if self.repetition is not None:
                status = status or self.repetition.process_request(0)
        elif has_listener and self.model_data.y_index != ABSENT:
            copy_dual(
                get_dual(self.frame, self.model_data.y_index), self.frame.prediction, self.frame.tangent_count
            )
        if is_observed:
            status = status or self.store_observation()
        if has_listener:
            status = status or self.listener.handle_record_end(record)
        if self.event_processor is not None and solve_mode != CACHED_AMOUNTS:
            status = status or self.event_processor.finish_record()
        return status

    cdef void clear_correlations(self) noexcept nogil:
        """Zero CORRL2: an L2 record that does not assign it is uncorrelated with the previous ones."""
        cdef size_t dual_count = min(
            self.model_data.correlations.count, <int>self.frame.ndrec * self.model_data.correlated_block_count
        )
        cdef double* duals = get_dual(self.frame, self.model_data.correlations.first_index)
        memset(duals, 0, dual_count * self.frame.stride * sizeof(double))

    cdef bint should_call_error(self, bint is_first) noexcept nogil:
        cdef const EventRecord* record = self.model_data.records + self.invoker.record
        cdef bint is_simulating = self.frame.icall == <int>ICALL_SIMULATION
        if self.event_processor is None or self.model_data.error_calls < CALLFL_OBSERVATIONS or is_simulating:
            return True
        # With CALLFL=1, NONMEM reuses the derivatives of the first call; calling again gives the same Y.
        return (
            record.is_observed
            or record.call & CALL_ERROR
            or (is_first and self.model_data.error_calls == CALLFL_ONCE)
        )

    cdef int store_observation(self) noexcept nogil:
        cdef KernelFrame* frame = self.frame
        cdef int observation = self.observation_count, tangent_count = frame.tangent_count, index, dual_index
        cdef double* duals = self.get_output(observation, Y_OUTPUT)
        copy_dual(duals, get_dual(frame, self.model_data.y_index), tangent_count)
        if self.model_data.lower_limit_index != ABSENT:
            copy_dual(
                duals + LOWER_LIMIT_OUTPUT * frame.stride,
                get_dual(frame, self.model_data.lower_limit_index),
                tangent_count,
            )
        if self.model_data.upper_limit_index != ABSENT:
            copy_dual(
                duals + UPPER_LIMIT_OUTPUT * frame.stride,
                get_dual(frame, self.model_data.upper_limit_index),
                tangent_count,
            )
        for index in range(frame.eps_count):
            dual_index = self.model_data.eps_derivative_indices[index]
            if dual_index == ABSENT:
                set_constant(duals + (FIRST_EPS_OUTPUT + index) * frame.stride, 0, tangent_count)
            else:
                copy_dual(
                    duals + (FIRST_EPS_OUTPUT + index) * frame.stride,
                    get_dual(frame, dual_index),
                    tangent_count,
                )
        for index in range(self.model_data.correlations.count):
            self.correlations[<size_t>observation * self.model_data.correlations.count + index] = get_dual(
                frame, self.model_data.correlations.first_index + index
            )[0]
        self.observation_types[observation] = self.get_observation_type()
        self.record_indices[observation] = self.invoker.record
        self.observation_count += 1
        return OK if isfinite(duals[0]) else NOT_FINITE

    cdef int get_observation_type(self) noexcept nogil:
        if self.observation_type or self.model_data.f_flag_index == ABSENT:
            return self.observation_type
        return <int>get_dual(self.frame, self.model_data.f_flag_index)[0]

    cdef bint should_stop(self) noexcept nogil:
        """Check for signals at most every POLL_SECONDS, and return True if the job is cancelled."""
        cdef double now = monotonic()
        if now > self.next_poll_time:
            self.next_poll_time = now + POLL_SECONDS
            check_signals(self)
        self.frame.poll_countdown = 0 if self.model_data.cancelled else CALLS_PER_POLL
        return self.model_data.cancelled
