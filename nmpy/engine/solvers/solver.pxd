from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport KernelFrame, Kernel


cdef struct SolverOptions:
    int tangent_count    # `frame.stride - 1`, or 0, which leaves the derivatives in the amounts undefined
    # Replay the steps last recorded under the same `key`, as fractions of the interval, so that the result is
    # smooth in the parameters. An interval that differs from the recorded one is integrated adaptively.
    bint is_replaying
    bint is_time_frozen  # T in $DES stays at the start of the interval


# Advances the amounts, with their derivatives, from one event to the next. Not thread-safe: one per thread.
# Amounts and inflows are caller-owned duals (see kernel.pxd), one per compartment, without the output
# compartment. `frame.stride` is constant between calls of `begin_pass`. The methods return a Status;
# a numerical failure sets `failure_time` and `failure_compartment`.
cdef class Solver:
    cdef Arena arena
    cdef KernelFrame* frame
    cdef const Kernel* kernel
    cdef int compartment_count            # excluding the output compartment
    cdef int max_stride
    cdef int* is_on          # per compartment, set by the caller; the amount stays 0 while off
    cdef SolverOptions options  # changed only by `set_options`
    # Set by the caller: the derivatives do not yet include a switch of $DES at the next interval's start.
    cdef bint has_pending_start_switch
    cdef double failure_time
    cdef int failure_compartment

    cdef int attach_kernel(self, KernelFrame* frame, const Kernel* kernel) except -1
    # Also sets `frame.tangent_count`, which the kernel reads.
    cdef void set_options(self, SolverOptions options) noexcept nogil
    # Begins a pass over a subject. Discards the recorded steps unless `options.is_replaying`.
    cdef void begin_pass(self) noexcept nogil
    # Call after each `kernel.prepare`, which must follow any change of `is_on`. The system is often
    # unchanged.
    cdef int update_system(self) noexcept nogil
    # `inflow` holds the infusion rates, or is NULL. `start` < `end`, and neither has derivatives. `key`
    # increases from 0 within a pass, but may decrease, as in steady-state iterations.
    cdef int advance_interval(
        self, double* amounts, const double* inflow, double start, double end, int key
    ) noexcept nogil
    # Writes dA/dt, without derivatives, as the left (`side` = -1) or right (+1) limit at `time`.
    cdef int compute_rates(
        self, double* amounts, const double* inflow, double time, int side, double* rates
    ) noexcept nogil
