"""Finite-difference derivatives of the observations' likelihood for each perturbation, at given ETAs.

As a parameter increases, the ETAs may decrease along any fixed direction: the posterior mean of the joint
density's derivative is the same. For a THETA in a MU value, the direction that cancels it leaves the
observations' likelihood unchanged, which is MU referencing and needs no pass. For any other parameter, the
direction that cancels it best reduces the derivative's variance and speeds up the convergence of EM.

`statistics` holds two values per observation: its mean and variance, or minus its log likelihood and zero.
Their differences are standardised so that their inner products give the expected information.
"""

from libc.math cimport INFINITY, M_SQRT1_2, log, sqrt
from libc.string cimport memcpy

from nmpy.engine.core.kernel cimport OK
from nmpy.engine.core.model_data cimport LIKELIHOOD, PREDICTION, ModelData
from nmpy.engine.core.parameter_view cimport FULL, VARIANCES_ONLY
from nmpy.engine.events.subject_evaluator cimport (
    ADAPTIVE_STEPS, CACHED_AMOUNTS, REPLAY_STEPS_NO_STORE, Y_OUTPUT
)
from nmpy.engine.math.simd cimport SIMD_WIDTH
from nmpy.engine.math.symmetric cimport compute_dot_product, factorise_cholesky, solve_cholesky
from nmpy.engine.tasks.sampling.batch_task cimport BatchSamplingTask, get_sample_etas


cdef class FiniteDifferenceTask(BatchSamplingTask):
    """Base class of the tasks that difference `statistics` between a baseline pass and perturbed passes."""

    cdef double* directions
    cdef const double* eta
    cdef double* shifted_etas
    cdef double* variance_dual
    cdef double* statistics  # at the unperturbed parameters
    cdef double* scales  # factors that standardise differences of `statistics`
    cdef int statistic_count

    def __init__(self, ModelData model_data, int observation_type, bint interaction):
        super().__init__(model_data, observation_type, interaction)
        self.shifted_etas = self.arena.allocate_doubles(model_data.eta_count)
        self.variance_dual = self.arena.allocate_doubles(model_data.max_stride)
        self.statistics = self.arena.allocate_doubles(2 * model_data.max_observation_count)
        self.scales = self.arena.allocate_doubles(2 * model_data.max_observation_count)

    cdef bint is_mu_theta(self, int perturbation) noexcept nogil:
        cdef size_t count = self.model_data.theta_count
        cdef size_t index = self.posterior.parameters.parameter_indices[perturbation]
        return index < count and self.mu_thetas[self.posterior.subject * count + index]

    cdef double* get_direction(self, int perturbation) noexcept nogil:
        cdef size_t first = <size_t>self.posterior.subject * self.posterior.parameters.perturbation_count
        return self.directions + (first + perturbation) * self.model_data.eta_count

    cdef bint can_change_amounts(self, int perturbation) noexcept nogil:
        cdef const double* direction = self.get_direction(perturbation)
        cdef bint changes_etas = compute_dot_product(direction, direction, self.model_data.eta_count) != 0
        return changes_etas or self.posterior.parameters.recompute_levels[perturbation] == FULL

    cdef void compute_statistics(self, double* statistics) noexcept nogil:
        """Fill `statistics` from the last pass."""
        cdef int index, observation_type
        cdef double y
        for index in range(self.evaluator.observation_count):
            y = self.evaluator.get_output(index, Y_OUTPUT)[0]
            observation_type = self.evaluator.observation_types[index]
            if observation_type == PREDICTION:
                statistics[2 * index] = y
                self.posterior.likelihood.compute_covariance(statistics + 2 * index + 1, index, index, 0)
            else:
                statistics[2 * index] = -log(y) if observation_type == LIKELIHOOD else 0.5 * y
                statistics[2 * index + 1] = 0

    cdef int evaluate_baseline(self, int sample_index) noexcept nogil:
        """Run the unperturbed pass at a sample of the batch, and set `statistics` and `scales`."""
        cdef int index, status = self.evaluate_sample(sample_index, ADAPTIVE_STEPS)
        cdef double variance
        self.eta = get_sample_etas(self, sample_index)
        if self.terms.value < INFINITY:
            self.statistic_count = 2 * self.evaluator.observation_count
            self.compute_statistics(self.statistics)
            for index in range(self.evaluator.observation_count):
                variance = self.statistics[2 * index + 1]
                self.scales[2 * index] = 1 / sqrt(variance) if variance else 1
                self.scales[2 * index + 1] = M_SQRT1_2 / variance if variance else 0
        return status

    cdef int compute_difference(self, int perturbation, double* difference) noexcept nogil:
        """Fill `difference` along the perturbation's direction.

        Call in order of `perturbation`, so that those which need no pass come first.
        """
        cdef int recompute_level = self.posterior.parameters.recompute_levels[perturbation], index
        cdef int status = OK
        cdef double step = self.posterior.parameters.step_sizes[perturbation]
        self.gather_etas(self.shifted_etas, self.get_direction(perturbation))
        for index in range(self.dimension):
            self.shifted_etas[index] = self.eta[index] - step * self.shifted_etas[index]
        if recompute_level != VARIANCES_ONLY:
            status = self.evaluate_likelihood(
                self.shifted_etas,
                perturbation,
                REPLAY_STEPS_NO_STORE if self.can_change_amounts(perturbation) else CACHED_AMOUNTS,
            )
        elif self.posterior.recompute_likelihood(perturbation, &self.terms):
            self.terms.value = INFINITY
        if self.terms.value < INFINITY:
            self.compute_statistics(difference)
            for index in range(self.statistic_count):
                difference[index] = (difference[index] - self.statistics[index]) * self.scales[index] / step
        return status


cdef class DirectionTask(FiniteDifferenceTask):
    """Runs a DirectionJob: directions of MU THETAs always, and the others if it has `reference_etas`."""

    cdef const double* reference_etas
    cdef double* mu_values
    cdef double* eta_jacobian  # (dimension, statistic_count): standardised derivatives of `statistics`
    cdef double* difference

    def __init__(self, ModelData model_data, int observation_type, bint interaction):
        super().__init__(model_data, observation_type, interaction)
        self.mu_values = self.arena.allocate_doubles(2 * model_data.eta_count)
        self.eta_jacobian = self.arena.allocate_doubles(
            2 * <size_t>model_data.max_observation_count * model_data.eta_count
        )
        self.difference = self.arena.allocate_doubles(2 * model_data.max_observation_count)

    def load_job(self, parameter_set, dependencies, job):
        self.bind_parameters(parameter_set, dependencies)
        cdef int subject_count = self.model_data.subject_count, eta_count = self.model_data.eta_count
        cdef int perturbation_count = self.posterior.parameters.perturbation_count
        self.directions = self.job_arena.borrow_doubles(
            job.directions, (subject_count, perturbation_count, eta_count)
        )
        self.reference_etas = NULL
        if job.reference_etas is not None:
            self.reference_etas = self.job_arena.borrow_doubles(
                job.reference_etas, (subject_count, eta_count)
            )

    cdef int process_subject(self, int subject) noexcept nogil:
        if not self.select_subject(subject):
            return OK
        self.compute_mu_directions()
        return OK if self.reference_etas == NULL else self.compute_regression_directions()

    cdef void compute_mu_directions(self) noexcept nogil:
        cdef int perturbation, axis, eta
        cdef double* shift = self.mu_values + self.model_data.eta_count
        self.evaluator.invoker.select_subject(self.posterior.parameters, 0, self.posterior.subject)
        self.evaluator.invoker.compute_mu_values(self.posterior.parameters.get_theta(0), self.mu_values)
        for perturbation in range(1, self.posterior.parameters.perturbation_count):
            if self.is_mu_theta(perturbation):
                self.evaluator.invoker.compute_mu_shift(
                    self.posterior.parameters, perturbation, self.mu_values, shift
                )
                for axis in range(self.dimension):
                    eta = self.posterior.tangent_eta_indices[axis]
                    self.get_direction(perturbation)[eta] = (
                        shift[eta] / self.posterior.parameters.step_sizes[perturbation]
                    )

    cdef int compute_regression_directions(self) noexcept nogil:
        """Regress each perturbation's `difference` on `eta_jacobian`, with the prior as ridge penalty."""
        cdef int perturbation, axis, status
        cdef bint has_baseline = False
        for perturbation in range(1, self.posterior.parameters.perturbation_count):
            if (
                self.is_mu_theta(perturbation)
                or self.posterior.parameters.recompute_levels[perturbation] == VARIANCES_ONLY
            ):
                continue
            if not has_baseline:
                self.gather_etas(
                    self.batch_etas,
                    self.reference_etas + <size_t>self.posterior.subject * self.model_data.eta_count,
                )
                self.evaluator.tangent_count = self.dimension
                status = self.evaluate_baseline(0)
                if self.terms.value == INFINITY or not self.factorise_information():
                    return status
                has_baseline = True
            self.scatter_etas(self.get_direction(perturbation), self.posterior.zero_etas)
            status = self.compute_difference(perturbation, self.difference)
            if status:
                return status
            if self.terms.value < INFINITY and self.has_mean_difference():
                for axis in range(self.dimension):
                    self.shifted_etas[axis] = compute_dot_product(
                        self.eta_jacobian + axis * self.statistic_count, self.difference, self.statistic_count
                    )
                solve_cholesky(self.cholesky_factor, self.shifted_etas, self.dimension)
                self.scatter_etas(self.get_direction(perturbation), self.shifted_etas)
        return OK

    cdef bint has_mean_difference(self) noexcept nogil:
        cdef int index
        for index in range(self.statistic_count // 2):
            if self.difference[2 * index] != 0:
                return True
        return False

    cdef bint factorise_information(self) noexcept nogil:
        """Fill `eta_jacobian` from the last pass; factorise its Gram matrix plus the prior precision."""
        cdef int dimension = self.dimension, statistic_count = self.statistic_count, index, axis, other_axis
        cdef int observation_type
        cdef bint interaction = self.posterior.likelihood.has_interaction
        cdef const double* y
        cdef double scale
        for index in range(statistic_count // 2):
            y = self.evaluator.get_output(index, Y_OUTPUT)
            observation_type = self.evaluator.observation_types[index]
            if observation_type == PREDICTION:
                scale = self.scales[2 * index]
            else:
                scale = -1 / y[0] if observation_type == LIKELIHOOD else 0.5
            self.posterior.likelihood.compute_covariance(
                self.variance_dual, index, index, dimension if interaction else 0
            )
            for axis in range(dimension):
                self.eta_jacobian[axis * statistic_count + 2 * index] = scale * y[1 + axis]
                self.eta_jacobian[axis * statistic_count + 2 * index + 1] = (
                    self.scales[2 * index + 1] * self.variance_dual[1 + axis]
                )
        memcpy(self.cholesky_factor, self.posterior.precision, dimension * dimension * sizeof(double))
        for axis in range(dimension):
            for other_axis in range(axis + 1):
                self.cholesky_factor[axis * dimension + other_axis] += compute_dot_product(
                    self.eta_jacobian + axis * statistic_count,
                    self.eta_jacobian + other_axis * statistic_count,
                    statistic_count,
                )
        return factorise_cholesky(self.cholesky_factor, dimension)


cdef class ScoreTask(FiniteDifferenceTask):
    """Runs a ScoreJob. Skips points with zero weight."""

    cdef const double* points
    cdef const double* weights
    cdef int point_count
    cdef double* data_derivatives
    cdef double* information
    cdef double* differences  # one vector for each of `differenced`
    cdef int* differenced  # the perturbations that affect the current subject's observations
    cdef int differenced_count

    def load_job(self, parameter_set, dependencies, job):
        self.bind_parameters(parameter_set, dependencies)
        cdef int subject_count = self.model_data.subject_count, eta_count = self.model_data.eta_count
        cdef int perturbation_count = self.posterior.parameters.perturbation_count
        self.directions = self.job_arena.borrow_doubles(
            job.directions, (subject_count, perturbation_count, eta_count)
        )
        self.configure_batch_solver(job.batch_tolerance)
        self.point_count = job.weights.shape[1]
        self.points = self.job_arena.borrow_doubles(job.points, (subject_count, self.point_count, eta_count))
        self.weights = self.job_arena.borrow_doubles(job.weights, (subject_count, self.point_count))
        self.data_derivatives = self.job_arena.borrow_doubles(
            job.data_derivatives, (subject_count, self.point_count, perturbation_count)
        )
        self.information = self.job_arena.borrow_doubles(
            job.information, (subject_count, perturbation_count, perturbation_count)
        )
        self.differences = self.job_arena.allocate_doubles(
            2 * self.model_data.max_observation_count * len(parameter_set.parameter_indices)
        )
        self.differenced = self.job_arena.allocate_integers(len(parameter_set.parameter_indices))

    cdef int process_subject(self, int subject) noexcept nogil:
        cdef size_t first = <size_t>subject * self.point_count, stop = first + self.point_count
        cdef int perturbation, status = OK
        if not self.select_subject(subject):
            return OK
        self.differenced_count = 0
        for perturbation in range(1, self.posterior.parameters.perturbation_count):
            if not self.is_mu_theta(perturbation):
                self.differenced[self.differenced_count] = perturbation
                self.differenced_count += 1
                # A pass that changes the amounts replays the scalar solver's steps.
                self.uses_batch_solver &= not self.can_change_amounts(perturbation)
        while self.differenced_count and first < stop and not status:
            status = self.score_batch(first, min(<size_t>SIMD_WIDTH, stop - first))
            first += SIMD_WIDTH
        return status

    cdef int score_batch(self, size_t first, int count) noexcept nogil:
        cdef int sample_index
        if compute_dot_product(self.weights + first, self.weights + first, count) == 0:
            return OK
        for sample_index in range(count):
            self.gather_etas(
                get_sample_etas(self, sample_index),
                self.points + (first + sample_index) * self.model_data.eta_count,
            )
        cdef int status = self.solve_batch(count)
        for sample_index in range(count):
            if self.weights[first + sample_index] and not status:
                status = self.score_sample(sample_index, first + sample_index)
        return status

    cdef int score_sample(self, int sample_index, size_t point) noexcept nogil:
        """A point at which a perturbed pass fails adds no information."""
        cdef size_t count = self.posterior.parameters.perturbation_count
        cdef int index, perturbation, status = self.evaluate_baseline(sample_index)
        cdef double value = self.terms.value
        if value == INFINITY:
            return status
        for index in range(self.differenced_count):
            perturbation = self.differenced[index]
            status = self.compute_difference(perturbation, self.differences + index * self.statistic_count)
            if self.terms.value == INFINITY:
                return status
            self.data_derivatives[point * count + perturbation] = (
                (self.terms.value - value) / self.posterior.parameters.step_sizes[perturbation]
            )
        self.add_information(self.information + self.posterior.subject * count * count, self.weights[point])
        return OK

    cdef void add_information(self, double* information, double weight) noexcept nogil:
        cdef int count = self.posterior.parameters.perturbation_count, statistic_count = self.statistic_count
        cdef int i, j
        for i in range(self.differenced_count):
            for j in range(i + 1):
                information[self.differenced[i] * count + self.differenced[j]] += (
                    weight
                    * compute_dot_product(
                        self.differences + i * statistic_count,
                        self.differences + j * statistic_count,
                        statistic_count,
                    )
                )
                information[self.differenced[j] * count + self.differenced[i]] = information[
                    self.differenced[i] * count + self.differenced[j]
                ]
