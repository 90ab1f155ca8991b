"""Diagonalises a compartmental matrix whose blocks are similar to symmetric ones."""

from itertools import accumulate

cimport cython
from libc.math cimport copysign, fabs, sqrt

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.solvers.linear.packed_duals cimport get_coefficient


cdef enum:
    MAX_SWEEPS = 40

cdef double OFF_DIAGONAL_TOLERANCE = 1e-20  # relative to the two diagonal entries
cdef double MIN_EIGENVALUE_GAP = 1e-3  # relative difference between the eigenvalues of coupled blocks


cdef inline void rotate_pair(double* first, double* second, double cosine, double sine) noexcept nogil:
    first[0], second[0] = cosine * first[0] - sine * second[0], sine * first[0] + cosine * second[0]


cdef inline void apply_jacobi_rotation(double* matrix, double* vectors, int n, int p, int q) noexcept nogil:
    """The Jacobi rotation that zeroes entry (p, q): Golub and Van Loan, Matrix Computations, 8.5."""
    cdef double entry = matrix[p * n + q]
    cdef double gap = 0.5 * (matrix[q * n + q] - matrix[p * n + p])
    cdef double tangent = entry / (gap + copysign(sqrt(gap * gap + entry * entry), gap))
    cdef double cosine = 1 / sqrt(1 + tangent * tangent)
    cdef double sine = tangent * cosine
    cdef int other
    matrix[p * n + p] -= tangent * entry
    matrix[q * n + q] += tangent * entry
    matrix[p * n + q] = matrix[q * n + p] = 0
    for other in range(n):
        rotate_pair(vectors + p * n + other, vectors + q * n + other, cosine, sine)
        if other != p and other != q:
            rotate_pair(matrix + p * n + other, matrix + q * n + other, cosine, sine)
            matrix[other * n + p] = matrix[p * n + other]
            matrix[other * n + q] = matrix[q * n + other]


cdef bint diagonalise_symmetric(double* matrix, double* vectors, int n) noexcept nogil:
    """Diagonalise `matrix` in place; the rows of `vectors` are its eigenvectors. False if unconverged."""
    cdef int _sweep, p, q
    cdef bint is_converged
    for p in range(n):
        for q in range(n):
            vectors[p * n + q] = p == q
    for _sweep in range(MAX_SWEEPS):
        is_converged = True
        for p in range(n):
            for q in range(p + 1, n):
                if fabs(matrix[p * n + q]) > OFF_DIAGONAL_TOLERANCE * (
                    fabs(matrix[p * n + p]) + fabs(matrix[q * n + q])
                ):
                    apply_jacobi_rotation(matrix, vectors, n, p, q)
                    is_converged = False
        if is_converged:
            return True
    return False


@cython.final
cdef class Eigensystem:
    def __init__(self, Arena arena, blocks, parents):
        order = [compartment for block in blocks for compartment in block]
        self.size = len(order)
        self.block_count = len(blocks)
        self.order = arena.copy_integers(order)
        self.block_starts = arena.copy_integers(list(accumulate(map(len, blocks), initial=0)))
        self.parents = arena.copy_integers(parents)
        self.values = arena.allocate_doubles(self.size)
        self.scales = arena.allocate_doubles(self.size)
        self.right = arena.allocate_doubles(self.size * self.size)
        self.left = arena.allocate_doubles(self.size * self.size)
        self.symmetric = arena.allocate_doubles(self.size * self.size)
        self.rotations = arena.allocate_doubles(self.size * self.size)
        self.coupling = arena.allocate_doubles(self.size * self.size)

    cdef bint decompose_matrix(self) noexcept nogil:
        """Return False if the eigenvalues may be complex, or the eigenvectors are nearly dependent."""
        cdef int block, first, count
        for block in range(self.block_count):
            first = self.block_starts[block]
            count = self.block_starts[block + 1] - first
            if not (
                self.decompose_block(self.order + first, count)
                and self.extend_right_eigenvectors(first, count)
            ):
                return False
            self.extend_left_eigenvectors(first, count)
        return True

    cdef bint make_block_symmetric(self, const int* compartments, int count) noexcept nogil:
        """Finds the scales d for which M[i, j] d[j] / d[i] is symmetric within a block."""
        cdef int p, q
        cdef double from_parent, to_parent, entry
        self.scales[0] = 1
        for p in range(count):
            self.symmetric[p * count + p] = get_coefficient(self.system, compartments[p], compartments[p])
            for q in range(p):
                entry = 0
                if compartments[q] == self.parents[compartments[p]]:
                    from_parent = get_coefficient(self.system, compartments[p], compartments[q])
                    to_parent = get_coefficient(self.system, compartments[q], compartments[p])
                    if from_parent * to_parent > 0:
                        entry = sqrt(from_parent * to_parent)
                        self.scales[p] = self.scales[q] * entry / to_parent
                    elif from_parent == 0 and to_parent == 0:
                        self.scales[p] = 1
                    else:
                        return False
                self.symmetric[p * count + q] = self.symmetric[q * count + p] = entry
        return True

    cdef bint decompose_block(self, const int* compartments, int count) noexcept nogil:
        cdef int n = self.size, mode, p
        cdef double component
        if not (
            self.make_block_symmetric(compartments, count)
            and diagonalise_symmetric(self.symmetric, self.rotations, count)
        ):
            return False
        for mode in range(count):
            self.values[compartments[mode]] = self.symmetric[mode * count + mode]
            for p in range(count):
                component = self.rotations[mode * count + p]
                self.right[compartments[p] * n + compartments[mode]] = component * self.scales[p]
                self.left[compartments[mode] * n + compartments[p]] = component / self.scales[p]
        return True

    cdef bint extend_right_eigenvectors(self, int first, int count) noexcept nogil:
        """Extend each upstream mode's eigenvector into a block, as a sum of the block's own eigenvectors.

        `coupling` receives the weights, indexed by position in the block and position of the upstream mode.
        """
        cdef int n = self.size, upstream_index, mode, p, q, other
        cdef const int* compartments = self.order + first
        cdef double* forcing = self.scales
        cdef double total, gap
        for upstream_index in range(first):
            mode = self.order[upstream_index]
            for p in range(count):
                total = 0
                for q in range(first):
                    other = self.order[q]
                    total += (
                        get_coefficient(self.system, compartments[p], other) * self.right[other * n + mode]
                    )
                forcing[p] = total
            for p in range(count):
                total = 0
                for q in range(count):
                    total += self.left[compartments[p] * n + compartments[q]] * forcing[q]
                if total != 0:
                    gap = self.values[mode] - self.values[compartments[p]]
                    if not fabs(gap) > MIN_EIGENVALUE_GAP * fabs(self.values[mode]):
                        return False
                    total /= gap
                self.coupling[p * n + upstream_index] = total
            for p in range(count):
                total = 0
                for q in range(count):
                    total += (
                        self.right[compartments[p] * n + compartments[q]]
                        * self.coupling[q * n + upstream_index]
                    )
                self.right[compartments[p] * n + mode] = total
        return True

    cdef void extend_left_eigenvectors(self, int first, int count) noexcept nogil:
        """Extend a block's left eigenvectors to the upstream compartments."""
        cdef int n = self.size, p, upstream_index, q
        cdef double total
        for p in range(count):
            for upstream_index in range(first):
                total = 0
                for q in range(first):
                    total -= (
                        self.coupling[p * n + q] * self.left[self.order[q] * n + self.order[upstream_index]]
                    )
                self.left[self.order[first + p] * n + self.order[upstream_index]] = total
