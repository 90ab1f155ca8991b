cimport cython

from nmpy.engine.solvers.linear.packed_duals cimport PackedDual, LinearSystem
from nmpy.engine.solvers.linear.eigendecomposition cimport Eigensystem


cdef enum:
    INTERVAL_CACHE_SIZE = 4


# A function of the eigenvalues, and its divided differences as a square matrix.
cdef struct MatrixFunction:
    bint is_computed
    double* values
    double* differences


cdef struct CachedInterval:
    double length
    MatrixFunction exponential  # exp(λt)
    MatrixFunction integral    # (exp(λt) - 1) / λ


# Solves a LinearSystem by eigendecomposition. Vectors have the layout in packed_duals.pxd; `length` is the
# duration of the interval. The caller's arena owns the buffers. False means: use MatrixExponential.
@cython.final
cdef class EigenPropagator:
    cdef const LinearSystem* system
    cdef Eigensystem eigensystem
    cdef bint is_factorised
    cdef bint is_diagonalisable
    cdef bint is_result_accurate  # of the last interval
    cdef PackedDual* modal_derivatives   # left · dM · right
    cdef PackedDual* modal
    cdef PackedDual* propagated
    cdef CachedInterval intervals[INTERVAL_CACHE_SIZE]
    cdef unsigned int newest_index

    cdef bint advance_duals(
        self, const PackedDual* amounts, const PackedDual* input, double length, PackedDual* result
    ) noexcept nogil
    cdef bint advance_values(self, double* amounts, const double* input, double length) noexcept nogil
