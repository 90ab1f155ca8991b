# One thread's posterior density of a subject's ETAs. Set `parameters`, then call `select_subject`. Vectors
# and matrices span only the subject's `tangent_count` active ETAs, except `etas` and `zero_etas`. The arena
# owns the arrays. Methods of type int return a Status, and set `failed_record` on failure.

cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.core.parameter_view cimport ParameterView
from nmpy.engine.events.subject_evaluator cimport SubjectEvaluator
from nmpy.engine.likelihood.observations cimport LikelihoodTerms, ObservationLikelihood


# The objective and its derivatives at one value of the active ETAs.
cdef struct PosteriorPoint:
    double* eta
    LikelihoodTerms likelihood
    double value      # `likelihood.value` + η′Ω⁻¹η
    double* gradient  # half the gradient of `value`


cdef PosteriorPoint allocate_posterior_point(Arena arena, int size) except *


@cython.final
cdef class PosteriorDensity:
    cdef Arena arena
    cdef ModelData model_data
    cdef readonly SubjectEvaluator evaluator
    # Gives the residual variances when there is no interaction.
    cdef readonly SubjectEvaluator zero_eta_evaluator
    cdef ObservationLikelihood likelihood
    cdef ParameterView parameters
    cdef int subject
    cdef int tangent_count
    cdef int* tangent_eta_indices
    cdef double* precision             # Ω⁻¹
    cdef double omega_log_determinant  # log|Ω|
    cdef double* etas                  # all ETAs of the model, as last evaluated
    cdef double* zero_etas
    cdef int zero_eta_perturbation
    cdef int failed_record

    cdef void select_subject(
        self, int subject, const int* is_eta_active, bint uses_zero_eta_variances
    ) noexcept nogil
    cdef int evaluate_likelihood(
        self, const double* eta, int perturbation, int solve_mode, LikelihoodTerms* terms
    ) noexcept nogil
    cdef int recompute_likelihood(self, int perturbation, LikelihoodTerms* terms) noexcept nogil
    cdef int evaluate_point(self, PosteriorPoint* point, int solve_mode) noexcept nogil
    cdef int run_evaluator(
        self, SubjectEvaluator evaluator, int perturbation, const double* etas, int solve_mode
    ) noexcept nogil
