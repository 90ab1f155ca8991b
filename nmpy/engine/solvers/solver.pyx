"""The base class of the solvers. solver.pxd states the contract."""

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport OK, KernelFrame, Kernel


cdef class Solver:
    """The base implementation solves the system with no compartments."""

    def __init__(self, int size, int max_stride):
        self.arena = Arena()
        self.compartment_count = size
        self.max_stride = max_stride
        self.is_on = self.arena.copy_integers([1] * size)

    cdef int attach_kernel(self, KernelFrame* frame, const Kernel* kernel) except -1:
        self.frame = frame
        self.kernel = kernel
        return 0

    cdef void set_options(self, SolverOptions options) noexcept nogil:
        self.options = options
        self.frame.tangent_count = options.tangent_count

    cdef void begin_pass(self) noexcept nogil:
        pass

    cdef int update_system(self) noexcept nogil:
        return OK

    cdef int advance_interval(
        self, double* amounts, const double* inflow, double start, double end, int key
    ) noexcept nogil:
        return OK

    cdef int compute_rates(
        self, double* amounts, const double* inflow, double time, int side, double* rates
    ) noexcept nogil:
        return OK
