"""Advances each subject's Markov chains of ETAs, by Metropolis-Hastings moves of four kinds.

In a mixture, a chain that belongs to another subpopulation for now is drawn from the proposal instead. The
ratios of the joint density to the proposal's then give exact odds of membership (Carlin and Chib, 1995).
"""

from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from nmpy.engine.core.kernel cimport OK
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS_NO_STORE
from nmpy.engine.math.random_streams cimport create_stream, draw_uniform, fill_normal
from nmpy.engine.math.symmetric cimport compute_dot_product, compute_quadratic_form, invert_cholesky
from nmpy.engine.tasks.sampling.sampling_task cimport SamplingTask

cdef enum MoveType:
    FROM_POPULATION
    FROM_PROPOSAL
    RANDOM_WALK
    COMPONENT_RANDOM_WALK

cdef double ADAPTATION_RATE = 0.05  # relative change of a random walk's scale per move


cdef class MetropolisTask(SamplingTask):
    """Runs a MetropolisJob. Fails if a member chain ends at a point with zero density."""

    cdef uint64_t key, stream
    cdef int[4] move_counts
    cdef double target_acceptance
    cdef int chain_count
    cdef const int* is_member
    cdef double* points
    cdef double* scales
    cdef double* joint_deviances
    cdef double* deviance_ratios

    cdef double* current_etas
    cdef double* candidate_etas
    cdef double deviance  # -2 log of the joint density at `current_etas`
    cdef int status
    cdef double* omega_cholesky
    cdef double* proposal_precision  # the inverse of the proposal's covariance

    def __init__(self, ModelData model_data, int observation_type, bint interaction):
        cdef int size = model_data.eta_count
        super().__init__(model_data, observation_type, interaction)
        self.current_etas = self.arena.allocate_doubles(size)
        self.candidate_etas = self.arena.allocate_doubles(size)
        self.omega_cholesky = self.arena.allocate_doubles(size * size)
        self.proposal_precision = self.arena.allocate_doubles(size * size)

    def load_job(self, parameter_set, dependencies, job):
        self.bind_parameters(parameter_set, dependencies)
        self.bind_proposals(job.proposals)
        self.key, self.move_counts = job.key, job.move_counts
        self.target_acceptance = job.target_acceptance
        self.chain_count = job.is_member.shape[1]
        shape = (self.model_data.subject_count, self.chain_count)
        self.is_member = self.job_arena.borrow_integers(job.is_member, shape)
        self.points = self.job_arena.borrow_doubles(job.points, (*shape, self.model_data.eta_count))
        self.scales = self.job_arena.borrow_doubles(job.scales, (self.model_data.subject_count, 2))
        self.joint_deviances = self.job_arena.borrow_doubles(job.joint_deviances, shape)
        self.deviance_ratios = self.job_arena.borrow_doubles(job.deviance_ratios, shape)

    cdef int process_subject(self, int subject) noexcept nogil:
        cdef size_t first = <size_t>subject * self.chain_count, chain
        if not self.select_subject(subject):
            return OK
        self.status = self.load_proposal()
        self.stream = create_stream(self.key, subject)
        self.factorise_submatrix(self.omega_cholesky, self.posterior.parameters.get_omega(0))
        invert_cholesky(self.proposal_precision, self.cholesky_factor, self.dimension)
        for chain in range(first, first + self.chain_count):
            if self.is_member[chain]:
                self.gather_etas(self.current_etas, self.points + chain * self.model_data.eta_count)
            else:
                self.draw_etas(self.current_etas, self.proposal_mean, self.cholesky_factor, 1)
            self.deviance = self.evaluate_deviance(self.current_etas)
            if self.is_member[chain]:
                self.advance_chain(self.scales + 2 * <size_t>subject)
                if self.deviance == INFINITY:
                    return self.status or self.last_failure_status
            self.scatter_etas(self.points + chain * self.model_data.eta_count, self.current_etas)
            self.joint_deviances[chain] = self.deviance
            self.deviance_ratios[chain] = (
                self.deviance - self.compute_squared_distance(self.current_etas) - self.log_determinant
            )
        return self.status

    cdef void advance_chain(self, double* scales) noexcept nogil:
        cdef int dimension = self.dimension, axis
        cdef const double* precision = self.posterior.precision
        if not dimension:
            return
        for _ in range(self.move_counts[<int>FROM_POPULATION]):
            self.draw_etas(self.candidate_etas, self.posterior.zero_etas, self.omega_cholesky, 1)
            self.try_candidate(
                compute_dot_product(self.normals, self.normals, dimension)
                - compute_quadratic_form(precision, self.current_etas, dimension)
            )
        for _ in range(self.move_counts[<int>FROM_PROPOSAL]):
            self.draw_etas(self.candidate_etas, self.proposal_mean, self.cholesky_factor, 1)
            self.try_candidate(
                self.compute_squared_distance(self.candidate_etas)
                - self.compute_squared_distance(self.current_etas)
            )
        for _ in range(self.move_counts[<int>RANDOM_WALK]):
            self.draw_etas(self.candidate_etas, self.current_etas, self.cholesky_factor, scales[0])
            self.adapt_scale(scales, self.try_candidate(0))
        for _ in range(self.move_counts[<int>COMPONENT_RANDOM_WALK]):
            fill_normal(&self.stream, self.normals, dimension)
            for axis in range(dimension):
                memcpy(self.candidate_etas, self.current_etas, dimension * sizeof(double))
                self.candidate_etas[axis] += (
                    scales[1] * self.normals[axis] / sqrt(self.proposal_precision[axis * dimension + axis])
                )
                self.adapt_scale(scales + 1, self.try_candidate(0))

    cdef void draw_etas(
        self, double* eta, const double* start, const double* cholesky_factor, double scale
    ) noexcept nogil:
        fill_normal(&self.stream, self.normals, self.dimension)
        self.transform_normals(eta, start, cholesky_factor, scale)

    cdef double compute_squared_distance(self, const double* eta) noexcept nogil:
        """Return the squared Mahalanobis distance from the proposal's mean. Overwrites `normals`."""
        cdef int axis
        for axis in range(self.dimension):
            self.normals[axis] = eta[axis] - self.proposal_mean[axis]
        return compute_quadratic_form(self.proposal_precision, self.normals, self.dimension)

    cdef double evaluate_deviance(self, const double* eta) noexcept nogil:
        self.status = self.status or self.evaluate_likelihood(eta, 0, ADAPTIVE_STEPS_NO_STORE)
        return INFINITY if self.status else self.compute_joint_deviance(eta)

    cdef bint try_candidate(self, double hastings_term) noexcept nogil:
        """Accept or reject the candidate. `hastings_term` is -2 log of q(candidate) / q(current)."""
        cdef double candidate_deviance = self.evaluate_deviance(self.candidate_etas)
        if not candidate_deviance - hastings_term - self.deviance < -2 * log(draw_uniform(&self.stream)):
            return False
        self.current_etas, self.candidate_etas = self.candidate_etas, self.current_etas
        self.deviance = candidate_deviance
        return True

    cdef void adapt_scale(self, double* scale, bint is_accepted) noexcept nogil:
        if self.target_acceptance:
            scale[0] *= 1 + ADAPTATION_RATE * (is_accepted - self.target_acceptance)
