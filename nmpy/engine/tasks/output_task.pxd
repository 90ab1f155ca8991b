from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport KernelFrame
from nmpy.engine.core.model_data cimport VariableLocation
from nmpy.engine.core.parameter_view cimport ParameterView
from nmpy.engine.events.subject_evaluator cimport RecordListener, SubjectEvaluator
from nmpy.engine.likelihood.observations cimport ObservationLikelihood
from nmpy.engine.tasks.subject_task cimport SubjectTask


# Source of an output variable's value on a record that does not assign it.
cdef enum SlotKind:
    ORDINARY_SLOT
    SAVED_SLOT  # from the same record in the previous copying pass
    DES_SLOT    # from the end of the last integration


# Copies each record's outputs to arrays that its OutputTask has borrowed.
cdef class OutputCollector(RecordListener):
    cdef SubjectEvaluator evaluator
    # Indexed by record first, as in OutputJob; NULL if not requested.
    cdef double* f
    cdef double* g
    cdef double* h
    cdef double* d
    cdef int* observation_types
    cdef double* variables
    cdef VariableLocation* slots
    cdef int slot_count
    cdef int* slot_kinds
    cdef const double* previous_variables
    cdef bint has_saved_slots, has_des_slots
    cdef int stop_record  # the pass stops after this record; ABSENT for none
    cdef readonly list write_outputs  # (statement index, values) of each executed WRITE

    cdef bint has_advanced(self, int record) noexcept nogil
    cdef void store_variables(self, int record, bint from_des) noexcept nogil
    cdef void store_des_variables(self, int record) noexcept nogil


# Fills an OutputJob with one pass per subject, which returns a kernel status.
cdef class OutputTask(SubjectTask):
    cdef OutputCollector collector
    cdef ObservationLikelihood likelihood
    cdef ParameterView parameters
    cdef int perturbation
    cdef readonly int initial_write_count  # count of leading `write_outputs` from ICALL 0 and 1
    cdef bint carries_values  # each subject's carried variables initialise the next subject's
    cdef bint evaluates_records  # if False, only $MIX runs
    cdef const double* etas
    cdef const int* subpopulations
    cdef double* mixture_probabilities
    cdef double* covariances
    cdef const long long* covariance_offsets

    cdef double* get_carried_values(self, int subject) noexcept nogil
    cdef void set_subpopulation(self, int subject) noexcept nogil
    cdef void store_subject_outputs(self, int subject) noexcept nogil
