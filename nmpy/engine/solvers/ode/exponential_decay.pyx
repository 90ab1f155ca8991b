"""Detects compartments with first-order decay during a step, such as a depot, and solves them exactly.

Otherwise the explicit method would integrate a nearly empty depot to full relative accuracy, and then be
limited by stability. Its stages still enter the other compartments, whose errors are tested.
"""

from collections import Counter

cimport cython
from libc.math cimport exp, fabs
from libc.string cimport memset

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.solvers.ode.right_hand_side cimport MASK_BIT_COUNT, is_selected

cdef double ROUNDING_TOLERANCE = 1e-14
cdef double REPLAY_TOLERANCE_FACTOR = 100  # so that a replay classifies a borderline compartment identically
cdef double UNDERFLOW_THRESHOLD = 1e-200  # smaller amounts become 0, to avoid slow subnormal arithmetic


@cython.final
cdef class ExponentialDecaySolver:
    def __init__(self, Arena arena, RightHandSide rhs, pattern):
        source_counts = Counter(target for target, _ in pattern)
        candidates = [i for i, j in pattern if i == j and source_counts[i] == 1 and i < MASK_BIT_COUNT]
        self.rhs = rhs
        self.candidate_count = len(candidates)
        self.compartments = arena.copy_integers(candidates)
        self.rate_constants = arena.allocate_doubles(self.candidate_count)

    cdef void begin_step(
        self, const double* state, const double* rates, const CompartmentMask* replayed_mask
    ) noexcept nogil:
        """`replayed_mask` is the recorded `exact_compartments` in a replay, else NULL."""
        cdef int index, offset
        self.exact_compartments = 0
        self.tolerance = ROUNDING_TOLERANCE
        for index in range(self.candidate_count):
            offset = self.compartments[index] * self.rhs.stride
            self.rate_constants[index] = rates[offset] / state[offset] if state[offset] != 0 else 0
            if self.rate_constants[index] < 0:
                self.exact_compartments |= <CompartmentMask>1 << self.compartments[index]
        if replayed_mask != NULL:
            self.exact_compartments &= replayed_mask[0]
            self.tolerance *= REPLAY_TOLERANCE_FACTOR

    cdef void check_derivatives(
        self, const double* state, const double* rates, const double* stage, const double* stage_rates
    ) noexcept nogil:
        """Check that d(dA/dt) - k dA is proportional to A for each tangent, as dA/dt = k A implies."""
        cdef int index, offset, tangent_offset
        cdef double rate_constant, ratio, residual, scale
        for index in range(self.candidate_count):
            if not is_selected(self.exact_compartments, self.compartments[index]):
                continue
            offset = self.compartments[index] * self.rhs.stride
            rate_constant, ratio = self.rate_constants[index], stage[offset] / state[offset]
            for tangent_offset in range(offset + 1, offset + self.rhs.tangent_count + 1):
                residual = stage_rates[tangent_offset] - rate_constant * stage[tangent_offset]
                residual -= ratio * (rates[tangent_offset] - rate_constant * state[tangent_offset])
                scale = (
                    fabs(stage_rates[offset]) + fabs(stage_rates[tangent_offset])
                    + fabs(rate_constant * stage[tangent_offset])
                )
                scale += (
                    fabs(ratio) * (fabs(rates[tangent_offset]) + fabs(rate_constant * state[tangent_offset]))
                )
                if not fabs(residual) <= self.tolerance * scale:
                    self.exact_compartments &= ~(<CompartmentMask>1 << self.compartments[index])

    cdef void solve_exactly(
        self, const double* state, const double* rates, double time, double* end
    ) noexcept nogil:
        cdef int index, offset, tangent_offset
        cdef double rate_constant, factor
        for index in range(self.candidate_count):
            if not is_selected(self.exact_compartments, self.compartments[index]):
                continue
            offset = self.compartments[index] * self.rhs.stride
            rate_constant = self.rate_constants[index]
            factor = exp(rate_constant * time)
            if fabs(factor * state[offset]) < UNDERFLOW_THRESHOLD:
                factor = 0
            end[offset] = factor * state[offset]
            for tangent_offset in range(offset + 1, offset + self.rhs.tangent_count + 1):
                end[tangent_offset] = factor * (
                    state[tangent_offset]
                    + time * (rates[tangent_offset] - rate_constant * state[tangent_offset])
                )

    cdef void zero_error_weights(self) noexcept nogil:
        """Exclude `exact_compartments` from the error test."""
        cdef int stride = self.rhs.stride, index
        for index in range(self.candidate_count):
            if is_selected(self.exact_compartments, self.compartments[index]):
                memset(self.rhs.weights + self.compartments[index] * stride, 0, stride * sizeof(double))
