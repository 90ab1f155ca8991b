# One thread's marginal objective of a subject; marginal.pyx defines the symbols. The caller sets the borrowed
# `point` and `is_mu_theta`. Derivatives are added to `scores`, which has ParameterView.parameter_count
# elements or is NULL. Other vectors and matrices span the subject's active ETAs, and the arena owns them.
# Methods of type int return a Status.

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.likelihood.observations cimport LikelihoodTerms
from nmpy.engine.likelihood.posterior cimport PosteriorDensity, PosteriorPoint


cdef class MarginalLikelihood:
    cdef Arena arena
    cdef PosteriorDensity posterior
    cdef const PosteriorPoint* point
    cdef const int* is_mu_theta  # per THETA: it affects this subject only through mu values; may be NULL
    cdef double value                      # the subject's objective
    cdef double mode_correction            # the part of `value` that accounts for `remaining_step`
    cdef bint is_nonsmooth_mode            # the point is a minimum at which the gradient is not zero
    cdef bint is_laplace                   # H is the observed Hessian, not the expected one
    cdef bint is_unconstrained             # the ETAs have no prior: the objective is the likelihood term only
    cdef double* covariance                # H⁻¹
    cdef double* data_hessian              # the likelihood's part of K
    cdef double* remaining_step            # the Newton step from `point` to the exact mode
    cdef double* objective_derivatives     # per perturbation: the derivative of the objective
    cdef double* gradient_derivatives  # per perturbation: the derivative of the likelihood's half gradient
    cdef double* log_determinant_gradient  # ∇c
    cdef double* multipliers               # λ
    cdef double* cholesky_factor
    cdef double* weights
    cdef double* perturbed_eta
    cdef double* workspace
    cdef double* mu_values
    cdef double* offset_gradient_derivatives
    cdef LikelihoodTerms perturbed_terms
    cdef LikelihoodTerms offset_terms

    cdef int compute_first_order_objective(self, double* scores) noexcept nogil
    cdef int compute_conditional_objective(self, bint use_laplace, double* scores) noexcept nogil
    cdef bint set_hessian(self, const double* data_hessian) noexcept nogil
    cdef int differentiate_by_parameters(
        self,
        const double* eta,
        const LikelihoodTerms* base,
        const double* weights,
        double* objective_derivatives,
        double* gradient_derivatives,
    ) noexcept nogil
    cdef bint is_mu_perturbation(self, int perturbation) noexcept nogil
    cdef int differentiate_by_etas(self, bint is_central) noexcept nogil
    cdef int differentiate_log_determinant(self) noexcept nogil
    cdef void compute_multipliers(self) noexcept nogil
    cdef void add_perturbation_scores(self, double* scores) noexcept nogil
    cdef void add_omega_scores(self, const double* eta, double* scores) noexcept nogil
