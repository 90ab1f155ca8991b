cimport cython

from nmpy.engine.solvers.batch.interval_plan cimport IntervalPlan
from nmpy.engine.core.kernel cimport KernelFrame
from nmpy.engine.math.simd cimport SIMD_WIDTH, SimdVector
from nmpy.engine.solvers.ode.step_size_controller cimport StepSizeController
from nmpy.engine.solvers.batch.rosenbrock cimport Rosenbrock


# The interval plan and integration progress of one sample.
@cython.final
cdef class SampleState:
    cdef IntervalPlan interval_plan
    cdef StepSizeController step_size_controller
    cdef int interval_index
    cdef int attempt_count      # in the current interval
    cdef double remaining_time  # in the current interval
    cdef bint is_solved


# Integrates one sample per SIMD lane, without derivatives. Owns its samples. `solve_batch` returns OK or
# CANCELLED, and writes END_AMOUNTS; they are valid only for samples with `is_solved`.
@cython.final
cdef class BatchOdeSolver:
    cdef Rosenbrock method
    cdef double relative_tolerance, absolute_tolerance
    cdef SimdVector* peak_amounts      # per compartment, the maximum absolute amount so far
    cdef SimdVector squared_errors      # of the last step, relative to the tolerance
    cdef list sample_states
    cdef void* sample_pointers[SIMD_WIDTH]  # borrowed from `sample_states`, for use without the GIL

    cdef int solve_batch(self, int sample_mask, KernelFrame* polling_frame) noexcept nogil
    cdef void begin_interval(self, int sample_index, SampleState sample) noexcept nogil
    cdef void plan_step(self, int sample_index, SampleState sample) noexcept nogil
    cdef void check_step(self, int sample_index, SampleState sample) noexcept nogil
    cdef void accept_step(self, int sample_index) noexcept nogil
