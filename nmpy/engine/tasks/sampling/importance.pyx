"""Each subject's likelihood and the moments of its ETAs, by importance sampling."""

from libc.math cimport INFINITY, exp, lgamma, log, log1p, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

from nmpy.engine.core.kernel cimport OK
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS_NO_STORE
from nmpy.engine.math.random_streams cimport (
    convert_to_uniform, create_stream, draw_bits, draw_uniform, fill_normal, transform_to_normal
)
from nmpy.engine.math.simd cimport SIMD_WIDTH
from nmpy.engine.math.symmetric cimport compute_dot_product, compute_quadratic_form
from nmpy.engine.tasks.sampling.batch_task cimport BatchSamplingTask, get_sample_etas

import numpy as np

cdef double WIDE_SCALE = 2.5  # SDs of the wide component, relative to the proposal's
cdef double MAX_LOG_WEIGHT_EXCESS = 100  # over `log_reference`, before the sums are rescaled


cdef class ImportanceTask(BatchSamplingTask):
    """Runs an ImportanceJob. Fails if all of a subject's samples have zero weight."""

    cdef uint64_t key, subject_key
    cdef const int* sample_counts
    cdef int degrees_of_freedom
    cdef double wide_fraction
    cdef const double* population_fractions
    cdef double population_fraction  # for the current subject
    cdef double* omega_cholesky
    cdef const uint64_t* sobol_points
    cdef int sobol_width
    cdef double* objectives
    cdef double* effective_counts
    cdef double* means
    cdef double* covariances
    cdef double* points
    cdef int point_count

    cdef double* log_weights
    cdef double log_constant  # of the t density, or of the wide component relative to the proposal
    # Sums over the samples. Weights are relative to exp(log_reference), and ETAs to `proposal_mean`.
    cdef double log_reference, weight_sum, squared_weight_sum
    cdef double* first_moments
    cdef double* second_moments

    def __init__(self, ModelData model_data, int observation_type, bint interaction):
        super().__init__(model_data, observation_type, interaction)
        self.omega_cholesky = self.arena.allocate_doubles(model_data.eta_count * model_data.eta_count)
        self.first_moments = self.arena.allocate_doubles(model_data.eta_count)
        self.second_moments = self.arena.allocate_doubles(model_data.eta_count * model_data.eta_count)

    def load_job(self, parameter_set, dependencies, job):
        cdef int subject_count = self.model_data.subject_count, eta_count = self.model_data.eta_count
        self.bind_parameters(parameter_set, dependencies)
        self.bind_proposals(job.proposals)
        self.configure_batch_solver(job.batch_tolerance)
        self.key = job.key
        self.degrees_of_freedom, self.wide_fraction = job.degrees_of_freedom, job.wide_fraction
        self.population_fractions = NULL
        if job.population_fractions is not None:
            self.population_fractions = self.job_arena.borrow_doubles(
                job.population_fractions, (subject_count,)
            )
        self.sample_counts = self.job_arena.borrow_integers(job.sample_counts, (subject_count,))
        self.sobol_width = 0
        if job.sobol_points is not None:
            self.sobol_width = eta_count + eta_count % 2
            row_count = max(len(job.sobol_points), job.sample_counts.max())
            self.sobol_points = <uint64_t*>self.job_arena.borrow_array(
                job.sobol_points, np.uint64, (row_count, self.sobol_width)
            )
        self.objectives = self.job_arena.borrow_doubles(job.objectives, (subject_count,))
        self.effective_counts = self.job_arena.borrow_doubles(job.effective_counts, (subject_count,))
        self.means = self.job_arena.borrow_doubles(job.moments.means, (subject_count, eta_count))
        self.covariances = self.job_arena.borrow_doubles(
            job.moments.covariances, (subject_count, eta_count, eta_count)
        )
        self.point_count = job.points.shape[1]
        self.points = self.job_arena.borrow_doubles(job.points, (subject_count, self.point_count, eta_count))
        self.log_weights = self.job_arena.allocate_doubles(job.sample_counts.max())

    cdef int process_subject(self, int subject) noexcept nogil:
        if not self.select_subject(subject):
            return OK
        cdef int count = self.sample_counts[subject], first = 0, status = self.load_proposal()
        self.begin_subject(subject)
        while first < count and not status:
            status = self.weight_batch(first, min(SIMD_WIDTH, count - first))
            first += SIMD_WIDTH
        if status or self.weight_sum == 0:
            return status or self.last_failure_status
        self.objectives[subject] = -2 * (self.log_reference + log(self.weight_sum / count))
        self.effective_counts[subject] = self.weight_sum * self.weight_sum / self.squared_weight_sum
        self.store_moments(subject)
        self.resample_points(subject)
        return OK

    cdef void begin_subject(self, int subject) noexcept nogil:
        cdef double half_df = 0.5 * self.degrees_of_freedom
        self.subject_key = create_stream(self.key, subject)
        if self.degrees_of_freedom:
            self.log_constant = (
                lgamma(half_df + 0.5 * self.dimension) - lgamma(half_df) - 0.5 * self.dimension * log(half_df)
            )
        else:
            self.log_constant = -self.dimension * log(WIDE_SCALE)
        self.population_fraction = (
            0 if self.population_fractions == NULL else self.population_fractions[subject]
        )
        if self.population_fraction:
            self.factorise_submatrix(self.omega_cholesky, self.posterior.parameters.get_omega(0))
        self.log_reference = -INFINITY
        self.weight_sum = self.squared_weight_sum = 0
        memset(self.first_moments, 0, self.dimension * sizeof(double))
        memset(self.second_moments, 0, self.dimension * self.dimension * sizeof(double))

    cdef int weight_batch(self, int first, int count) noexcept nogil:
        cdef double[SIMD_WIDTH] proposal_deviances
        cdef int sample_index
        for sample_index in range(count):
            proposal_deviances[sample_index] = self.draw_sample(
                first + sample_index, get_sample_etas(self, sample_index)
            )
        cdef int status = self.solve_batch(count)
        for sample_index in range(count):
            status = status or self.evaluate_sample(sample_index, ADAPTIVE_STEPS_NO_STORE)
            if status:
                break
            self.log_weights[first + sample_index] = 0.5 * (
                proposal_deviances[sample_index]
                - self.compute_joint_deviance(get_sample_etas(self, sample_index))
            )
            if self.terms.value < INFINITY:
                self.accumulate_moments(
                    get_sample_etas(self, sample_index), self.log_weights[first + sample_index]
                )
        return status

    cdef double draw_sample(self, int index, double* eta) noexcept nogil:
        """Write sample `index` to `eta`; return -2 log of its sampling density, without log(2π)."""
        cdef uint64_t stream = create_stream(self.subject_key, index)
        cdef double scale = self.draw_scale(&stream), proposal_deviance, population_deviance, min_deviance
        if self.sobol_width:
            self.load_sobol_point(index)
        else:
            fill_normal(&stream, self.normals, self.dimension)
        if self.population_fraction and draw_uniform(&stream) < self.population_fraction:
            self.transform_normals(eta, self.posterior.zero_etas, self.omega_cholesky, 1)
            proposal_deviance = self.evaluate_proposal(self.compute_squared_distance(eta))
        else:
            self.transform_normals(eta, self.proposal_mean, self.cholesky_factor, scale)
            proposal_deviance = self.evaluate_proposal(
                scale * scale * compute_dot_product(self.normals, self.normals, self.dimension)
            )
        if not self.population_fraction:
            return proposal_deviance
        population_deviance = (
            compute_quadratic_form(self.posterior.precision, eta, self.dimension)
            + self.posterior.omega_log_determinant
        )
        min_deviance = min(proposal_deviance, population_deviance)
        return min_deviance - 2 * log(
            (1 - self.population_fraction) * exp(0.5 * (min_deviance - proposal_deviance))
            + self.population_fraction * exp(0.5 * (min_deviance - population_deviance))
        )

    cdef double compute_squared_distance(self, const double* eta) noexcept nogil:
        """Return the squared Mahalanobis distance from the proposal's mean. Overwrites `normals`."""
        cdef int axis
        cdef const double* row
        for axis in range(self.dimension):
            row = self.cholesky_factor + axis * self.dimension
            self.normals[axis] = (
                eta[axis] - self.proposal_mean[axis] - compute_dot_product(row, self.normals, axis)
            ) / row[axis]
        return compute_dot_product(self.normals, self.normals, self.dimension)

    cdef double evaluate_proposal(self, double squared_distance) noexcept nogil:
        """Return -2 log of the proposal's density at `squared_distance` from its mean."""
        cdef double log_kernel, mixture_density
        if self.degrees_of_freedom:
            log_kernel = (self.degrees_of_freedom + self.dimension) * log1p(
                squared_distance / self.degrees_of_freedom
            )
            return self.log_determinant + log_kernel - 2 * self.log_constant
        if self.wide_fraction == 0:
            return self.log_determinant + squared_distance
        mixture_density = self.wide_fraction + (1 - self.wide_fraction) * exp(
            0.5 * squared_distance * (1 / (WIDE_SCALE * WIDE_SCALE) - 1) - self.log_constant
        )
        return (
            self.log_determinant
            + squared_distance / (WIDE_SCALE * WIDE_SCALE)
            - 2 * (self.log_constant + log(mixture_density))
        )

    cdef double draw_scale(self, uint64_t* stream) noexcept nogil:
        cdef double chi_square = 0
        if not self.degrees_of_freedom:
            return WIDE_SCALE if draw_uniform(stream) < self.wide_fraction else 1
        for _ in range(self.degrees_of_freedom // 2):
            chi_square -= 2 * log(draw_uniform(stream))
        if self.degrees_of_freedom % 2:
            fill_normal(stream, self.normals, 1)
            chi_square += self.normals[0] * self.normals[0]
        return sqrt(self.degrees_of_freedom / chi_square)

    cdef void load_sobol_point(self, int index) noexcept nogil:
        """Fill `normals` from Sobol point `index`, with a random digital shift per subject."""
        cdef uint64_t shifts = create_stream(self.subject_key, -1)
        cdef const uint64_t* point = self.sobol_points + <size_t>index * self.sobol_width
        cdef int axis
        for axis in range(self.dimension + self.dimension % 2):
            self.normals[axis] = convert_to_uniform(point[axis] ^ draw_bits(&shifts))
            if axis % 2:
                transform_to_normal(self.normals + axis - 1)

    cdef void accumulate_moments(self, const double* eta, double log_weight) noexcept nogil:
        cdef int dimension = self.dimension, i, j
        cdef double* offset = self.normals
        if log_weight > self.log_reference + MAX_LOG_WEIGHT_EXCESS:
            self.rescale_sums(exp(self.log_reference - log_weight))
            self.log_reference = log_weight
        cdef double weight = exp(log_weight - self.log_reference), weighted
        self.weight_sum += weight
        self.squared_weight_sum += weight * weight
        for i in range(dimension):
            offset[i] = eta[i] - self.proposal_mean[i]
        for i in range(dimension):
            weighted = weight * offset[i]
            self.first_moments[i] += weighted
            for j in range(i + 1):
                self.second_moments[i * dimension + j] += weighted * offset[j]

    cdef void rescale_sums(self, double factor) noexcept nogil:
        cdef int index
        self.weight_sum *= factor
        self.squared_weight_sum *= factor * factor
        for index in range(self.dimension):
            self.first_moments[index] *= factor
        for index in range(self.dimension * self.dimension):
            self.second_moments[index] *= factor

    cdef void store_moments(self, size_t subject) noexcept nogil:
        cdef int size = self.model_data.eta_count, i, j
        cdef const int* etas = self.posterior.tangent_eta_indices
        cdef double* covariance = self.covariances + subject * size * size
        cdef double* offset = self.normals
        for i in range(self.dimension):
            offset[i] = self.first_moments[i] / self.weight_sum
            self.means[subject * size + etas[i]] = self.proposal_mean[i] + offset[i]
            for j in range(i + 1):
                covariance[etas[i] * size + etas[j]] = covariance[etas[j] * size + etas[i]] = (
                    self.second_moments[i * self.dimension + j] / self.weight_sum - offset[i] * offset[j]
                )

    cdef void resample_points(self, size_t subject) noexcept nogil:
        """Systematic resampling: the points are equally spaced in cumulative weight."""
        cdef uint64_t stream = create_stream(self.subject_key, -2)
        cdef double start = draw_uniform(&stream), cumulative_weight = 0
        cdef double* points = self.points + subject * self.point_count * self.model_data.eta_count
        cdef int index = -1, last = self.sample_counts[subject] - 1, point
        for point in range(self.point_count):
            while cumulative_weight < (start + point) / self.point_count * self.weight_sum and index < last:
                index += 1
                cumulative_weight += exp(self.log_weights[index] - self.log_reference)
            self.draw_sample(index, self.batch_etas)
            self.scatter_etas(points + <size_t>point * self.model_data.eta_count, self.batch_etas)
