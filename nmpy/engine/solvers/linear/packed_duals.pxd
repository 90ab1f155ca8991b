# Packed duals. A dual of any width is split into groups of TANGENTS_PER_GROUP derivatives, each with a copy
# of the value. The groups are independent, and their fixed width lets the C compiler keep one in registers.
# The linear solver's arena owns all memory.

from nmpy.engine.math.simd cimport SimdVector, add_scaled_simd, clear_simd, set_scaled_simd
from nmpy.engine.math.sparse cimport SparsityPattern

ctypedef SimdVector PackedDual  # the value, then derivatives

# For code shared with passes without derivatives.
ctypedef fused Number:
    double
    PackedDual


cdef enum:
    TANGENTS_PER_GROUP = 7


# dA/dt = M A + input. Per group, a vector has `size` PackedDuals and a matrix `size` columns of them.
cdef struct LinearSystem:
    int size
    int group_count
    PackedDual* matrix
    SparsityPattern matrix_pattern  # of M, with its diagonal
    SparsityPattern closure_pattern  # of any function of M


cdef inline int count_groups(int tangent_count) noexcept nogil:
    return max(1, (tangent_count + TANGENTS_PER_GROUP - 1) // TANGENTS_PER_GROUP)


cdef inline double get_coefficient(const LinearSystem* system, int row, int column) noexcept nogil:
    return system.matrix[column * system.size + row].part[0]


cdef inline double get_value(const Number* number) noexcept nogil:
    return (<const double*>number)[0]


cdef inline void set_zero(Number* total) noexcept nogil:
    if Number is PackedDual:
        clear_simd(total)
    else:
        total[0] = 0


cdef inline void set_multiple(Number* total, double factor, const Number* term) noexcept nogil:
    if Number is PackedDual:
        set_scaled_simd(total, factor, term)
    else:
        total[0] = factor * term[0]


cdef inline void add_multiple(Number* total, double factor, const Number* term) noexcept nogil:
    if Number is PackedDual:
        add_scaled_simd(total, factor, term)
    else:
        total[0] += factor * term[0]
