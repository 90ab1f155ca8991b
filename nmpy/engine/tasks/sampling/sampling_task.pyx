"""Base class of the sampling tasks: passes without derivatives, and a normal proposal per subject."""

from libc.math cimport INFINITY

from nmpy.engine.core.kernel cimport CANCELLED, INVALID_INDEX, LOOP_LIMIT_EXCEEDED, NO_MODE, OK, OUT_OF_MEMORY
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.core.parameter_view cimport ParameterView
from nmpy.engine.likelihood.observations cimport allocate_likelihood_terms
from nmpy.engine.math.symmetric cimport (
    compute_dot_product, compute_log_determinant, compute_quadratic_form, factorise_cholesky
)


cdef class SamplingTask(SubjectTask):
    def __init__(self, ModelData model_data, int observation_type, bint interaction):
        cdef int size = model_data.eta_count
        self.arena = Arena()
        self.model_data = model_data
        self.posterior = PosteriorDensity(model_data, observation_type, interaction)
        self.evaluator = self.posterior.evaluator
        self.terms = allocate_likelihood_terms(self.arena, size)
        self.proposal_mean = self.arena.allocate_doubles(size)
        self.cholesky_factor = self.arena.allocate_doubles(size * size)
        self.normals = self.arena.allocate_doubles(size + 2)

    def bind_parameters(self, parameter_set, dependencies):
        cdef int subject_count = self.model_data.subject_count, eta_count = self.model_data.eta_count
        cdef Arena arena = Arena()
        self.job_arena = arena
        self.posterior.parameters = ParameterView(parameter_set, self.model_data)
        self.active_etas = arena.borrow_integers(dependencies.active_etas, (subject_count, eta_count))
        self.freezes_variances = arena.borrow_integers(dependencies.freezes_variances, (subject_count,))
        self.mu_thetas = arena.borrow_integers(
            dependencies.mu_thetas, (subject_count, self.model_data.theta_count)
        )

    def bind_proposals(self, proposals):
        cdef int subject_count = self.model_data.subject_count, eta_count = self.model_data.eta_count
        self.proposal_means = self.job_arena.borrow_doubles(proposals.means, (subject_count, eta_count))
        self.proposal_covariances = self.job_arena.borrow_doubles(
            proposals.covariances, (subject_count, eta_count, eta_count)
        )

    def take_interruption(self):
        return (
            self.evaluator.pop_pending_exception()
            or self.posterior.zero_eta_evaluator.pop_pending_exception()
        )

    def get_failed_evaluator(self):
        return self.posterior.get_failed_evaluator()

    cdef int get_failed_record(self) noexcept nogil:
        return self.posterior.failed_record

    cdef bint select_subject(self, int subject) noexcept nogil:
        """Make `subject` current; return False if it has no observations."""
        cdef const int* active_etas = self.active_etas + <size_t>subject * self.model_data.eta_count
        self.posterior.select_subject(subject, active_etas, self.freezes_variances[subject])
        self.dimension = self.posterior.tangent_count
        self.evaluator.tangent_count = 0
        return self.model_data.has_observations(subject)

    cdef void gather_etas(self, double* eta, const double* all_etas) noexcept nogil:
        cdef int axis
        for axis in range(self.dimension):
            eta[axis] = all_etas[self.posterior.tangent_eta_indices[axis]]

    cdef void scatter_etas(self, double* all_etas, const double* eta) noexcept nogil:
        cdef int axis
        for axis in range(self.dimension):
            all_etas[self.posterior.tangent_eta_indices[axis]] = eta[axis]

    cdef bint factorise_submatrix(self, double* cholesky_factor, const double* matrix) noexcept nogil:
        """Factorise the active-ETA submatrix of `matrix`; return False unless it is positive definite."""
        cdef int axis, size = self.model_data.eta_count
        for axis in range(self.dimension):
            self.gather_etas(
                cholesky_factor + axis * self.dimension,
                matrix + self.posterior.tangent_eta_indices[axis] * size,
            )
        return factorise_cholesky(cholesky_factor, self.dimension)

    cdef int load_proposal(self) noexcept nogil:
        cdef size_t size = self.model_data.eta_count, subject = self.posterior.subject
        self.gather_etas(self.proposal_mean, self.proposal_means + subject * size)
        if not self.factorise_submatrix(
            self.cholesky_factor, self.proposal_covariances + subject * size * size
        ):
            return NO_MODE
        self.log_determinant = compute_log_determinant(self.cholesky_factor, self.dimension)
        return OK

    cdef void transform_normals(
        self, double* eta, const double* start, const double* cholesky_factor, double scale
    ) noexcept nogil:
        """Set `eta` to `start` + `scale` * `cholesky_factor` @ `normals`."""
        cdef int axis
        for axis in range(self.dimension):
            eta[axis] = start[axis] + scale * compute_dot_product(
                cholesky_factor + axis * self.dimension, self.normals, axis + 1
            )

    cdef int evaluate_likelihood(self, const double* eta, int perturbation, int solver_mode) noexcept nogil:
        """Fill `terms`, with an infinite value if the model fails at `eta`. Return only fatal statuses."""
        cdef int status = self.posterior.evaluate_likelihood(eta, perturbation, solver_mode, &self.terms)
        if status:
            self.terms.value = INFINITY
            self.last_failure_status = status
        return status if status in (CANCELLED, OUT_OF_MEMORY, LOOP_LIMIT_EXCEEDED, INVALID_INDEX) else OK

    cdef double compute_joint_deviance(self, const double* eta) noexcept nogil:
        """Return -2 log of the joint density of the last pass's observations and `eta`, without log(2π)."""
        cdef double distance = compute_quadratic_form(self.posterior.precision, eta, self.dimension)
        return self.terms.value + (distance + self.posterior.omega_log_determinant)
