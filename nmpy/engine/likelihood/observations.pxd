# One thread's likelihood computation. Gradients have shape (tangent_count,) and information matrices
# (tangent_count, tangent_count). The arena owns the work arrays; `sigma` and `terms` are borrowed. Methods of
# type int return a Status, and set `failed_record` on failure.

cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.events.subject_evaluator cimport SubjectEvaluator


# The likelihood of the observations at one value of the ETAs.
cdef struct LikelihoodTerms:
    double value         # -2 log likelihood, without log(2π)
    double* gradient     # half its gradient
    double* information  # half its expected Hessian


cdef LikelihoodTerms allocate_likelihood_terms(Arena arena, int size) except *


@cython.final
cdef class ObservationLikelihood:
    cdef Arena arena
    cdef ModelData model_data
    cdef SubjectEvaluator evaluator    # its last pass gives the predictions
    cdef SubjectEvaluator zero_eta_evaluator
    cdef bint uses_zero_eta_variances  # dY/dEPS comes from `zero_eta_evaluator`
    cdef bint has_interaction          # include the derivatives of the residual variances
    cdef const double* sigma
    cdef LikelihoodTerms* terms
    cdef int tangent_count
    cdef double variance_product       # in a pass without tangents, to take one logarithm instead of many
    cdef int failed_record             # index in the data set
    cdef double* variance              # dual
    cdef double* workspace
    cdef int* group_observations
    # With CORRL2, per observation: the index of its L2 record among those with observations, and the first
    # observation of that L2 record.
    cdef int* l2_indices
    cdef int* l2_starts

    cdef int compute_terms(self, const double* sigma, LikelihoodTerms* terms) noexcept nogil
    cdef int accumulate_terms(self, int tangent_count) noexcept nogil
    cdef void index_l2_records(self) noexcept nogil
    cdef inline bint can_covary(self, int first, int second) noexcept nogil
    cdef double get_correlation(self, int first, int second, int block) noexcept nogil
    cdef void compute_covariance(
        self, double* covariance, int first, int second, int tangent_count
    ) noexcept nogil
    cdef void fill_covariances(self, double* matrix) noexcept nogil
    cdef double compute_residual(self, int observation) noexcept nogil
    cdef int add_normal_term(self, int observation, int tangent_count) noexcept nogil
    cdef int add_truncation_term(self, int observation) noexcept nogil
    cdef int add_user_likelihood_term(self, int observation) noexcept nogil
    cdef int add_multivariate_normal_term(self, int count) noexcept nogil
