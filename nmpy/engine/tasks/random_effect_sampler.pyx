"""Draws the random effects of a simulation, and serves RANDOM, SIMETA and SIMEPS."""

from cpython.ref cimport PyObject
from libc.math cimport fabs, sqrt

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport INVALID_VARIANCE, NOT_FINITE, OK, KernelFrame
from nmpy.engine.core.model_data cimport ABSENT, EventRecord, VariableLocation, get_dual, get_variable
from nmpy.engine.events.subject_evaluator cimport SubjectEvaluator
from nmpy.engine.math.random_source cimport RandomSource
from nmpy.engine.math.symmetric cimport compute_dot_product
from nmpy.engine.tasks.output_task cimport OutputCollector

cdef double SINGULAR_VARIANCE = 1e-12  # a conditional variance below this is a rounding error


cdef class RandomEffectSampler(OutputCollector):
    """Draws ETAs per subject and EPSs per L2 record, and writes simulated items into the model's data."""

    def __init__(self, SubjectEvaluator evaluator, step, sources, cholesky_factors, job):
        OutputCollector.__init__(self, evaluator)
        cdef size_t group_size = evaluator.model_data.max_group_size
        cdef int eta_count = evaluator.model_data.eta_count, eps_count = evaluator.model_data.eps_count
        self.arena = Arena()
        self.model_data = evaluator.model_data
        self.sources = list(sources)
        self.source_count = len(sources)
        self.source_pointers = <PyObject**>self.arena.allocate_bytes(len(sources) * sizeof(PyObject*))
        for index, source in enumerate(self.sources):
            self.source_pointers[index] = <PyObject*>source
        self.eta_source, self.eps_source = sources[0], sources[step.eps_source - 1]
        self.redraws_etas = step.sources[0].new
        self.redraws_eps = self.redraws_etas or step.sources[step.eps_source - 1].new
        self.sets_dv = job.sets_dv and self.model_data.y_index != ABSENT
        self.sets_flagged_dv = job.sets_flagged_dv
        self.omega_cholesky = self.arena.borrow_doubles(cholesky_factors[0], (eta_count, eta_count))
        self.sigma_cholesky = self.arena.borrow_doubles(cholesky_factors[1], (eps_count, eps_count))
        self.normals = self.arena.allocate_doubles(max(eta_count, eps_count))
        self.amount_column = job.dose_columns.get("AMT", ABSENT)
        self.rate_column = job.dose_columns.get("RATE", ABSENT)
        self.interval_column = job.dose_columns.get("II", ABSENT)
        self.independent_normals = self.arena.allocate_doubles(group_size * self.model_data.eps_count)
        self.correlation_factors = self.arena.allocate_doubles(
            group_size * group_size * self.model_data.correlated_block_count
        )
        self.basic_parameter_count = len(job.basic_parameters)
        self.basic_parameters = <VariableLocation*>self.arena.allocate_bytes(
            self.basic_parameter_count * sizeof(VariableLocation)
        )
        for index, slot in enumerate(job.basic_parameters):
            self.basic_parameters[index] = VariableLocation(slot.is_dual, slot.index)
        evaluator.frame.callback_context = <void*>self
        evaluator.frame.draw_random = call_random
        evaluator.frame.draw_etas = call_simeta
        evaluator.frame.draw_eps = call_simeps

    cdef void draw_etas(self) noexcept nogil:
        cdef int size = self.model_data.eta_count, index
        for index in range(size):
            self.normals[index] = self.eta_source.draw_normal()
            self.etas[index] = compute_dot_product(
                self.omega_cholesky + index * size, self.normals, index + 1
            )
        self.evaluator.invoker.seed_inputs(self.evaluator.tangent_input_indices, self.etas)

    cdef void draw_eps(self) noexcept nogil:
        cdef int size = self.model_data.eps_count, index
        for index in range(size):
            self.normals[index] = self.eps_source.draw_normal()
        if self.is_group_observed:
            self.correlate_normals()
            self.has_draws_between_observations |= self.is_last_draw_unobserved and self.l2_index > 0
        self.is_last_draw_unobserved = not self.is_group_observed
        for index in range(size):
            self.evaluator.frame.eps[index] = compute_dot_product(
                self.sigma_cholesky + index * size, self.normals, index + 1
            )
        self.drawn_group = self.group

    cdef void correlate_normals(self) noexcept nogil:
        """Extend each block's Cholesky factor of CORRL2 by one row, and multiply the normals by it."""
        cdef int blocks = self.model_data.correlated_block_count, size = self.model_data.eps_count, block
        cdef int index
        cdef int current = self.l2_index
        cdef size_t width = self.model_data.max_group_size
        cdef double* row
        for block in range(blocks):
            self.extend_factor(self.correlation_factors + block * width * width, block)
        for index in range(size):
            block = self.model_data.eps_blocks[index]
            if block < blocks:
                self.independent_normals[index * width + current] = self.normals[index]
                row = self.correlation_factors + (block * width + current) * width
                self.normals[index] = compute_dot_product(
                    row, self.independent_normals + index * width, current + 1
                )

    cdef void extend_factor(self, double* factor, int block) noexcept nogil:
        """Compute row `l2_index`. The matrix may be singular, as with two L2 records at one time."""
        cdef size_t width = self.model_data.max_group_size
        cdef double* row = factor + self.l2_index * width
        cdef double pivot, remainder
        cdef int column, element
        for column in range(self.l2_index):
            element = column * self.model_data.correlated_block_count + block
            remainder = -compute_dot_product(row, factor + column * width, column)
            if element < self.model_data.correlations.count:
                remainder += get_dual(
                    self.evaluator.frame, self.model_data.correlations.first_index + element
                )[0]
            pivot = factor[column * width + column]
            row[column] = remainder / pivot if pivot else 0
            self.is_indefinite |= pivot == 0 and fabs(remainder) > sqrt(SINGULAR_VARIANCE)
        remainder = 1 - compute_dot_product(row, row, self.l2_index)
        self.is_indefinite |= not remainder > -sqrt(SINGULAR_VARIANCE)
        row[self.l2_index] = sqrt(remainder) if remainder > SINGULAR_VARIANCE else 0

    cdef void begin_subject(self) noexcept nogil:
        self.group = self.drawn_group = self.l2_index = self.negative_parameter = ABSENT
        self.is_indefinite = False
        self.draw_etas()

    cdef bint has_observation(self, int record) noexcept nogil:
        """Whether the L2 record that begins at `record` contains an observation."""
        cdef int index
        for index in range(record, self.model_data.subject_starts[self.evaluator.invoker.subject + 1]):
            if self.model_data.records[index].l2_group != self.group:
                break
            if self.model_data.records[index].is_observed:
                return True
        return False

    cdef int handle_record_start(self, int record) noexcept nogil:
        if self.model_data.records[record].l2_group == self.group:
            return OK
        self.group = self.model_data.records[record].l2_group
        if self.model_data.correlated_block_count:
            # The EPSs are drawn when the code has set CORRL2 and calls SIMEPS.
            self.is_group_observed = self.has_observation(record)
            self.l2_index += self.is_group_observed
        else:
            self.draw_eps()
        return OK

    cdef int handle_pk_end(self, int record) noexcept nogil:
        """$PK may have changed the dose, or have given a basic parameter a negative value."""
        cdef EventRecord* dose = self.model_data.records + record
        cdef int index
        for index in range(self.basic_parameter_count):
            if get_variable(self.evaluator.frame, self.basic_parameters[index])[0] < 0:
                self.negative_parameter = index
                return NOT_FINITE
        if self.amount_column != ABSENT:
            dose.amount = self.evaluator.frame.data[self.amount_column]
        if self.rate_column != ABSENT:
            dose.rate = self.evaluator.frame.data[self.rate_column]
        if self.interval_column != ABSENT:
            dose.interval = self.evaluator.frame.data[self.interval_column]
        return OK

    cdef int handle_record_end(self, int record) noexcept nogil:
        if self.is_indefinite:
            return INVALID_VARIANCE
        if self.model_data.records[record].is_observed and self.sets_dv:
            if self.sets_flagged_dv or not self.evaluator.get_observation_type():
                self.evaluator.frame.data[0] = get_dual(self.evaluator.frame, self.model_data.y_index)[0]
        return OutputCollector.handle_record_end(self, record)


cdef double call_random(KernelFrame* frame, int source) noexcept nogil:
    cdef void* sampler = frame.callback_context
    if not 1 <= source <= (<RandomEffectSampler>sampler).source_count:
        return 0
    return (<RandomSource>(<RandomEffectSampler>sampler).source_pointers[source - 1]).draw_value()


cdef void call_simeta(KernelFrame* frame) noexcept nogil:
    if (<RandomEffectSampler>frame.callback_context).redraws_etas:
        (<RandomEffectSampler>frame.callback_context).draw_etas()


cdef void call_simeps(KernelFrame* frame) noexcept nogil:
    cdef void* sampler = frame.callback_context
    cdef bint is_pending = (<RandomEffectSampler>sampler).drawn_group != (<RandomEffectSampler>sampler).group
    if (<RandomEffectSampler>sampler).redraws_eps or is_pending:
        (<RandomEffectSampler>sampler).draw_eps()
