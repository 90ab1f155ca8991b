cimport cython

from nmpy.engine.solvers.linear.packed_duals cimport PackedDual, LinearSystem


# Solves any LinearSystem in place. Vectors have the layout in packed_duals.pxd; `length` is the duration of
# the interval. The caller's arena owns the buffers.
@cython.final
cdef class MatrixExponential:
    cdef const LinearSystem* system
    cdef int depth          # the longest shortest path between two compartments
    cdef bint is_prepared

    cdef PackedDual* shifted      # M + shift I, whose diagonal is not negative
    cdef double shift
    cdef double shifted_norm
    cdef double max_step_size

    cdef PackedDual* powers        # exp(2^k unit_time M) for k < level_count
    cdef int level_count
    cdef double unit_time
    cdef int unit_term_count
    cdef double* diagonal_minus_one     # of the highest power
    cdef double potential_savings     # multiplications that `powers` would have saved so far

    cdef PackedDual* zeros
    cdef PackedDual* base
    cdef PackedDual* increment
    cdef PackedDual* scratch
    cdef PackedDual* input_integral

    cdef void prepare_matrix(self) noexcept nogil
    cdef int count_terms(self, double norm, double relative_step_size) noexcept nogil
    cdef void sum_series(
        self, const PackedDual* matrix, double shift, const PackedDual* start, const PackedDual* input,
        double length, int term_count
    ) noexcept nogil
    cdef void advance_by_series(
        self, PackedDual* amounts, const PackedDual* input, double length, double elapsed_time
    ) noexcept nogil
    cdef PackedDual* get_power(self, int squaring_level, int group) noexcept nogil
    cdef void build_first_power(self) noexcept nogil
    cdef void build_next_power(self) noexcept nogil
    cdef void apply_powers(
        self, PackedDual* amounts, const PackedDual* input, int group, double unit_count
    ) noexcept nogil
    cdef bint should_use_powers(self, double length, int level_count, bint with_input) noexcept nogil
    cdef bint advance_duals(self, PackedDual* amounts, const PackedDual* input, double length) noexcept nogil
