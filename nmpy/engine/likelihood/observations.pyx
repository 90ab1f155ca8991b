"""The likelihood of a subject's observations, from the last pass over them."""

cimport cython
from libc.math cimport INFINITY, M_SQRT1_2, erfc, exp, isfinite, log, sqrt
from libc.string cimport memset

from nmpy.engine.core.kernel cimport INVALID_LIKELIHOOD, INVALID_VARIANCE, NOT_FINITE, OK
from nmpy.engine.core.model_data cimport ABSENT, LIKELIHOOD, PREDICTION, EventRecord
from nmpy.engine.events.subject_evaluator cimport (
    FIRST_EPS_OUTPUT, LOWER_LIMIT_OUTPUT, UPPER_LIMIT_OUTPUT, Y_OUTPUT
)
from nmpy.engine.math.duals cimport set_constant
from nmpy.engine.math.simd cimport hot_void
from nmpy.engine.math.symmetric cimport (
    compute_dot_product, compute_log_determinant, factorise_cholesky, solve_cholesky
)

cdef double INVERSE_SQRT_2PI = 0.3989422804014327  # the standard normal density at 0
cdef double ZERO_LIKELIHOOD_PENALTY = 10000  # NONMEM's objective term for a likelihood of zero
cdef double MAX_VARIANCE_PRODUCT = 1e200  # bounds `variance_product` and its reciprocal


cdef LikelihoodTerms allocate_likelihood_terms(Arena arena, int size) except *:
    """Return zeroed terms for up to `size` tangents, owned by `arena`."""
    return LikelihoodTerms(0, arena.allocate_doubles(size), arena.allocate_doubles(size * size))


cdef inline void add_outer_product(
    double* matrix, double factor, const double* vector, int size
) noexcept nogil:
    """Add `factor` times the outer product of `vector` to the lower triangle of `matrix`."""
    cdef int i, j
    for i in range(size):
        for j in range(i + 1):
            matrix[i * size + j] += factor * vector[i] * vector[j]


cdef hot_void dispatch_accumulation(ObservationLikelihood likelihood, int* status) noexcept nogil:
    """Call `accumulate_terms`; the constant 0 lets the compiler remove all loops over tangents."""
    status[0] = (
        likelihood.accumulate_terms(likelihood.tangent_count)
        if likelihood.tangent_count
        else likelihood.accumulate_terms(0)
    )


@cython.final
cdef class ObservationLikelihood:
    """Reduces the outputs of `evaluator` to LikelihoodTerms."""

    def __init__(
        self,
        ModelData model_data,
        SubjectEvaluator evaluator,
        SubjectEvaluator zero_eta_evaluator,
        bint has_interaction,
    ):
        cdef size_t max_group_size = model_data.max_group_size, stride = model_data.max_stride
        self.arena = Arena()
        self.model_data = model_data
        self.evaluator = evaluator
        self.zero_eta_evaluator = zero_eta_evaluator
        self.has_interaction = has_interaction
        self.variance = self.arena.allocate_doubles(stride)
        self.workspace = self.arena.allocate_doubles(
            (max_group_size * max_group_size + max_group_size) * stride
        )
        self.group_observations = self.arena.allocate_integers(max_group_size)
        self.l2_indices = self.arena.allocate_integers(max_group_size)
        self.l2_starts = self.arena.allocate_integers(max_group_size)

    cdef int compute_terms(self, const double* sigma, LikelihoodTerms* terms) noexcept nogil:
        """Fill `terms` from the last pass, with `sigma` of shape (eps_count, eps_count)."""
        cdef int status
        self.sigma = sigma
        self.terms = terms
        self.tangent_count = self.evaluator.tangent_count
        dispatch_accumulation(self, &status)
        return status

    cdef int accumulate_terms(self, int tangent_count) noexcept nogil:
        cdef LikelihoodTerms* terms = self.terms
        cdef int first = 0, stop, count, status = OK, i, j
        terms.value = 0
        self.variance_product = 1
        memset(terms.gradient, 0, tangent_count * sizeof(double))
        memset(terms.information, 0, tangent_count * tangent_count * sizeof(double))
        if self.model_data.correlated_block_count:
            self.index_l2_records()
        while first < self.evaluator.observation_count and not status:
            stop = first
            count = 0
            while stop < self.evaluator.observation_count and not status and self.can_covary(first, stop):
                self.failed_record = self.evaluator.record_indices[stop]
                if self.evaluator.observation_types[stop] == PREDICTION:
                    self.group_observations[count] = stop
                    count += 1
                else:
                    status = self.add_user_likelihood_term(stop)
                stop += 1
            if count and not status:
                status = (
                    self.add_normal_term(self.group_observations[0], tangent_count)
                    if count == 1
                    else self.add_multivariate_normal_term(count)
                )
            if not status and not isfinite(
                terms.value + compute_dot_product(terms.gradient, terms.gradient, tangent_count)
            ):
                status = NOT_FINITE
            first = stop
        terms.value += log(self.variance_product)
        for i in range(tangent_count):
            for j in range(i):
                terms.information[j * tangent_count + i] = terms.information[i * tangent_count + j]
        return status

    cdef void index_l2_records(self) noexcept nogil:
        cdef const int* record_indices = self.evaluator.record_indices
        cdef int observation, start = 0, index = 0
        for observation in range(self.evaluator.observation_count):
            if (
                self.model_data.records[record_indices[observation]].l2_group
                != self.model_data.records[record_indices[start]].l2_group
            ):
                start = observation
                index += 1
            self.l2_indices[observation] = index
            self.l2_starts[observation] = start

    cdef inline bint can_covary(self, int first, int second) noexcept nogil:
        """Return True for two observations of one L2 record, and for any two with CORRL2."""
        cdef const EventRecord* records = self.model_data.records
        return self.model_data.correlated_block_count or (
            records[self.evaluator.record_indices[first]].l2_group
            == records[self.evaluator.record_indices[second]].l2_group
        )

    cdef double get_correlation(self, int first, int second, int block) noexcept nogil:
        """Return the correlation of SIGMA `block` between two observations: the later L2 record's CORRL2."""
        cdef int count = self.model_data.correlations.count
        cdef int element = self.l2_indices[first] * self.model_data.correlated_block_count + block
        if self.l2_indices[first] == self.l2_indices[second]:
            return 1
        if block >= self.model_data.correlated_block_count or element >= count:
            return 0
        return self.evaluator.correlations[<size_t>self.l2_starts[second] * count + element]

    cdef void compute_covariance(
        self, double* covariance, int first, int second, int tangent_count
    ) noexcept nogil:
        """Write the residual covariance of observations `first` <= `second`, which can covary, as a dual."""
        cdef int eps_count = self.model_data.eps_count, stride = self.evaluator.frame.stride, a, b
        cdef int tangent_index
        cdef const double* left = self.evaluator.get_output(first, FIRST_EPS_OUTPUT)
        cdef const double* right = self.evaluator.get_output(second, FIRST_EPS_OUTPUT)
        cdef double weight
        if self.uses_zero_eta_variances:
            stride = self.zero_eta_evaluator.frame.stride
            left = self.zero_eta_evaluator.get_output(first, FIRST_EPS_OUTPUT)
            right = self.zero_eta_evaluator.get_output(second, FIRST_EPS_OUTPUT)
        set_constant(covariance, 0, tangent_count)
        for a in range(eps_count):
            for b in range(eps_count):
                weight = self.sigma[a * eps_count + b]
                if weight == 0:
                    continue
                if first != second and self.model_data.correlated_block_count:
                    weight *= self.get_correlation(first, second, self.model_data.eps_blocks[a])
                covariance[0] += weight * left[a * stride] * right[b * stride]
                for tangent_index in range(1, tangent_count + 1):
                    covariance[tangent_index] += weight * (
                        left[a * stride + tangent_index] * right[b * stride]
                        + left[a * stride] * right[b * stride + tangent_index]
                    )

    cdef void fill_covariances(self, double* matrix) noexcept nogil:
        """Write the residual covariances of all observations to the zero-initialised square `matrix`."""
        cdef size_t count = self.evaluator.observation_count, first = 0, i, j
        if self.model_data.correlated_block_count:
            self.index_l2_records()
        for i in range(count):
            if not self.can_covary(first, i):
                first = i
            for j in range(first, i + 1):
                self.compute_covariance(matrix + i * count + j, j, i, 0)
                matrix[j * count + i] = matrix[i * count + j]

    cdef double compute_residual(self, int observation) noexcept nogil:
        cdef double observed = self.model_data.data[
            <size_t>self.evaluator.record_indices[observation] * self.model_data.column_count
        ]
        return observed - self.evaluator.get_output(observation, Y_OUTPUT)[0]

    cdef int add_normal_term(self, int observation, int tangent_count) noexcept nogil:
        """Add log R + r²/R, whose information is GG′/R + ½∇R∇R′/R²."""
        cdef int tangent_index
        cdef const double* mean_gradient = self.evaluator.get_output(observation, Y_OUTPUT) + 1
        cdef double* variance = self.variance
        self.compute_covariance(
            variance, observation, observation, tangent_count if self.has_interaction else 0
        )
        if not 0 < variance[0] < INFINITY:
            return INVALID_VARIANCE
        cdef double weight = 1 / variance[0], residual = self.compute_residual(observation)
        cdef double squared_residual = residual * residual * weight
        if (
            tangent_count == 0
            and 1 / MAX_VARIANCE_PRODUCT < self.variance_product * variance[0] < MAX_VARIANCE_PRODUCT
        ):
            self.variance_product *= variance[0]
            self.terms.value += squared_residual
        else:
            self.terms.value += log(variance[0]) + squared_residual
        for tangent_index in range(tangent_count):
            self.terms.gradient[tangent_index] -= residual * weight * mean_gradient[tangent_index]
        add_outer_product(self.terms.information, weight, mean_gradient, tangent_count)
        if self.has_interaction:
            for tangent_index in range(tangent_count):
                variance[1 + tangent_index] *= weight
                self.terms.gradient[tangent_index] += (
                    0.5 * (1 - squared_residual) * variance[1 + tangent_index]
                )
            add_outer_product(self.terms.information, 0.5, variance + 1, tangent_count)
        if self.model_data.lower_limit_index != ABSENT or self.model_data.upper_limit_index != ABSENT:
            return self.add_truncation_term(observation)
        return OK

    cdef int add_truncation_term(self, int observation) noexcept nogil:
        """Condition on YLO < Y < YUP. `variance` must hold R, then ∇R/R."""
        cdef const double* mean = self.evaluator.get_output(observation, Y_OUTPUT)
        cdef double standard_deviation = sqrt(self.variance[0]), probability, weight
        cdef double[2] z = [-INFINITY, INFINITY]
        cdef const double* limit
        cdef int side, tangent_index
        if self.model_data.lower_limit_index != ABSENT:
            z[0] = (
                self.evaluator.get_output(observation, LOWER_LIMIT_OUTPUT)[0] - mean[0]
            ) / standard_deviation
        if self.model_data.upper_limit_index != ABSENT:
            z[1] = (
                self.evaluator.get_output(observation, UPPER_LIMIT_OUTPUT)[0] - mean[0]
            ) / standard_deviation
        probability = 0.5 * (erfc(z[0] * M_SQRT1_2) - erfc(z[1] * M_SQRT1_2))
        if not probability > 0:
            return INVALID_LIKELIHOOD
        self.terms.value += 2 * log(probability)
        for side in range(2):
            weight = (2 * side - 1) * INVERSE_SQRT_2PI * exp(-0.5 * z[side] * z[side]) / probability
            limit = self.evaluator.get_output(observation, LOWER_LIMIT_OUTPUT + side)
            for tangent_index in range(1, self.tangent_count + 1 if weight else 0):
                self.terms.gradient[tangent_index - 1] += (
                    weight * (limit[tangent_index] - mean[tangent_index]) / standard_deviation
                )
                if self.has_interaction:
                    self.terms.gradient[tangent_index - 1] -= (
                        weight * 0.5 * z[side] * self.variance[tangent_index]
                    )
        return OK

    cdef int add_user_likelihood_term(self, int observation) noexcept nogil:
        """Add a Y that is a likelihood or -2 log likelihood.

        The outer product of the score approximates its information.
        """
        cdef const double* y = self.evaluator.get_output(observation, Y_OUTPUT)
        cdef double* score = self.variance
        cdef int tangent_index
        cdef bint is_likelihood = self.evaluator.observation_types[observation] == LIKELIHOOD
        if is_likelihood and y[0] == 0:
            self.terms.value += ZERO_LIKELIHOOD_PENALTY
            return OK
        if is_likelihood and not y[0] > 0:
            return INVALID_LIKELIHOOD
        self.terms.value += -2 * log(y[0]) if is_likelihood else y[0]
        for tangent_index in range(self.tangent_count):
            score[tangent_index] = (
                -y[1 + tangent_index] / y[0] if is_likelihood else 0.5 * y[1 + tangent_index]
            )
            self.terms.gradient[tangent_index] += score[tangent_index]
        add_outer_product(self.terms.information, 1, score, self.tangent_count)
        return OK

    cdef int add_multivariate_normal_term(self, int count) noexcept nogil:
        """Add log|R| + r′R⁻¹r over the first `count` elements of `group_observations`.

        Its information is G′R⁻¹G + ½ tr(R⁻¹ ∂R R⁻¹ ∂R).
        """
        cdef int tangent_count = self.tangent_count
        cdef int variance_tangent_count = tangent_count if self.has_interaction else 0, i, j, tangent_index
        cdef int other_index
        cdef size_t matrix_size = <size_t>count * count
        cdef double* factor = self.workspace  # R, then ∂R for each tangent
        # R⁻¹r, then R⁻¹G for each tangent.
        cdef double* weighted = self.workspace + matrix_size * (tangent_count + 1)
        cdef double* covariance_derivative
        cdef const double* mean
        for i in range(count):
            for j in range(i + 1):
                self.compute_covariance(
                    self.variance,
                    self.group_observations[j],
                    self.group_observations[i],
                    variance_tangent_count,
                )
                for tangent_index in range(variance_tangent_count + 1):
                    factor[tangent_index * matrix_size + i * count + j] = self.variance[tangent_index]
                    factor[tangent_index * matrix_size + j * count + i] = self.variance[tangent_index]
            mean = self.evaluator.get_output(self.group_observations[i], Y_OUTPUT)
            for tangent_index in range(tangent_count + 1):
                weighted[tangent_index * count + i] = (
                    mean[tangent_index]
                    if tangent_index
                    else self.compute_residual(self.group_observations[i])
                )
        if not factorise_cholesky(factor, count):
            return INVALID_VARIANCE
        for tangent_index in range(tangent_count + 1):
            solve_cholesky(factor, weighted + tangent_index * count, count)
        self.terms.value += compute_log_determinant(factor, count)
        for i in range(count):
            self.terms.value += weighted[i] * self.compute_residual(self.group_observations[i])
            mean = self.evaluator.get_output(self.group_observations[i], Y_OUTPUT)
            for tangent_index in range(tangent_count):
                self.terms.gradient[tangent_index] -= mean[1 + tangent_index] * weighted[i]
                for other_index in range(tangent_index + 1):
                    self.terms.information[tangent_index * tangent_count + other_index] += (
                        mean[1 + tangent_index] * weighted[(1 + other_index) * count + i]
                    )
        for tangent_index in range(variance_tangent_count):
            covariance_derivative = factor + (1 + tangent_index) * matrix_size
            for i in range(count):
                self.terms.gradient[tangent_index] -= (
                    0.5
                    * weighted[i]
                    * compute_dot_product(covariance_derivative + i * count, weighted, count)
                )
                solve_cholesky(factor, covariance_derivative + i * count, count)
                self.terms.gradient[tangent_index] += 0.5 * covariance_derivative[i * count + i]
            for other_index in range(tangent_index + 1):
                for i in range(count):
                    for j in range(count):
                        self.terms.information[tangent_index * tangent_count + other_index] += (
                            0.5
                            * covariance_derivative[i * count + j]
                            * factor[(1 + other_index) * matrix_size + j * count + i]
                        )
        return OK
