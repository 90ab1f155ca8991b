# LU factorisation of SIMD_WIDTH systems M x = b with one sparsity pattern, one system per SIMD lane. The
# caller owns all memory. There is no pivoting and no error status: the integrator's matrices are diagonally
# dominant for a small enough step size, and it reduces the step size after a failed step.

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.math.simd cimport (
    SimdVector, add_product_simd, clear_simd, set_negative_reciprocal_simd, copy_simd
)


# The entries of a square matrix that may be nonzero: row i has columns[starts[i]:starts[i + 1]].
cdef struct SparsityPattern:
    int* starts
    int* columns


cdef struct SparseSystem:
    int size
    SimdVector* entries  # -M, (size, size), row-major; the sign makes every update a multiply-add
    SparsityPattern lower   # strictly lower and upper triangles, including fill-in
    SparsityPattern upper


cdef inline SparsityPattern create_pattern(Arena arena, rows) except *:
    starts, columns = [0], []
    for row in rows:
        columns += sorted(row)
        starts.append(len(columns))
    return SparsityPattern(arena.copy_integers(starts), arena.copy_integers(columns))


cdef inline void multiply_simd(SimdVector* target, const SimdVector* factor) noexcept nogil:
    cdef SimdVector product
    clear_simd(&product)
    add_product_simd(&product, target, factor)
    copy_simd(target, &product)


cdef inline void clear_entries(const SparseSystem* system) noexcept nogil:
    cdef int i, entry
    cdef SimdVector* row
    for i in range(system.size):
        row = system.entries + i * system.size
        clear_simd(row + i)
        for entry in range(system.lower.starts[i], system.lower.starts[i + 1]):
            clear_simd(row + system.lower.columns[entry])
        for entry in range(system.upper.starts[i], system.upper.starts[i + 1]):
            clear_simd(row + system.upper.columns[entry])


cdef inline void factorise_sparse(const SparseSystem* system) noexcept nogil:
    """Factorise in place. The diagonal receives the reciprocals of the pivots of M."""
    cdef int i, k, j, entry, upper_entry
    cdef SimdVector* row
    cdef const SimdVector* pivot_row
    for i in range(system.size):
        row = system.entries + i * system.size
        for entry in range(system.lower.starts[i], system.lower.starts[i + 1]):
            k = system.lower.columns[entry]
            pivot_row = system.entries + k * system.size
            multiply_simd(row + k, pivot_row + k)
            for upper_entry in range(system.upper.starts[k], system.upper.starts[k + 1]):
                j = system.upper.columns[upper_entry]
                add_product_simd(row + j, row + k, pivot_row + j)
        set_negative_reciprocal_simd(row + i, row + i)


cdef inline void substitute_row(
    const SparseSystem* system, SparsityPattern triangle, int i, SimdVector* vector
) noexcept nogil:
    cdef int entry, j
    cdef SimdVector total
    copy_simd(&total, vector + i)
    for entry in range(triangle.starts[i], triangle.starts[i + 1]):
        j = triangle.columns[entry]
        add_product_simd(&total, system.entries + i * system.size + j, vector + j)
    copy_simd(vector + i, &total)


cdef inline void solve_sparse(const SparseSystem* system, SimdVector* vector) noexcept nogil:
    cdef int i
    for i in range(system.size):
        substitute_row(system, system.lower, i, vector)
    for i in range(system.size - 1, -1, -1):
        substitute_row(system, system.upper, i, vector)
        multiply_simd(vector + i, system.entries + i * system.size + i)
