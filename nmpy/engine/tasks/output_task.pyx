"""Passes that store the model's predictions, derivatives and variables for every record."""

from libc.string cimport memcpy

from nmpy.engine.core.kernel cimport CANCELLED, OK
from nmpy.engine.core.model_data cimport (
    ABSENT, DOSE_EVENT, RESET_EVENT, EventRecord, ModelData, get_dual, get_variable
)
from nmpy.engine.events.kernel_invoker cimport ICALL_ANALYSIS
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS
from nmpy.engine.math.duals cimport set_constant

import numpy as np


cdef void record_write_output(
    KernelFrame* frame, int statement, const double* numbers, int count
) noexcept nogil:
    with gil:
        (<OutputCollector>frame.callback_context).write_outputs.append(
            (statement, [numbers[index] for index in range(count)])
        )


cdef double* borrow_unless_empty(Arena arena, array, tuple shape) except? NULL:
    return arena.borrow_doubles(array, shape) if array.size else NULL


cdef class OutputCollector(RecordListener):
    def __init__(self, SubjectEvaluator evaluator):
        self.evaluator = evaluator
        self.write_outputs = []
        self.stop_record = ABSENT

    cdef int handle_record_start(self, int record) noexcept nogil:
        cdef const double* previous_variables = self.previous_variables
        cdef int index
        if not self.has_saved_slots:
            return OK
        for index in range(self.slot_count):
            if self.slot_kinds[index] == SAVED_SLOT:
                set_constant(
                    get_variable(self.evaluator.frame, self.slots[index]),
                    0
                    if previous_variables == NULL
                    else previous_variables[<size_t>record * self.slot_count + index],
                    self.evaluator.frame.tangent_count if self.slots[index].is_dual else 0,
                )
        # Invalidate the cached inputs, so that no assignment to a reset variable is skipped.
        self.evaluator.invoker.pk_input_version = self.evaluator.invoker.error_input_version = ABSENT
        return OK

    cdef int handle_advance_end(self, int record) noexcept nogil:
        """A dose record shows the variables of $DES as they were before the dose."""
        cdef const EventRecord* event = self.evaluator.model_data.records + record
        if not (self.has_des_slots and event.evid == DOSE_EVENT and self.has_advanced(record)):
            return OK
        set_constant(self.evaluator.frame.time, event.time, self.evaluator.frame.tangent_count)
        cdef int status = self.evaluator.model_data.kernel.des(self.evaluator.frame)
        self.store_variables(record, True)
        return status

    cdef int handle_record_end(self, int record) noexcept nogil:
        cdef KernelFrame* frame = self.evaluator.frame
        cdef size_t record_index = record, tangent_count = frame.tangent_count
        cdef int index, dual_index
        if self.f == NULL:
            return CANCELLED if record == self.stop_record else OK
        self.observation_types[record_index] = self.evaluator.get_observation_type()
        dual_index = self.evaluator.model_data.y_index
        if dual_index != ABSENT:
            self.f[record_index] = get_dual(frame, dual_index)[0]
            if tangent_count:
                memcpy(
                    self.g + record_index * tangent_count,
                    get_dual(frame, dual_index) + 1,
                    tangent_count * sizeof(double),
                )
        for index in range(frame.eps_count):
            dual_index = self.evaluator.model_data.eps_derivative_indices[index]
            if dual_index != ABSENT:
                self.h[record_index * frame.eps_count + index] = get_dual(frame, dual_index)[0]
                if tangent_count:
                    memcpy(
                        self.d + (record_index * frame.eps_count + index) * tangent_count,
                        get_dual(frame, dual_index) + 1,
                        tangent_count * sizeof(double),
                    )
        self.store_variables(record, False)
        if self.has_des_slots:
            self.store_des_variables(record)
        return OK

    cdef bint has_advanced(self, int record) noexcept nogil:
        cdef const EventRecord* event = self.evaluator.model_data.records + record
        return self.evaluator.frame.ndrec > 1 and event.evid < RESET_EVENT and event.time > (event - 1).time

    cdef void store_variables(self, int record, bint from_des) noexcept nogil:
        cdef double* values = self.variables + <size_t>record * self.slot_count
        cdef int index
        for index in range(self.slot_count):
            if (self.slot_kinds[index] == DES_SLOT) == from_des:
                values[index] = get_variable(self.evaluator.frame, self.slots[index])[0]

    cdef void store_des_variables(self, int record) noexcept nogil:
        """PREDPP calls $DES only to integrate, so any other record repeats the values of the last call.

        NONMEM makes both copying passes over one subject before the next. In the second, the last call
        before a subject's first record is therefore that for its own last record.
        """
        cdef const EventRecord* event = self.evaluator.model_data.records + record
        cdef double* values = self.variables + <size_t>record * self.slot_count
        cdef const double* last_values = values - self.slot_count if record else NULL
        cdef int index
        if event.steady_state or self.has_advanced(record):
            if event.steady_state or event.evid != DOSE_EVENT:
                self.store_variables(record, True)
            return
        if self.evaluator.frame.ndrec == 1 and self.previous_variables != NULL:
            last_values = (
                self.previous_variables + (record + <size_t>self.evaluator.frame.lirec - 1) * self.slot_count
            )
        for index in range(self.slot_count):
            if self.slot_kinds[index] == DES_SLOT:
                values[index] = 0 if last_values == NULL else last_values[index]


cdef class OutputTask(SubjectTask):
    def __init__(self, ModelData model_data, int observation_type):
        self.model_data = model_data
        self.evaluator = SubjectEvaluator(model_data, observation_type)
        self.likelihood = ObservationLikelihood(model_data, self.evaluator, self.evaluator, False)
        self.collector = OutputCollector(self.evaluator)
        self.evaluator.listener = self.collector
        self.evaluator.frame.callback_context = <void*>self.collector
        self.evaluator.frame.write_output = record_write_output

    def load_job(self, parameter_set, etas, job, int perturbation=0):
        """Borrow `etas`, (subjects, ETAs), and the arrays of `job` until the next call."""
        cdef Arena arena = Arena()
        cdef OutputCollector collector = self.collector
        cdef int subject_count = self.model_data.subject_count, record_count = self.model_data.record_count
        cdef int eps_count = self.model_data.eps_count
        cdef int tangent_count = min(job.g.shape[1], self.model_data.max_tangent_count)
        self.job_arena = arena
        self.parameters = ParameterView(parameter_set, self.model_data)
        if not 0 <= perturbation < self.parameters.perturbation_count:
            raise ValueError(
                f"perturbation is {perturbation}; expected 0 to {self.parameters.perturbation_count - 1}"
            )
        self.perturbation = perturbation
        self.etas = arena.borrow_doubles(etas, (subject_count, self.model_data.eta_count))
        self.carries_values = job.carries_values
        self.evaluates_records = job.evaluates_records
        self.subpopulations = NULL
        if job.subpopulations.size:
            self.subpopulations = arena.borrow_integers(job.subpopulations, (subject_count,))
        self.mixture_probabilities = borrow_unless_empty(
            arena, job.mixture_probabilities, (subject_count, self.model_data.mixture_probabilities.count)
        )
        self.covariances = NULL
        if job.covariances.size:
            self.covariance_offsets = <long long*>arena.borrow_array(
                job.covariance_offsets, np.int64, (subject_count + 1,)
            )
            self.covariances = arena.borrow_doubles(
                job.covariances, (self.covariance_offsets[subject_count],)
            )
        self.evaluator.tangent_count = tangent_count
        self.evaluator.frame.is_reporting = bool(job.slots) or job.runs_write_statements
        self.evaluator.frame.comact = job.comact
        self.evaluator.frame.npde_mode = job.npde_mode
        collector.f = borrow_unless_empty(arena, job.f, (record_count,))
        if collector.f != NULL:
            collector.g = arena.borrow_doubles(job.g, (record_count, tangent_count))
            collector.h = arena.borrow_doubles(job.h, (record_count, eps_count))
            collector.d = arena.borrow_doubles(job.d, (record_count, eps_count, tangent_count))
            collector.observation_types = arena.borrow_integers(job.observation_types, (record_count,))
        collector.variables = borrow_unless_empty(arena, job.variables, (record_count, len(job.slots)))
        collector.slot_count = len(job.slots)
        collector.slots = <VariableLocation*>arena.allocate_bytes(
            collector.slot_count * sizeof(VariableLocation)
        )
        for index, slot in enumerate(job.slots):
            collector.slots[index] = VariableLocation(slot.is_dual, slot.index)
        # Repeating an earlier record's values requires the subjects to be processed in order.
        has_des = job.carries_values and job.variables.size and self.model_data.kernel.des != NULL
        des_slots = frozenset(self.model_data.layout.des_slots if has_des else ())
        kinds = [
            SAVED_SLOT if slot in job.saved_slots else DES_SLOT if slot in des_slots else ORDINARY_SLOT
            for slot in job.slots
        ]
        collector.slot_kinds = arena.copy_integers(kinds)
        collector.has_saved_slots, collector.has_des_slots = SAVED_SLOT in kinds, DES_SLOT in kinds
        collector.previous_variables = borrow_unless_empty(
            arena, job.previous_variables, (record_count, len(job.slots))
        )
        collector.write_outputs = []
        self.initial_write_count = 0

    @property
    def write_outputs(self):
        return self.collector.write_outputs

    def inspect_variables(self, int subject, int record):
        """Return the values of the job's slots after `record`, or at the subject's failure before it."""
        self.collector.stop_record = record
        self.process_subject(subject)
        self.collector.stop_record = ABSENT
        return [
            get_variable(self.evaluator.frame, self.collector.slots[index])[0]
            for index in range(self.collector.slot_count)
        ]

    def get_inspected_prediction(self, int record):
        """Return F and the amounts after `inspect_variables`; [] if the kinetics failed before `record`."""
        cdef SubjectEvaluator evaluator = self.evaluator
        cdef int count = evaluator.observation_count, stride = evaluator.frame.stride
        if self.model_data.records[record].is_observed and (
            count == 0 or evaluator.record_indices[count - 1] != record
        ):
            return []
        cdef int size = 0 if evaluator.event_processor is None else self.model_data.compartment_count + 1
        return [
            evaluator.frame.prediction[0],
            *[evaluator.frame.amounts[index * stride] for index in range(size)],
        ]

    def run_icall_phase(self, int phase, int subject, statements):
        """Run the code on the first record with ICALL = `phase` and the carried values of `subject`.

        Only the output of the WRITE statements with indices in `statements` is kept.
        """
        cdef int previous_count = len(self.write_outputs)
        self.evaluator.invoker.select_subject(self.parameters, self.perturbation, 0)
        self.evaluator.invoker.reset_variables(0, self.get_carried_values(subject))
        self.evaluator.invoker.seed_inputs(self.evaluator.tangent_input_indices, self.etas)
        self.set_subpopulation(0)
        self.evaluator.frame.icall = phase
        self.evaluator.invoker.call_pk()
        self.evaluator.invoker.call_error()
        self.evaluator.frame.icall = <int>ICALL_ANALYSIS
        self.evaluator.invoker.save_carried_values(self.get_carried_values(subject))
        self.write_outputs[previous_count:] = [
            entry for entry in self.write_outputs[previous_count:] if entry[0] in statements
        ]
        if phase < <int>ICALL_ANALYSIS:
            self.initial_write_count = len(self.write_outputs)

    cdef double* get_carried_values(self, int subject) noexcept nogil:
        cdef size_t offset = self.perturbation * self.parameters.carried_value_stride
        return (
            <double*>self.parameters.carried_values
            + offset
            + <size_t>subject * self.model_data.carried_variable_count
        )

    cdef int process_subject(self, int subject) noexcept nogil:
        cdef const double* etas = self.etas + <size_t>subject * self.model_data.eta_count
        self.evaluator.select_subject(subject)
        cdef int status = self.evaluator.prepare_pass(self.parameters, self.perturbation, subject, etas)
        self.set_subpopulation(subject)
        if self.evaluates_records:
            status = status or self.evaluator.evaluate_records(ADAPTIVE_STEPS)
        self.store_subject_outputs(subject)
        return status

    cdef void set_subpopulation(self, int subject) noexcept nogil:
        """MIXEST is known only in a copying pass."""
        self.evaluator.frame.mixest = 0
        if self.subpopulations != NULL:
            self.evaluator.frame.mixnum = self.evaluator.frame.mixest = self.subpopulations[subject]

    cdef void store_subject_outputs(self, int subject) noexcept nogil:
        cdef size_t count = self.model_data.mixture_probabilities.count
        if self.carries_values:
            self.evaluator.invoker.save_carried_values(self.get_carried_values(subject + 1))
        if self.mixture_probabilities != NULL:
            memcpy(
                self.mixture_probabilities + subject * count,
                self.evaluator.frame.mixp,
                count * sizeof(double),
            )
        if self.covariances != NULL:
            self.likelihood.sigma = self.parameters.get_sigma(self.perturbation)
            self.likelihood.fill_covariances(self.covariances + self.covariance_offsets[subject])
