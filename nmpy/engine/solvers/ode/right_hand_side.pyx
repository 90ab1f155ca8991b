"""Calls a model's $DES for the integrators, and measures errors against the tolerances."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.math.dense cimport add_multiple
from nmpy.engine.core.kernel cimport NOT_FINITE, OK
from nmpy.engine.math.simd cimport SIMD_WIDTH

# Derivatives are normally as accurate as their values. Their looser error test covers constant values.
cdef double DERIVATIVE_TOLERANCE_FACTOR = 100


cdef inline int call_des(RightHandSide rhs, double position, double* amounts, double* rates) noexcept nogil:
    cdef int stride = rhs.stride, i
    rhs.set_frame_inputs(position, amounts, rates)
    cdef int status = rhs.kernel.des(rhs.frame)
    if status != OK:
        return status
    if rhs.inflow != NULL:
        add_multiple(rates, 1, rhs.inflow, rhs.size * stride)
    for i in range(rhs.size):
        if not (rhs.are_all_on or rhs.is_on[i]):
            memset(rates + i * stride, 0, stride * sizeof(double))
        elif not isfinite(rates[i * stride]):
            rhs.failure_compartment = i
            return NOT_FINITE
    return OK


@cython.final
cdef class RightHandSide:
    def __init__(self, Arena arena, int size, int max_stride, pattern, tolerances):
        relative_tolerance, absolute_tolerance = tolerances
        self.size = size
        self.capacity = (size * max_stride + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
        self.entry_count = len(pattern)
        self.targets = arena.copy_integers([target for target, _ in pattern])
        self.sources = arena.copy_integers([source for _, source in pattern])
        self.relative_tolerance = relative_tolerance
        self.absolute_tolerance = max(absolute_tolerance, 1e-100)
        self.time = arena.allocate_doubles(max_stride)
        self.scratch = allocate_state_vectors(arena, self, 1)
        self.weights = arena.allocate_doubles(self.capacity)
        self.jacobian = arena.allocate_doubles(size * size)

    cdef void enter_interval(
        self, const double* inflow, double start, double end, bint is_time_frozen
    ) noexcept nogil:
        """Borrow the frame until `leave_interval`."""
        cdef KernelFrame* frame = self.frame
        cdef int i
        self.stride, self.tangent_count = frame.stride, frame.tangent_count
        self.block_count = (self.size * frame.stride + SIMD_WIDTH - 1) // SIMD_WIDTH
        self.are_all_on = True
        for i in range(self.size):
            self.are_all_on &= self.is_on[i] != 0
        self.inflow = inflow
        self.start, self.length = start, end - start
        self.min_time, self.max_time = (
            start + compute_time_margin(start, end), end - compute_time_margin(start, end)
        )
        if is_time_frozen:
            self.min_time = self.max_time = start
        self.saved_amounts, self.saved_rates, self.saved_time = frame.amounts, frame.rates, frame.time
        frame.time = self.time

    cdef void leave_interval(self) noexcept nogil:
        cdef KernelFrame* frame = self.frame
        frame.amounts, frame.rates, frame.time = self.saved_amounts, self.saved_rates, self.saved_time
        frame.switch_table = NULL

    cdef void set_frame_inputs(self, double position, double* amounts, double* rates) noexcept nogil:
        self.time[0] = self.get_time(position)
        self.frame.amounts, self.frame.rates = amounts, rates

    cdef int evaluate_rates(self, double position, double* amounts, double* rates) noexcept nogil:
        cdef int status = call_des(self, position, amounts, rates)
        if status != OK and self.clamp_negative_amounts(amounts):
            status = call_des(self, position, self.scratch, rates)
        # A locked branch may be undefined past its switch.
        if status != OK and self.frame.switch_table != NULL:
            self.frame.switch_table.is_bypassed = True
            status = call_des(self, position, amounts, rates)
            self.frame.switch_table.is_bypassed = False
        return status

    cdef bint clamp_negative_amounts(self, const double* amounts) noexcept nogil:
        """Copy `amounts` to `scratch` with slightly negative amounts set to 0, and return whether any was.

        Fractional powers of negative amounts are undefined.
        """
        cdef bint is_clamped = False
        cdef int i
        memcpy(self.scratch, amounts, self.size * self.stride * sizeof(double))
        for i in range(self.size):
            if -NEGATIVE_AMOUNT_TOLERANCE * self.absolute_tolerance <= amounts[i * self.stride] < 0:
                memset(self.scratch + i * self.stride, 0, self.stride * sizeof(double))
                is_clamped = True
        return is_clamped

    cdef void compute_jacobian(self, double position, double* amounts) noexcept nogil:
        """Fill `jacobian`. It affects only convergence and step control, so an invalid entry becomes 0."""
        cdef int n = self.size, entry, i, j
        cdef double value
        self.set_frame_inputs(position, amounts, self.scratch)
        cdef bint succeeded = self.entry_count > 0 and self.kernel.jacobian(self.frame) == OK
        for entry in range(self.entry_count):
            i, j, value = self.targets[entry], self.sources[entry], self.frame.jacobian[entry]
            self.jacobian[i * n + j] = (
                value if succeeded and self.is_on[i] and self.is_on[j] and isfinite(value) else 0
            )

    cdef double estimate_fastest_rate(
        self, const double* amounts, CompartmentMask exact_compartments
    ) noexcept nogil:
        """Estimate the spectral radius of `jacobian`, excluding empty and `exact_compartments`."""
        cdef int n = self.size, entry, i, j
        cdef double square = DBL_MIN
        for entry in range(self.entry_count):
            i, j = self.targets[entry], self.sources[entry]
            if amounts[i * self.stride] != 0 and not is_selected(exact_compartments, i):
                square = max(square, fabs(self.jacobian[i * n + j] * self.jacobian[j * n + i]))
        return sqrt(square)

    cdef void set_error_weights(self, const double* before, const double* after) noexcept nogil:
        """Set the weights of `compute_squared_norm` for a step from `before` to `after`."""
        cdef double relative = self.relative_tolerance, tolerance
        cdef double* weights = self.weights
        cdef int _compartment, tangent_index
        for _compartment in range(self.size):
            tolerance = self.absolute_tolerance + relative * max(fabs(before[0]), fabs(after[0]))
            weights[0] = 1 / tolerance
            for tangent_index in range(1, self.tangent_count + 1):
                weights[tangent_index] = (1 / DERIVATIVE_TOLERANCE_FACTOR) / (
                    tolerance + relative * max(fabs(before[tangent_index]), fabs(after[tangent_index]))
                )
            before += self.stride
            after += self.stride
            weights += self.stride

    cdef double compute_squared_norm(self, const double* vector) noexcept nogil:
        """Return the weighted squared norm, which is at most 1 for an error within the tolerance."""
        cdef double total = 0, compartment_total, scaled
        cdef int i, index
        for i in range(self.size):
            compartment_total = 0
            for index in range(i * self.stride, i * self.stride + self.tangent_count + 1):
                scaled = vector[index] * self.weights[index]
                compartment_total += scaled * scaled
            total += compartment_total
        return total

    cdef int find_largest_error(self, const double* vector) noexcept nogil:
        """Return the compartment with the largest, or first non-finite, weighted error in `vector`."""
        cdef double largest = 0, scaled
        cdef int found = 0, i, index
        for i in range(self.size):
            for index in range(i * self.stride, i * self.stride + self.tangent_count + 1):
                scaled = fabs(vector[index] * self.weights[index])
                if not isfinite(scaled):
                    return i
                if scaled > largest:
                    largest, found = scaled, i
        return found
