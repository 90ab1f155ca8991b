cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport KernelFrame, Kernel
from nmpy.engine.math.simd cimport SIMD_WIDTH, SimdVector
from nmpy.engine.math.sparse cimport SparseSystem


# Each vector has one SimdVector per compartment, with one sample per SIMD lane. `take_step` writes `trial`
# and `error`; `error` is NaN for a sample whose $DES fails. `arena` owns the vectors; the frames are
# borrowed.
@cython.final
cdef class Rosenbrock:
    cdef Arena arena
    cdef const Kernel* kernel
    cdef int size
    cdef bint reads_time
    cdef int entry_count
    cdef int* entry_offsets       # in `system`
    cdef SparseSystem system

    # Set by the caller.
    cdef KernelFrame* frames[SIMD_WIDTH]    # NULL for an unused SIMD lane
    cdef SimdVector time, step_size
    cdef SimdVector min_time, max_time  # bounds on T in $DES
    cdef SimdVector* state
    cdef SimdVector* inflow
    cdef SimdVector* is_on

    cdef SimdVector* trial            # the result of a step
    cdef SimdVector* error
    cdef SimdVector* increments       # one vector per stage
    # `step_size` times the partial derivative of the rates with respect to time
    cdef SimdVector* time_derivative

    # Scalar buffers for the kernel.
    cdef double current_time
    cdef double* amounts
    cdef double* rates
    cdef double* jacobian

    cdef void attach_frame(self, int sample_index, KernelFrame* frame) noexcept nogil
    cdef void take_step(self) noexcept nogil
