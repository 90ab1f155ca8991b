"""-2 log of the joint density of one subject's observations and ETAs."""

cimport cython
from libc.string cimport memset

from nmpy.engine.core.kernel cimport OK
from nmpy.engine.core.model_data cimport ABSENT
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS, REPLAY_STEPS_NO_STORE
from nmpy.engine.likelihood.observations cimport allocate_likelihood_terms
from nmpy.engine.math.symmetric cimport add_arrays, compute_dot_product, multiply_matrix_vector


cdef PosteriorPoint allocate_posterior_point(Arena arena, int size) except *:
    """Return a zeroed point for up to `size` ETAs, owned by `arena`."""
    return PosteriorPoint(
        arena.allocate_doubles(size), allocate_likelihood_terms(arena, size), 0, arena.allocate_doubles(size)
    )


@cython.final
cdef class PosteriorDensity:
    """Combines the likelihood of a subject's observations with the normal prior of its ETAs."""

    def __init__(self, ModelData model_data, int observation_type, bint has_interaction):
        self.arena = Arena()
        self.model_data = model_data
        self.evaluator = SubjectEvaluator(model_data, observation_type)
        self.zero_eta_evaluator = (
            self.evaluator if has_interaction else SubjectEvaluator(model_data, observation_type)
        )
        self.likelihood = ObservationLikelihood(
            model_data, self.evaluator, self.zero_eta_evaluator, has_interaction
        )
        self.tangent_eta_indices = self.evaluator.tangent_input_indices
        self.precision = self.arena.allocate_doubles(model_data.eta_count * model_data.eta_count)
        self.etas = self.arena.allocate_doubles(model_data.eta_count)
        self.zero_etas = self.arena.allocate_doubles(model_data.eta_count)

    def get_failed_evaluator(self):
        """Return the evaluator whose pass caused the last failure."""
        cdef bint failed_at_zero = (
            self.likelihood.uses_zero_eta_variances and self.zero_eta_perturbation == ABSENT
        )
        return self.zero_eta_evaluator if failed_at_zero else self.evaluator

    cdef void select_subject(
        self, int subject, const int* is_eta_active, bint uses_zero_eta_variances
    ) noexcept nogil:
        """Select `subject` and its active ETAs. `is_eta_active` must mark whole blocks of OMEGA.

        If `uses_zero_eta_variances`, the residual variances are evaluated at η = 0.
        """
        cdef int eta_count = self.model_data.eta_count, tangent_count = 0, i, j
        self.subject = subject
        self.omega_log_determinant = 0
        for i in range(eta_count):
            if is_eta_active[i]:
                self.tangent_eta_indices[tangent_count] = i
                self.omega_log_determinant += self.parameters.log_variances[i]
                tangent_count += 1
        for i in range(tangent_count):
            for j in range(tangent_count):
                self.precision[i * tangent_count + j] = self.parameters.precision[
                    self.tangent_eta_indices[i] * eta_count + self.tangent_eta_indices[j]
                ]
        self.tangent_count = self.evaluator.tangent_count = tangent_count
        memset(self.etas, 0, eta_count * sizeof(double))
        self.evaluator.select_subject(subject)
        self.zero_eta_evaluator.select_subject(subject)
        self.zero_eta_perturbation = ABSENT
        self.likelihood.uses_zero_eta_variances = uses_zero_eta_variances

    cdef int evaluate_likelihood(
        self, const double* eta, int perturbation, int solve_mode, LikelihoodTerms* terms
    ) noexcept nogil:
        """Run a pass at `eta` with the parameters of `perturbation`, and fill `terms`."""
        cdef int tangent_index, status = OK
        for tangent_index in range(self.tangent_count):
            self.etas[self.tangent_eta_indices[tangent_index]] = eta[tangent_index]
        if self.likelihood.uses_zero_eta_variances and self.zero_eta_perturbation != perturbation:
            status = self.run_evaluator(
                self.zero_eta_evaluator,
                perturbation,
                self.zero_etas,
                ADAPTIVE_STEPS if self.zero_eta_perturbation == ABSENT else REPLAY_STEPS_NO_STORE,
            )
            self.zero_eta_perturbation = ABSENT if status else perturbation
        return (
            status
            or self.run_evaluator(self.evaluator, perturbation, self.etas, solve_mode)
            or self.recompute_likelihood(perturbation, terms)
        )

    cdef int run_evaluator(
        self, SubjectEvaluator evaluator, int perturbation, const double* etas, int solve_mode
    ) noexcept nogil:
        cdef int status = evaluator.evaluate_subject(
            self.parameters, perturbation, self.subject, etas, solve_mode
        )
        self.failed_record = evaluator.invoker.record
        return status

    cdef int recompute_likelihood(self, int perturbation, LikelihoodTerms* terms) noexcept nogil:
        """Fill `terms` from the last pass, with the SIGMA of `perturbation`."""
        cdef int status = self.likelihood.compute_terms(self.parameters.get_sigma(perturbation), terms)
        self.failed_record = self.likelihood.failed_record
        return status

    cdef int evaluate_point(self, PosteriorPoint* point, int solve_mode) noexcept nogil:
        """Fill `point` at `point.eta`, with the unperturbed parameters."""
        cdef int status = self.evaluate_likelihood(point.eta, 0, solve_mode, &point.likelihood)
        multiply_matrix_vector(point.gradient, self.precision, point.eta, self.tangent_count)
        point.value = point.likelihood.value + compute_dot_product(
            point.gradient, point.eta, self.tangent_count
        )
        add_arrays(point.gradient, point.gradient, point.likelihood.gradient, self.tangent_count)
        return status
