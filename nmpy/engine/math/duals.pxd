# Arithmetic on duals: a value followed by `tangent_count` derivatives (see kernel.pxd). The first argument
# receives the result and may alias an operand. Nothing is allocated or checked. The value is computed outside
# the loops, so that a pass without tangents has no loop overhead.

cdef inline void set_constant(double* dual, double value, int tangent_count) noexcept nogil:
    cdef int tangent_index
    dual[0] = value
    for tangent_index in range(1, tangent_count + 1):
        dual[tangent_index] = 0


cdef inline void copy_dual(double* dual, const double* source, int tangent_count) noexcept nogil:
    cdef int tangent_index
    dual[0] = source[0]
    for tangent_index in range(1, tangent_count + 1):
        dual[tangent_index] = source[tangent_index]


cdef inline void add_scaled_dual(
    double* dual, double factor, const double* source, int tangent_count
) noexcept nogil:
    cdef int tangent_index
    dual[0] += factor * source[0]
    for tangent_index in range(1, tangent_count + 1):
        dual[tangent_index] += factor * source[tangent_index]


cdef inline void multiply_duals(
    double* dual, const double* left, const double* right, int tangent_count
) noexcept nogil:
    cdef int tangent_index
    for tangent_index in range(1, tangent_count + 1):
        dual[tangent_index] = left[tangent_index] * right[0] + left[0] * right[tangent_index]
    dual[0] = left[0] * right[0]


cdef inline void divide_duals(
    double* dual, const double* left, const double* right, int tangent_count
) noexcept nogil:
    cdef int tangent_index
    cdef double quotient = left[0] / right[0], reciprocal = 1 / right[0]
    for tangent_index in range(1, tangent_count + 1):
        dual[tangent_index] = (left[tangent_index] - quotient * right[tangent_index]) * reciprocal
    dual[0] = quotient


cdef inline bint has_nonzero_tangent(const double* dual, int tangent_count) noexcept nogil:
    cdef int tangent_index
    for tangent_index in range(1, tangent_count + 1):
        if dual[tangent_index] != 0:
            return True
    return False
