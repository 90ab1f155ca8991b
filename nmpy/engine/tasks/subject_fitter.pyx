"""Computes each subject's ETA mode, objective and scores, warm-started from the previous fit."""

cimport cython
from libc.math cimport INFINITY, fabs, fmax, fmin
from libc.string cimport memcpy, memset

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport CANCELLED, OK
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.core.parameter_view cimport ParameterView
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS
from nmpy.engine.likelihood.marginal cimport MarginalLikelihood
from nmpy.engine.likelihood.mode cimport ModeFinder
from nmpy.engine.likelihood.posterior cimport PosteriorDensity
from nmpy.engine.math.symmetric cimport (
    add_arrays, compute_dot_product, compute_quadratic_form, factorise_cholesky, multiply_matrix_vector,
    solve_cholesky
)
from nmpy.engine.tasks.subject_task cimport SubjectTask

# Of the marginal likelihood.
cpdef enum Approximation:
    FIRST_ORDER
    CONDITIONAL
    LAPLACE

# Newton decrements at which a mode search stops. The gradient's error is about their square root.
cdef double FINAL_TOLERANCE = 1e-12
cdef double MIN_TOLERANCE = 1e-10
cdef double MAX_TOLERANCE = 1e-6
cdef double MULTISTART_TOLERANCE = 1e-4
cdef double MAX_MODE_CORRECTION = 3e-3  # largest trusted extrapolation of a subject's objective
cdef int MAX_REFINEMENTS = 2
cdef int SEARCHED_START_COUNT = 9  # of the remaining starts, only the best is searched from
cdef double ALTERNATIVE_MODE_MARGIN = 6
cdef double MIN_MODE_IMPROVEMENT = 1e-2  # decrease of the objective required to replace a known mode

# Ratio of a search's tolerance to the squared change of the mode that was predicted for it.
cdef double TOLERANCE_PER_MODE_CHANGE = 1e-4
# A predicted mode is rejected unless η′Ω⁻¹η is below this offset plus this multiple of the previous mode's.
cdef double PREDICTED_MODE_NORM_OFFSET = 25
cdef double PREDICTED_MODE_NORM_FACTOR = 4


# One subject's elements of the arrays of a WarmStart.
cdef struct SubjectWarmStart:
    int* is_valid
    double* gradient
    double* hessian
    double* hessian_correction
    double* gradient_derivatives


@cython.final
cdef class WarmStartView:
    """Borrows the arrays of a WarmStart, which must be sized for `size` active ETAs."""

    cdef Arena arena
    cdef SubjectWarmStart first_subject
    cdef size_t size, perturbation_count

    def __init__(self, warm_start, int subject_count, int size, int perturbation_count):
        cdef Arena arena = Arena()
        self.arena, self.size, self.perturbation_count = arena, size, perturbation_count
        self.first_subject = SubjectWarmStart(
            arena.borrow_integers(warm_start.is_valid, (subject_count,)),
            arena.borrow_doubles(warm_start.gradients, (subject_count, size)),
            arena.borrow_doubles(warm_start.hessians, (subject_count, size * size)),
            arena.borrow_doubles(warm_start.hessian_corrections, (subject_count, size * size)),
            arena.borrow_doubles(warm_start.gradient_derivatives, (subject_count, perturbation_count * size)),
        )

    cdef SubjectWarmStart get_subject(self, size_t subject) noexcept nogil:
        return SubjectWarmStart(
            self.first_subject.is_valid + subject,
            self.first_subject.gradient + subject * self.size,
            self.first_subject.hessian + subject * self.size * self.size,
            self.first_subject.hessian_correction + subject * self.size * self.size,
            self.first_subject.gradient_derivatives + subject * self.perturbation_count * self.size,
        )


cdef class SubjectFitTask(SubjectTask):
    """Fills a SubjectFits with the FO, FOCE or Laplace approximation. Skips subjects without observations."""

    cdef Arena arena
    cdef PosteriorDensity posterior
    cdef ModeFinder finder
    cdef MarginalLikelihood marginal
    cdef int approximation
    cdef double* start_etas  # initial point of the mode search
    cdef double* best_etas
    cdef double* mu_values
    cdef double* theta
    cdef double* parameter_changes  # per perturbation: change of its parameter since the previous fit

    cdef const int* active_etas
    cdef const int* freezes_variances
    cdef const int* mu_thetas
    cdef ParameterView previous_parameters
    cdef const double* previous_etas
    cdef WarmStartView previous_warm_start  # None without a previous fit
    cdef const double* extra_starts
    cdef int start_count
    cdef double* etas
    cdef double* objectives
    cdef double* scores
    cdef double* covariances
    cdef WarmStartView warm_start  # None if `scores` is NULL

    def __init__(
        self, ModelData model_data, int approximation, int observation_type, bint interaction,
        int perturbation_count, bint is_unconstrained
    ):
        self.arena = Arena()
        self.model_data = model_data
        self.approximation = approximation
        self.posterior = PosteriorDensity(
            model_data, observation_type, interaction and approximation != FIRST_ORDER
        )
        self.evaluator = self.posterior.evaluator
        self.finder = ModeFinder(self.posterior)
        self.marginal = MarginalLikelihood(self.posterior, perturbation_count)
        self.finder.is_unconstrained = self.marginal.is_unconstrained = is_unconstrained
        self.marginal.point = &self.finder.current
        self.start_etas = self.arena.allocate_doubles(model_data.eta_count)
        self.best_etas = self.arena.allocate_doubles(model_data.eta_count)
        self.mu_values = self.arena.allocate_doubles(2 * model_data.eta_count)
        self.theta = self.arena.allocate_doubles(model_data.theta_count)
        self.parameter_changes = self.arena.allocate_doubles(perturbation_count)

    def load_job(self, fits, dependencies, previous_etas, previous_fits, extra_starts):
        """Borrow the arrays of a job until the next call; `fits` receives the results.

        `previous_etas` is (subjects, ETAs). `previous_fits` supplies warm-start data, or is None.
        `extra_starts` is (starts, ETAs): additional initial points for every subject.
        """
        cdef int subject_count = self.model_data.subject_count, eta_count = self.model_data.eta_count
        cdef Arena arena = Arena()
        self.job_arena = arena
        self.posterior.parameters = ParameterView(fits.parameter_set, self.model_data)
        self.active_etas = arena.borrow_integers(dependencies.active_etas, (subject_count, eta_count))
        self.freezes_variances = arena.borrow_integers(dependencies.freezes_variances, (subject_count,))
        self.mu_thetas = arena.borrow_integers(
            dependencies.mu_thetas, (subject_count, self.model_data.theta_count)
        )
        self.previous_etas = arena.borrow_doubles(previous_etas, (subject_count, eta_count))
        self.start_count = len(extra_starts)
        self.extra_starts = arena.borrow_doubles(extra_starts, (self.start_count, eta_count))
        self.etas = arena.borrow_doubles(fits.etas, (subject_count, eta_count))
        self.objectives = arena.borrow_doubles(fits.objectives, (subject_count,))
        self.scores = self.covariances = NULL
        self.warm_start = self.previous_warm_start = None
        sizes = (subject_count, dependencies.max_active_count, self.posterior.parameters.perturbation_count)
        if fits.warm_start is not None:
            self.warm_start = WarmStartView(fits.warm_start, *sizes)
            self.scores = arena.borrow_doubles(
                fits.scores, (subject_count, self.posterior.parameters.parameter_count)
            )
        if fits.covariances.size:
            self.covariances = arena.borrow_doubles(fits.covariances, (subject_count, eta_count, eta_count))
        if previous_fits is not None:
            self.previous_parameters = ParameterView(previous_fits.parameter_set, self.model_data)
            self.previous_warm_start = WarmStartView(previous_fits.warm_start, *sizes)
            for perturbation, change in enumerate(
                fits.parameter_set.unperturbed_values - previous_fits.parameter_set.unperturbed_values
            ):
                self.parameter_changes[perturbation] = change

    def take_interruption(self):
        return (
            self.evaluator.pop_pending_exception()
            or self.posterior.zero_eta_evaluator.pop_pending_exception()
        )

    def get_failed_evaluator(self):
        return self.posterior.get_failed_evaluator()

    cdef int get_failed_record(self) noexcept nogil:
        return self.posterior.failed_record

    cdef int process_subject(self, int subject) noexcept nogil:
        cdef size_t subject_index = subject
        cdef double* scores = NULL
        cdef int status
        if not self.model_data.has_observations(subject):
            return OK
        if self.scores != NULL:
            scores = self.scores + subject_index * self.posterior.parameters.parameter_count
        self.posterior.select_subject(
            subject,
            self.active_etas + subject_index * self.model_data.eta_count,
            self.freezes_variances[subject],
        )
        if self.approximation == FIRST_ORDER:
            memset(self.finder.current.eta, 0, self.posterior.tangent_count * sizeof(double))
            status = self.posterior.evaluate_point(
                &self.finder.current, ADAPTIVE_STEPS
            ) or self.marginal.compute_first_order_objective(scores)
            self.objectives[subject] = self.marginal.value
            return status
        self.marginal.is_mu_theta = self.mu_thetas + subject_index * self.model_data.theta_count
        status = self.find_mode() or self.marginal.compute_conditional_objective(
            self.approximation == LAPLACE, scores
        )
        for _ in range(MAX_REFINEMENTS):
            if not status and fabs(self.marginal.mode_correction) > MAX_MODE_CORRECTION:
                status = self.refine_mode(scores)
        if not status:
            self.store_results()
        return status

    cdef int refine_mode(self, double* scores) noexcept nogil:
        """Resume with the exact Hessian, where a flat posterior stopped the search prematurely."""
        cdef int tangent_count = self.posterior.tangent_count, index
        for index in range(tangent_count * tangent_count):
            self.finder.hessian_correction[index] = (
                self.marginal.data_hessian[index] - self.finder.current.likelihood.information[index]
            )
        memset(scores, 0, self.posterior.parameters.parameter_count * sizeof(double))
        cdef int status = self.posterior.evaluate_point(
            &self.finder.current, ADAPTIVE_STEPS
        ) or self.finder.find_mode(FINAL_TOLERANCE)
        return status or self.marginal.compute_conditional_objective(self.approximation == LAPLACE, scores)

    cdef int find_mode(self) noexcept nogil:
        cdef int tangent_count = self.posterior.tangent_count, tangent_index, status
        cdef const double* previous_etas = (
            self.previous_etas + <size_t>self.posterior.subject * self.model_data.eta_count
        )
        cdef double tolerance = FINAL_TOLERANCE, mode_change
        for tangent_index in range(tangent_count):
            self.start_etas[tangent_index] = previous_etas[self.posterior.tangent_eta_indices[tangent_index]]
        status = self.evaluate_initial_point()
        if not status and self.scores != NULL:
            # After a large parameter change, the outer optimiser needs a less accurate mode.
            for tangent_index in range(tangent_count):
                self.best_etas[tangent_index] = (
                    self.finder.current.eta[tangent_index] - self.start_etas[tangent_index]
                )
            mode_change = compute_quadratic_form(self.posterior.precision, self.best_etas, tangent_count)
            tolerance = fmax(MIN_TOLERANCE, fmin(MAX_TOLERANCE, TOLERANCE_PER_MODE_CHANGE * mode_change))
        status = status or self.finder.find_mode(tolerance)
        if self.start_count and status != CANCELLED:
            return self.run_multistart(status, tolerance)
        return status

    cdef int evaluate_initial_point(self) noexcept nogil:
        """Try the predicted mode, the previous mode and zero, until an evaluation succeeds."""
        cdef int size = self.posterior.tangent_count * sizeof(double), status
        self.finder.known_mode = NULL
        if self.predict_mode():
            status = self.posterior.evaluate_point(&self.finder.current, ADAPTIVE_STEPS)
            if status == OK or status == CANCELLED:
                return status
        self.finder.reset_hessian_correction()
        memcpy(self.finder.current.eta, self.start_etas, size)
        status = self.posterior.evaluate_point(&self.finder.current, ADAPTIVE_STEPS)
        if (
            status == OK
            or status == CANCELLED
            or compute_dot_product(self.start_etas, self.start_etas, self.posterior.tangent_count) == 0
        ):
            return status
        memset(self.finder.current.eta, 0, size)
        return self.posterior.evaluate_point(&self.finder.current, ADAPTIVE_STEPS)

    cdef bint predict_mode(self) noexcept nogil:
        """Offset the ETAs by the change in MU values, then take a Newton step from warm-start data."""
        cdef int tangent_count = self.posterior.tangent_count, size = self.model_data.eta_count
        cdef int perturbation, index, tangent_index, eta
        if self.previous_warm_start is None:
            return False
        cdef SubjectWarmStart previous = self.previous_warm_start.get_subject(self.posterior.subject)
        cdef double* mode = self.finder.current.eta
        cdef double* step = self.finder.step
        if not previous.is_valid[0]:
            return False
        for index in range(self.model_data.theta_count):
            self.theta[index] = self.previous_parameters.get_theta(0)[index]
            if self.marginal.is_mu_theta[index]:
                self.theta[index] = self.posterior.parameters.get_theta(0)[index]
        self.evaluator.invoker.select_subject(self.posterior.parameters, 0, self.posterior.subject)
        self.evaluator.invoker.compute_mu_values(self.previous_parameters.get_theta(0), self.mu_values)
        self.evaluator.invoker.compute_mu_values(self.theta, self.mu_values + size)
        for tangent_index in range(tangent_count):
            eta = self.posterior.tangent_eta_indices[tangent_index]
            mode[tangent_index] = self.start_etas[tangent_index]
            if self.mu_values[size + eta] != self.mu_values[eta]:
                mode[tangent_index] -= self.mu_values[size + eta] - self.mu_values[eta]
        multiply_matrix_vector(step, self.posterior.precision, mode, tangent_count)
        add_arrays(step, step, previous.gradient, tangent_count)
        for perturbation in range(1, self.posterior.parameters.perturbation_count):
            for tangent_index in range(tangent_count):
                step[tangent_index] += (
                    previous.gradient_derivatives[perturbation * tangent_count + tangent_index]
                    * self.parameter_changes[perturbation]
                )
        add_arrays(
            self.finder.cholesky_factor,
            previous.hessian,
            self.posterior.precision,
            tangent_count * tangent_count,
        )
        if not factorise_cholesky(self.finder.cholesky_factor, tangent_count):
            return False
        solve_cholesky(self.finder.cholesky_factor, step, tangent_count)
        for tangent_index in range(tangent_count):
            mode[tangent_index] -= step[tangent_index]
        memcpy(
            self.finder.hessian_correction,
            previous.hessian_correction,
            tangent_count * tangent_count * sizeof(double),
        )
        # A predicted mode far from zero is less reliable than the previous mode.
        cdef const double* precision = self.posterior.precision
        return compute_quadratic_form(precision, mode, tangent_count) < (
            PREDICTED_MODE_NORM_OFFSET
            + PREDICTED_MODE_NORM_FACTOR * compute_quadratic_form(precision, self.start_etas, tangent_count)
        )

    cdef int run_multistart(self, int first_status, double tolerance) noexcept nogil:
        cdef int tangent_count = self.posterior.tangent_count, start, status
        cdef double min_objective = INFINITY if first_status else self.finder.compute_mode_objective()
        if self.previous_warm_start is not None:
            # The caller already has the first mode, and compares the alternative mode with it.
            min_objective += ALTERNATIVE_MODE_MARGIN
        if not first_status:
            memcpy(self.start_etas, self.finder.current.eta, tangent_count * sizeof(double))
        memcpy(self.best_etas, self.start_etas, tangent_count * sizeof(double))
        self.finder.known_mode = NULL if first_status else self.start_etas
        for start in range(min(self.start_count, SEARCHED_START_COUNT + 1)):
            if start < SEARCHED_START_COUNT:
                self.load_start(start)
            elif self.load_best_remaining_start() == CANCELLED:
                return CANCELLED
            self.finder.reset_hessian_correction()
            status = self.posterior.evaluate_point(
                &self.finder.current, ADAPTIVE_STEPS
            ) or self.finder.find_mode(MULTISTART_TOLERANCE)
            if status == CANCELLED:
                return status
            if (
                not status
                and not self.finder.ended_early
                and self.finder.compute_mode_objective() < min_objective - MIN_MODE_IMPROVEMENT
            ):
                min_objective = self.finder.compute_mode_objective()
                memcpy(self.best_etas, self.finder.current.eta, tangent_count * sizeof(double))
        self.finder.known_mode = NULL
        self.finder.reset_hessian_correction()
        memcpy(self.finder.current.eta, self.best_etas, tangent_count * sizeof(double))
        return self.posterior.evaluate_point(&self.finder.current, ADAPTIVE_STEPS) or self.finder.find_mode(
            tolerance
        )

    cdef void load_start(self, int index) noexcept nogil:
        cdef const double* start = self.extra_starts + <size_t>index * self.model_data.eta_count
        cdef int tangent_index
        for tangent_index in range(self.posterior.tangent_count):
            self.finder.current.eta[tangent_index] = start[self.posterior.tangent_eta_indices[tangent_index]]

    cdef int load_best_remaining_start(self) noexcept nogil:
        """Load the start with the highest posterior density, from index SEARCHED_START_COUNT on."""
        cdef int best_index = SEARCHED_START_COUNT, index, status
        cdef double min_objective = INFINITY
        for index in range(SEARCHED_START_COUNT, self.start_count):
            self.load_start(index)
            status = self.posterior.evaluate_point(&self.finder.current, ADAPTIVE_STEPS)
            if status == CANCELLED:
                return status
            if not status and self.finder.current.value < min_objective:
                best_index, min_objective = index, self.finder.current.value
        self.load_start(best_index)
        return OK

    cdef void store_results(self) noexcept nogil:
        cdef size_t subject = self.posterior.subject, size = self.model_data.eta_count
        cdef int tangent_count = self.posterior.tangent_count, i, j
        cdef const int* eta_indices = self.posterior.tangent_eta_indices
        self.objectives[subject] = self.marginal.value
        for i in range(tangent_count):
            self.etas[subject * size + eta_indices[i]] = (
                self.finder.current.eta[i] + self.marginal.remaining_step[i]
            )
        if self.covariances != NULL:
            memcpy(
                self.covariances + subject * size * size,
                self.posterior.parameters.get_omega(0),
                size * size * sizeof(double),
            )
            for i in range(tangent_count):
                for j in range(tangent_count):
                    self.covariances[(subject * size + eta_indices[i]) * size + eta_indices[j]] = (
                        self.marginal.covariance[i * tangent_count + j]
                    )
        if self.scores != NULL and not self.marginal.is_nonsmooth_mode:
            self.store_warm_start(self.warm_start.get_subject(subject))

    cdef void store_warm_start(self, SubjectWarmStart warm_start) noexcept nogil:
        cdef int tangent_count = self.posterior.tangent_count, index
        warm_start.is_valid[0] = True
        multiply_matrix_vector(
            warm_start.gradient, self.marginal.data_hessian, self.marginal.remaining_step, tangent_count
        )
        add_arrays(
            warm_start.gradient, warm_start.gradient, self.finder.current.likelihood.gradient, tangent_count
        )
        for index in range(tangent_count * tangent_count):
            warm_start.hessian[index] = self.marginal.data_hessian[index]
            warm_start.hessian_correction[index] = (
                self.marginal.data_hessian[index] - self.finder.current.likelihood.information[index]
            )
        cdef size_t derivative_count = self.posterior.parameters.perturbation_count * tangent_count
        memcpy(
            warm_start.gradient_derivatives,
            self.marginal.gradient_derivatives,
            derivative_count * sizeof(double),
        )
