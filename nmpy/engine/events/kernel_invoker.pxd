# One thread's KernelFrame, whose arrays the arena owns. `subject` and `record` are 0-based indices in the
# whole data set. The frame borrows the arrays of the ParameterView given to `select_subject`. Methods of type
# int return a Status.

cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport OK, KernelFrame
from nmpy.engine.core.model_data cimport EventRecord, ModelData
from nmpy.engine.core.parameter_view cimport ParameterView


# Values of ICALL.
cdef enum IcallValue:
    ICALL_INITIALISATION = 1
    ICALL_ANALYSIS = 2
    ICALL_FINALISATION = 3
    ICALL_SIMULATION = 4


@cython.final
cdef class KernelInvoker:
    cdef Arena arena
    cdef ModelData model_data
    cdef KernelFrame frame
    cdef double* theta_duals  # `frame.theta_duals`, writable
    cdef int subject, record
    cdef int pk_input_version, error_input_version  # EventRecord.input_version at each routine's last call
    cdef bint always_recompute

    cdef void select_subject(self, ParameterView parameters, int perturbation, int subject) noexcept nogil
    cdef void reset_variables(self, int tangent_count, const double* carried_values) noexcept nogil
    cdef void save_carried_values(self, double* carried_values) noexcept nogil
    cdef void seed_inputs(self, const int* tangent_input_indices, const double* etas) noexcept nogil
    cdef int call_mix(self) noexcept nogil
    cdef int compute_mu_values(self, const double* theta, double* values) noexcept nogil
    cdef int compute_mu_shift(
        self, ParameterView parameters, int perturbation, const double* mu_values, double* shift
    ) noexcept nogil

    cdef inline void select_record(self, int record) noexcept nogil:
        cdef KernelFrame* frame = &self.frame
        cdef const EventRecord* records = self.model_data.records
        cdef int record_offset = record - self.model_data.subject_starts[self.subject]
        self.record = record
        frame.data = self.model_data.data + <size_t>record * self.model_data.column_count
        frame.ndrec = record_offset + 1
        frame.newind = 2 if record_offset else min(record, 1)
        frame.newl2 = 2 if record_offset and records[record].l2_group == records[record - 1].l2_group else 1

    cdef inline bint update_input_version(self, int* version) noexcept nogil:
        """Store the current record's input version in `version`; return True if guarded code must run."""
        cdef int previous_version = version[0]
        version[0] = self.model_data.records[self.record].input_version
        return self.always_recompute or previous_version != version[0]

    cdef inline int call_pk(self) noexcept nogil:
        self.frame.inputs_changed = self.update_input_version(&self.pk_input_version)
        return OK if self.model_data.kernel.pk == NULL else self.model_data.kernel.pk(&self.frame)

    cdef inline int call_error(self) noexcept nogil:
        self.frame.inputs_changed = self.update_input_version(&self.error_input_version)
        return OK if self.model_data.kernel.error == NULL else self.model_data.kernel.error(&self.frame)
