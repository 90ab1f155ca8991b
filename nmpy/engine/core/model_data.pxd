# Data shared by all threads, read-only except `cancelled`. The arena owns or references every array. A
# variable's `_index` is its position in KernelFrame.duals, or ABSENT if the model does not define it.

from libc.stdint cimport int64_t

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport Kernel, KernelFrame


cdef enum:
    ABSENT = -1

cdef enum EventId:
    OBSERVATION_EVENT
    DOSE_EVENT
    OTHER_EVENT
    RESET_EVENT
    RESET_AND_DOSE_EVENT

# The interpretation of Y; the values are those of F_FLAG.
cpdef enum ObservationType:
    PREDICTION
    LIKELIHOOD
    MINUS_2LL


# The PREDPP items of one data record. RECORD_DTYPE is derived from it, so fields are `double` or `int`.
cdef struct EventRecord:
    double time
    double amount
    double rate
    double interval
    int evid
    int additional_dose_count
    int steady_state
    int compartment             # 1-based; a negative value turns the compartment off
    int prediction_compartment  # 1-based
    int call
    int is_observed
    int l2_group                # records with equal values share their EPSs
    int repetition_series       # RPT_: the repeated series that begins at this record
    int input_version           # incremented when one of KernelLayout.guarded_columns changes


# The dual indices of a compartment's parameters, or ABSENT.
cdef struct CompartmentParameters:
    int scale_index
    int bioavailability_index
    int rate_index
    int duration_index
    int lag_index
    bint initially_on


# The first dual index and the element count of an array in the model code.
cdef struct DualRange:
    int first_index
    int count


cdef struct VariableLocation:
    bint is_dual
    int index


cdef inline double* get_variable(const KernelFrame* frame, VariableLocation location) noexcept nogil:
    return frame.duals + location.index * frame.stride if location.is_dual else frame.scalars + location.index


cdef inline double* get_dual(const KernelFrame* frame, int dual_index) noexcept nogil:
    return frame.duals + dual_index * frame.stride


cdef class ModelData:
    cdef Arena arena
    cdef readonly object layout, kinetics
    cdef const Kernel* kernel
    cdef readonly int subject_count, theta_count, eta_count, eps_count
    cdef readonly int max_tangent_count
    cdef int max_stride  # `max_tangent_count` + 1: the doubles to allocate per dual

    cdef const int64_t* subject_starts
    cdef EventRecord* records
    cdef double* data
    cdef int record_count, column_count
    cdef int observed_subject_count      # NINDR
    cdef const int* observation_records  # KernelFrame.observation_records of all subjects, concatenated
    cdef const int* observation_starts
    cdef readonly int max_record_count, max_observation_count, max_group_size  # maxima over subjects

    cdef int compartment_count      # excludes the output compartment; 0 for $PRED
    cdef CompartmentParameters* compartments
    cdef int pk_calls, error_calls  # values of CALLFL
    cdef bint is_linear, system_varies, des_is_read, error_has_side_effects
    cdef int* switch_time_indices
    cdef int switch_time_count

    cdef int scalar_count, dual_count
    cdef VariableLocation* carried_variables
    cdef readonly int carried_variable_count
    cdef int* eps_derivative_indices
    cdef int* eps_blocks             # per EPS: the index of its SIGMA block
    cdef int y_index, f_flag_index, lower_limit_index, upper_limit_index
    cdef int update_flag_index, initial_steady_state_index, subpopulation_count_index
    cdef DualRange initial_amounts, updated_amounts, model_times, mixture_probabilities, correlations
    cdef int correlated_block_count  # the second extent of CORRL2

    cdef bint cancelled  # requests that all threads stop

    cdef bint has_observations(self, int subject) noexcept nogil
