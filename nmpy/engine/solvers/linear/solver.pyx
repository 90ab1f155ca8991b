"""Solves dA/dt = M A + b + inflow exactly, with derivatives."""

cimport cython
from libc.math cimport isfinite
from libc.string cimport memcmp, memcpy

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport NOT_FINITE, OK, TOO_MANY_STEPS
from nmpy.engine.solvers.solver cimport Solver
from nmpy.engine.math.simd cimport add_scaled_simd, clear_simd, allocate_simd_vectors
from nmpy.engine.math.sparse cimport create_pattern
from nmpy.engine.solvers.linear.packed_duals cimport (
    TANGENTS_PER_GROUP, PackedDual, LinearSystem, get_coefficient, count_groups
)
from nmpy.engine.solvers.linear.eigendecomposition cimport Eigensystem
from nmpy.engine.solvers.linear.eigen_propagator cimport EigenPropagator
from nmpy.engine.solvers.linear.matrix_exponential cimport MatrixExponential

from nmpy.engine.solvers.sparsity import CompartmentGraph


cdef inline void pack_dual(
    const double* dual, int tangent_count, PackedDual* packed, int group_stride
) noexcept nogil:
    """Split `dual` into groups, stored `group_stride` elements apart in `packed`."""
    cdef int first = 0, tangent_index
    while True:
        clear_simd(packed)
        packed.part[0] = dual[0]
        for tangent_index in range(1, TANGENTS_PER_GROUP + 1):
            if first + tangent_index > tangent_count:
                return
            packed.part[tangent_index] = dual[first + tangent_index]
        first += TANGENTS_PER_GROUP
        if first >= tangent_count:
            return
        packed += group_stride


cdef inline void unpack_dual(
    const PackedDual* packed, int group_stride, double* dual, int tangent_count
) noexcept nogil:
    cdef int first = 0, tangent_index
    dual[0] = packed.part[0]
    while first < tangent_count:
        for tangent_index in range(1, TANGENTS_PER_GROUP + 1):
            if first + tangent_index > tangent_count:
                return
            dual[first + tangent_index] = packed.part[tangent_index]
        first += TANGENTS_PER_GROUP
        packed += group_stride


cdef inline bint copy_if_changed(void* copy, const void* original, size_t size) noexcept nogil:
    """Update `copy` from `original`, and return whether they differed."""
    if memcmp(copy, original, size) == 0:
        return False
    memcpy(copy, original, size)
    return True


@cython.final
cdef class LinearSolver(Solver):
    """`pattern` lists the (row, column) of each entry of M. Fails with NOT_FINITE or TOO_MANY_STEPS."""

    cdef int entry_count
    cdef int* targets
    cdef int* sources
    # Copies made by the last `update_system`.
    cdef int stride
    cdef double* entries
    cdef double* constants
    cdef int* was_on

    cdef LinearSystem system
    cdef bint is_loaded       # `system` holds `entries`
    cdef int loaded_tangent_count
    cdef bint has_constants
    cdef EigenPropagator eigen_propagator       # None if the pattern allows complex eigenvalues
    cdef MatrixExponential matrix_exponential
    cdef PackedDual* state
    cdef PackedDual* input
    cdef PackedDual* result

    def __init__(self, int size, int max_stride, pattern):
        super().__init__(size, max_stride)
        cdef Arena arena = self.arena
        cdef int group_count = count_groups(max_stride - 1)
        cdef Eigensystem eigensystem
        self.entry_count = len(pattern)
        self.targets = arena.copy_integers([target for target, _ in pattern])
        self.sources = arena.copy_integers([source for _, source in pattern])
        self.entries = arena.allocate_doubles(self.entry_count * max_stride)
        self.constants = arena.allocate_doubles(size * max_stride)
        self.was_on = arena.allocate_integers(size)
        self.state = allocate_simd_vectors(arena, group_count * size)
        self.input = allocate_simd_vectors(arena, group_count * size)
        self.result = allocate_simd_vectors(arena, group_count * size)

        graph = CompartmentGraph(size, pattern)
        self.system.size = size
        self.system.matrix = allocate_simd_vectors(arena, group_count * size * size)
        self.system.matrix_pattern = create_pattern(arena, graph.sources)
        self.system.closure_pattern = create_pattern(arena, graph.upstream)
        self.matrix_exponential = MatrixExponential(arena, size, graph.depth, group_count)
        self.matrix_exponential.system = &self.system
        if (parents := graph.find_parents()) is not None:
            eigensystem = Eigensystem(arena, graph.blocks, parents)
            eigensystem.system = &self.system
            self.eigen_propagator = EigenPropagator(arena, eigensystem, group_count)

    cdef void begin_pass(self) noexcept nogil:
        # The cached powers affect rounding, which must not depend on the previous subject.
        self.matrix_exponential.is_prepared = False

    cdef int update_system(self) noexcept nogil:
        cdef int stride = self.frame.stride, index
        cdef size_t dual_size = stride * sizeof(double)
        if (
            copy_if_changed(self.entries, self.frame.jacobian, self.entry_count * dual_size)
            | copy_if_changed(self.was_on, self.is_on, self.compartment_count * sizeof(int))
            | (stride != self.stride)
        ):
            self.stride = stride
            self.is_loaded = False
        self.has_constants = False
        for index in range(self.compartment_count * stride):
            self.constants[index] = self.frame.rates[index]
            self.has_constants |= self.constants[index] != 0
        return OK

    cdef inline bint is_entry_active(self, int entry) noexcept nogil:
        return self.was_on[self.targets[entry]] and self.was_on[self.sources[entry]]

    cdef int load_matrix(self, int tangent_count) noexcept nogil:
        cdef int n = self.compartment_count, entry, group
        cdef const double* dual
        cdef PackedDual* element
        self.system.group_count = count_groups(tangent_count)
        for entry in range(self.entry_count):
            dual = self.entries + entry * self.stride
            element = self.system.matrix + self.sources[entry] * n + self.targets[entry]
            if not self.is_entry_active(entry):
                for group in range(self.system.group_count):
                    clear_simd(element + group * n * n)
            elif isfinite(dual[0]):
                pack_dual(dual, tangent_count, element, n * n)
            else:
                self.failure_compartment = self.targets[entry]
                self.is_loaded = False
                return NOT_FINITE
        self.is_loaded = True
        self.loaded_tangent_count = tangent_count
        self.matrix_exponential.is_prepared = False
        if self.eigen_propagator is not None:
            self.eigen_propagator.is_factorised = False
        return OK

    cdef const PackedDual* gather_input(self, const double* inflow, int tangent_count) noexcept nogil:
        """Return b + inflow, or NULL if there is neither."""
        cdef int n = self.compartment_count, i, group
        if inflow == NULL and not self.has_constants:
            return NULL
        for i in range(n):
            pack_dual(self.constants + i * self.stride, tangent_count, self.input + i, n)
            if inflow != NULL:
                pack_dual(inflow + i * self.stride, tangent_count, self.result + i, n)
            for group in range(self.system.group_count):
                if not self.was_on[i]:
                    clear_simd(self.input + group * n + i)
                elif inflow != NULL:
                    add_scaled_simd(self.input + group * n + i, 1, self.result + group * n + i)
        return self.input

    cdef bint advance_values(self, double* amounts, const double* inflow, double length) noexcept nogil:
        """Advance by eigendecomposition if `stride` is 1. If False is returned, `amounts` is unchanged."""
        cdef double* input = NULL
        cdef int i
        if self.stride > 1 or self.eigen_propagator is None:
            return False
        if inflow != NULL or self.has_constants:
            input = <double*>self.input
            for i in range(self.compartment_count):
                input[i] = self.get_input_rate(i, inflow)
        return self.eigen_propagator.advance_values(amounts, input, length)

    cdef inline double get_input_rate(self, int compartment, const double* inflow) noexcept nogil:
        cdef int offset = compartment * self.stride
        if not self.was_on[compartment]:
            return 0
        return self.constants[offset] + (inflow[offset] if inflow != NULL else 0)

    cdef int advance_by_exponential(self, const PackedDual* input, double length) noexcept nogil:
        cdef int i
        if not self.matrix_exponential.advance_duals(self.state, input, length):
            self.failure_compartment = self.find_fastest_compartment()
            return TOO_MANY_STEPS
        for i in range(self.compartment_count):
            if not isfinite(self.state[i].part[0]):
                self.failure_compartment = i
                return NOT_FINITE
        return OK

    cdef int find_fastest_compartment(self) noexcept nogil:
        cdef int fastest = 0, i
        for i in range(self.compartment_count):
            if (
                abs(get_coefficient(&self.system, i, i))
                > abs(get_coefficient(&self.system, fastest, fastest))
            ):
                fastest = i
        return fastest

    cdef int advance_interval(
        self, double* amounts, const double* inflow, double start, double end, int key
    ) noexcept nogil:
        cdef int tangent_count = self.frame.tangent_count
        self.failure_time = start
        cdef int status = (
            OK if self.is_loaded and tangent_count == self.loaded_tangent_count
            else self.load_matrix(tangent_count)
        )
        if status or self.advance_values(amounts, inflow, end - start):
            return status
        return self.advance_duals(amounts, inflow, end - start)

    cdef int advance_duals(self, double* amounts, const double* inflow, double length) noexcept nogil:
        cdef int n = self.compartment_count, tangent_count = self.frame.tangent_count, status = OK, i
        cdef const PackedDual* end_state = self.result
        for i in range(n):
            pack_dual(amounts + i * self.stride, tangent_count, self.state + i, n)
        cdef const PackedDual* input = self.gather_input(inflow, tangent_count)
        cdef bint can_use_eigenvectors = self.stride > 1 and self.eigen_propagator is not None
        if not (
            can_use_eigenvectors
            and self.eigen_propagator.advance_duals(self.state, input, length, self.result)
        ):
            status = self.advance_by_exponential(input, length)
            end_state = self.state
        for i in range(n):
            unpack_dual(end_state + i, n, amounts + i * self.stride, tangent_count)
        return status

    cdef int compute_rates(
        self, double* amounts, const double* inflow, double time, int side, double* rates
    ) noexcept nogil:
        cdef int stride = self.stride, i, entry
        for i in range(self.compartment_count):
            rates[i] = self.get_input_rate(i, inflow)
        for entry in range(self.entry_count):
            if self.is_entry_active(entry):
                rates[self.targets[entry]] += (
                    self.entries[entry * stride] * amounts[self.sources[entry] * stride]
                )
        return OK
