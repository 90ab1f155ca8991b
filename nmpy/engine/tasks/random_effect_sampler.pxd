from cpython.ref cimport PyObject

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.model_data cimport ModelData, VariableLocation
from nmpy.engine.math.random_source cimport RandomSource
from nmpy.engine.tasks.output_task cimport OutputCollector


# Installs itself in its evaluator's frame. The arena owns or references the arrays, except `etas`, which the
# caller sets before `begin_subject`.
cdef class RandomEffectSampler(OutputCollector):
    cdef Arena arena
    cdef ModelData model_data
    cdef list sources
    cdef PyObject** source_pointers
    cdef int source_count
    cdef RandomSource eta_source, eps_source
    cdef bint redraws_etas, redraws_eps  # NEW: a call of SIMETA or SIMEPS gives other values
    cdef bint sets_dv, sets_flagged_dv
    cdef const double* omega_cholesky
    cdef const double* sigma_cholesky
    cdef double* etas  # of the current subject
    cdef double* normals
    cdef int amount_column, rate_column, interval_column
    cdef VariableLocation* basic_parameters
    cdef int basic_parameter_count
    cdef int negative_parameter
    cdef int group, drawn_group  # the current L2 record, and that of the last draw of EPSs
    # For CORRL2: the subject's L2 records with observations, their normals, and each block's Cholesky factor.
    cdef int l2_index
    cdef bint is_group_observed, is_indefinite
    cdef bint is_last_draw_unobserved, has_draws_between_observations
    cdef double* independent_normals
    cdef double* correlation_factors

    cdef void draw_etas(self) noexcept nogil
    cdef void draw_eps(self) noexcept nogil
    cdef void correlate_normals(self) noexcept nogil
    cdef void extend_factor(self, double* factor, int block) noexcept nogil
    cdef void begin_subject(self) noexcept nogil
    cdef bint has_observation(self, int record) noexcept nogil
