"""One subject's objective and its gradient in the population parameters, without a new mode search.

With l the posterior's value, g half its gradient, K the derivative of g, H the Hessian that the method uses
and c = log|H|, the objective is L = l + log|Ω| + c. At the mode, for any parameter p,

    dL/dp = ∂l/∂p + ∂log|Ω|/∂p + tr(H⁻¹ ∂H/∂p) − λ′ ∂g/∂p,    λ = K⁻¹(∇c + 2g).

The partial derivatives are finite differences of exact first derivatives, at fixed ETAs.
"""

from libc.math cimport fmin, sqrt
from libc.string cimport memcpy, memset

from nmpy.engine.core.kernel cimport NO_MODE, OK
from nmpy.engine.core.parameter_view cimport CODE_ONLY, VARIANCES_ONLY
from nmpy.engine.events.subject_evaluator cimport CACHED_AMOUNTS, REPLAY_STEPS, REPLAY_STEPS_NO_STORE
from nmpy.engine.likelihood.observations cimport allocate_likelihood_terms
from nmpy.engine.math.symmetric cimport (
    add_arrays, compute_dot_product, compute_log_determinant, compute_quadratic_form, factorise_cholesky,
    invert_cholesky, multiply_matrix_vector, solve_cholesky, solve_transposed_factor
)

# Finite-difference steps in the ETAs, as fractions of their scale.
cdef double FORWARD_STEP = 2e-6
cdef double CENTRAL_STEP = 1e-4
cdef double MAX_ETA_SCALE = 30             # in standard errors of an ETA from the data alone
cdef double SECOND_DIFFERENCE_STEP = 0.01  # in posterior SDs
# A completed search leaves a larger Newton decrement only at a nonsmooth mode.
cdef double NONSMOOTH_DECREMENT = 1e-3


cdef inline double sum_weighted_differences(
    const double* weights, const double* after, const double* before, int count
) noexcept nogil:
    cdef int index
    cdef double total = 0
    for index in range(count):
        total += weights[index] * (after[index] - before[index])
    return total


cdef class MarginalLikelihood:
    """Computes the FO, FOCE or Laplace objective of one subject in `value`, and optionally its scores."""

    def __init__(self, PosteriorDensity posterior, int perturbation_count):
        cdef int eta_count = posterior.model_data.eta_count
        cdef Arena arena = Arena()
        self.arena = arena
        self.posterior = posterior
        self.covariance = arena.allocate_doubles(eta_count * eta_count)
        self.data_hessian = arena.allocate_doubles(eta_count * eta_count)
        self.cholesky_factor = arena.allocate_doubles(eta_count * eta_count)
        self.weights = arena.allocate_doubles(eta_count * eta_count)
        self.remaining_step = arena.allocate_doubles(eta_count)
        self.log_determinant_gradient = arena.allocate_doubles(eta_count)
        self.multipliers = arena.allocate_doubles(eta_count)
        self.perturbed_eta = arena.allocate_doubles(eta_count)
        self.workspace = arena.allocate_doubles(3 * eta_count)
        self.mu_values = arena.allocate_doubles(2 * eta_count)
        self.objective_derivatives = arena.allocate_doubles(2 * perturbation_count)
        self.gradient_derivatives = arena.allocate_doubles(perturbation_count * eta_count)
        self.offset_gradient_derivatives = arena.allocate_doubles(perturbation_count * eta_count)
        self.perturbed_terms = allocate_likelihood_terms(arena, eta_count)
        self.offset_terms = allocate_likelihood_terms(arena, eta_count)

    cdef int compute_first_order_objective(self, double* scores) noexcept nogil:
        """Compute the FO objective at η = 0 by Woodbury's identity: l − g′H⁻¹g + log|Ω| + log|H|."""
        cdef int tangent_count = self.posterior.tangent_count, i, j
        if not self.set_hessian(self.point.likelihood.information):
            return NO_MODE
        multiply_matrix_vector(self.multipliers, self.covariance, self.point.gradient, tangent_count)
        self.value -= compute_dot_product(self.multipliers, self.point.gradient, tangent_count)
        self.is_laplace = self.is_nonsmooth_mode = False
        if scores == NULL:
            return OK
        for i in range(tangent_count):
            self.remaining_step[i] = -self.multipliers[i]
            self.multipliers[i] *= 2
        for i in range(tangent_count):
            for j in range(tangent_count):
                self.weights[i * tangent_count + j] = (
                    self.covariance[i * tangent_count + j] + self.remaining_step[i] * self.remaining_step[j]
                )
        cdef int status = self.differentiate_by_parameters(
            self.point.eta,
            &self.point.likelihood,
            self.weights,
            self.objective_derivatives,
            self.gradient_derivatives,
        )
        self.add_perturbation_scores(scores)
        memset(self.multipliers, 0, tangent_count * sizeof(double))
        self.add_omega_scores(self.remaining_step, scores)
        return status

    cdef int compute_conditional_objective(self, bint use_laplace, double* scores) noexcept nogil:
        """Compute the objective at the mode `point`, which must be the last point evaluated."""
        cdef int tangent_count = self.posterior.tangent_count, status = OK
        if not self.set_hessian(self.point.likelihood.information):
            return NO_MODE
        self.is_nonsmooth_mode = (
            compute_quadratic_form(self.covariance, self.point.gradient, tangent_count) > NONSMOOTH_DECREMENT
        )
        self.is_laplace = use_laplace and not self.is_nonsmooth_mode
        memset(self.remaining_step, 0, tangent_count * sizeof(double))
        self.mode_correction = 0
        cdef const double* weights = NULL if self.is_laplace or self.is_unconstrained else self.covariance
        if scores != NULL:
            status = self.differentiate_by_parameters(
                self.point.eta,
                &self.point.likelihood,
                weights,
                self.objective_derivatives,
                self.gradient_derivatives,
            )
        if (scores != NULL or self.is_laplace) and not self.is_nonsmooth_mode:
            status = status or self.differentiate_by_etas(self.is_laplace)
        if not status and self.is_laplace and not self.set_hessian(self.data_hessian):
            # If the observed Hessian is not positive definite, use the expected one.
            return (
                self.posterior.evaluate_likelihood(self.point.eta, 0, REPLAY_STEPS, &self.perturbed_terms)
                or self.compute_conditional_objective(False, scores)
            )
        if status or scores == NULL:
            return status
        if self.is_unconstrained:
            memset(self.log_determinant_gradient, 0, tangent_count * sizeof(double))
        elif self.is_laplace:
            status = self.differentiate_log_determinant()
        self.compute_multipliers()
        self.add_perturbation_scores(scores)
        self.add_omega_scores(self.point.eta, scores)
        return status

    cdef bint set_hessian(self, const double* data_hessian) noexcept nogil:
        """Set H = `data_hessian` + Ω⁻¹ and the objective. Return False unless H is positive definite."""
        cdef int tangent_count = self.posterior.tangent_count
        add_arrays(
            self.cholesky_factor, data_hessian, self.posterior.precision, tangent_count * tangent_count
        )
        if not factorise_cholesky(self.cholesky_factor, tangent_count):
            return False
        invert_cholesky(self.covariance, self.cholesky_factor, tangent_count)
        self.value = (
            self.point.value
            + self.posterior.omega_log_determinant
            + compute_log_determinant(self.cholesky_factor, tangent_count)
        )
        if self.is_unconstrained:
            self.value = self.point.likelihood.value
        return True

    cdef bint is_mu_perturbation(self, int perturbation) noexcept nogil:
        cdef int parameter_index = self.posterior.parameters.parameter_indices[perturbation]
        return (
            self.is_mu_theta != NULL
            and parameter_index < self.posterior.model_data.theta_count
            and self.is_mu_theta[parameter_index]
        )

    cdef int differentiate_by_parameters(
        self,
        const double* eta,
        const LikelihoodTerms* base,
        const double* weights,
        double* objective_derivatives,
        double* gradient_derivatives,
    ) noexcept nogil:
        """Compute forward differences from `base`, the terms of the last pass, for each perturbation.

        Perturbations that need no new pass must be ordered first.
        """
        cdef int tangent_count = self.posterior.tangent_count, perturbation, recompute_level, tangent_index
        cdef int status
        cdef double step
        for perturbation in range(1, self.posterior.parameters.perturbation_count):
            if self.is_mu_perturbation(perturbation):
                objective_derivatives[perturbation] = 0
                memset(gradient_derivatives + perturbation * tangent_count, 0, tangent_count * sizeof(double))
                continue
            recompute_level = self.posterior.parameters.recompute_levels[perturbation]
            if recompute_level == VARIANCES_ONLY:
                status = self.posterior.recompute_likelihood(perturbation, &self.perturbed_terms)
            else:
                status = self.posterior.evaluate_likelihood(
                    eta,
                    perturbation,
                    CACHED_AMOUNTS if recompute_level == CODE_ONLY else REPLAY_STEPS_NO_STORE,
                    &self.perturbed_terms,
                )
            if status:
                return status
            step = self.posterior.parameters.step_sizes[perturbation]
            objective_derivatives[perturbation] = (self.perturbed_terms.value - base.value) / step
            if weights != NULL:
                objective_derivatives[perturbation] += (
                    sum_weighted_differences(
                        weights,
                        self.perturbed_terms.information,
                        base.information,
                        tangent_count * tangent_count,
                    )
                    / step
                )
            for tangent_index in range(tangent_count):
                gradient_derivatives[perturbation * tangent_count + tangent_index] = (
                    self.perturbed_terms.gradient[tangent_index] - base.gradient[tangent_index]
                ) / step
        return OK

    cdef int differentiate_by_etas(self, bint is_central) noexcept nogil:
        """Compute K, and ∇c for the expected Hessian, by finite differences."""
        cdef int tangent_count = self.posterior.tangent_count, i, j, status
        cdef const LikelihoodTerms* base = &self.point.likelihood
        cdef double step
        if is_central:
            base = &self.offset_terms
        memcpy(self.perturbed_eta, self.point.eta, tangent_count * sizeof(double))
        for i in range(tangent_count):
            step = fmin(
                self.posterior.parameters.eta_scales[self.posterior.tangent_eta_indices[i]],
                MAX_ETA_SCALE / sqrt(self.point.likelihood.information[i * tangent_count + i]),
            )
            step *= CENTRAL_STEP if is_central else FORWARD_STEP
            self.perturbed_eta[i] += step
            status = self.posterior.evaluate_likelihood(
                self.perturbed_eta, 0, REPLAY_STEPS_NO_STORE, &self.perturbed_terms
            )
            if is_central:
                self.perturbed_eta[i] = self.point.eta[i] - step
                status = status or self.posterior.evaluate_likelihood(
                    self.perturbed_eta, 0, REPLAY_STEPS_NO_STORE, &self.offset_terms
                )
                step *= 2
            if status:
                return status
            self.perturbed_eta[i] = self.point.eta[i]
            self.log_determinant_gradient[i] = (
                sum_weighted_differences(
                    self.covariance,
                    self.perturbed_terms.information,
                    base.information,
                    tangent_count * tangent_count,
                )
                / step
            )
            for j in range(tangent_count):
                self.data_hessian[i * tangent_count + j] = (
                    self.perturbed_terms.gradient[j] - base.gradient[j]
                ) / step
            for j in range(i):
                self.data_hessian[i * tangent_count + j] = 0.5 * (
                    self.data_hessian[i * tangent_count + j] + self.data_hessian[j * tangent_count + i]
                )
        for i in range(tangent_count):
            for j in range(i):
                self.data_hessian[j * tangent_count + i] = self.data_hessian[i * tangent_count + j]
        return OK

    cdef int differentiate_log_determinant(self) noexcept nogil:
        """Differentiate c = log|K|: with K⁻¹ = Σvv′, each derivative is the sum of those of v′Kv."""
        cdef int tangent_count = self.posterior.tangent_count
        cdef int perturbation_count = self.posterior.parameters.perturbation_count
        cdef int axis, tangent_index, side, perturbation, status
        cdef double* direction = self.workspace
        cdef double step
        memset(self.log_determinant_gradient, 0, tangent_count * sizeof(double))
        for axis in range(tangent_count):
            for tangent_index in range(tangent_count):
                direction[tangent_index] = tangent_index == axis
            solve_transposed_factor(self.cholesky_factor, direction, tangent_count)
            for side in range(2):
                step = SECOND_DIFFERENCE_STEP if side else -SECOND_DIFFERENCE_STEP
                for tangent_index in range(tangent_count):
                    self.perturbed_eta[tangent_index] = (
                        self.point.eta[tangent_index] + step * direction[tangent_index]
                    )
                status = self.posterior.evaluate_likelihood(
                    self.perturbed_eta, 0, REPLAY_STEPS, &self.offset_terms
                ) or self.differentiate_by_parameters(
                    self.perturbed_eta,
                    &self.offset_terms,
                    NULL,
                    self.objective_derivatives + perturbation_count,
                    self.offset_gradient_derivatives,
                )
                if status:
                    return status
                for tangent_index in range(tangent_count):
                    self.log_determinant_gradient[tangent_index] += (
                        self.offset_terms.gradient[tangent_index]
                        - self.point.likelihood.gradient[tangent_index]
                    ) / (step * step)
                for perturbation in range(1, perturbation_count):
                    self.objective_derivatives[perturbation] += compute_dot_product(
                        direction,
                        self.offset_gradient_derivatives + perturbation * tangent_count,
                        tangent_count,
                    ) / (2 * step)
        return OK

    cdef void compute_multipliers(self) noexcept nogil:
        """Compute λ, and correct `value` for `remaining_step`."""
        cdef int tangent_count = self.posterior.tangent_count, tangent_index
        if self.is_nonsmooth_mode:
            memset(self.multipliers, 0, tangent_count * sizeof(double))
            return
        add_arrays(
            self.cholesky_factor, self.data_hessian, self.posterior.precision, tangent_count * tangent_count
        )
        if not factorise_cholesky(self.cholesky_factor, tangent_count):
            memcpy(
                self.data_hessian,
                self.point.likelihood.information,
                tangent_count * tangent_count * sizeof(double),
            )
            add_arrays(
                self.cholesky_factor,
                self.data_hessian,
                self.posterior.precision,
                tangent_count * tangent_count,
            )
            factorise_cholesky(self.cholesky_factor, tangent_count)
        for tangent_index in range(tangent_count):
            self.multipliers[tangent_index] = (
                self.log_determinant_gradient[tangent_index] + 2 * self.point.gradient[tangent_index]
            )
            self.remaining_step[tangent_index] = -self.point.gradient[tangent_index]
        solve_cholesky(self.cholesky_factor, self.multipliers, tangent_count)
        solve_cholesky(self.cholesky_factor, self.remaining_step, tangent_count)
        self.mode_correction = (
            compute_dot_product(self.log_determinant_gradient, self.remaining_step, tangent_count)
            + compute_dot_product(self.point.gradient, self.remaining_step, tangent_count)
        )
        self.value += self.mode_correction

    cdef void add_perturbation_scores(self, double* scores) noexcept nogil:
        cdef int tangent_count = self.posterior.tangent_count, eta_count = self.posterior.model_data.eta_count
        cdef int perturbation, tangent_index
        cdef double* mu_shift = self.mu_values + eta_count
        cdef double* mu_gradient = self.workspace  # the derivative with respect to each ETA's mu value
        cdef double score
        if self.is_mu_theta != NULL:
            self.posterior.evaluator.invoker.select_record(
                self.posterior.model_data.subject_starts[self.posterior.subject]
            )
            self.posterior.evaluator.invoker.compute_mu_values(
                self.posterior.parameters.get_theta(0), self.mu_values
            )
            for tangent_index in range(tangent_count):
                mu_gradient[tangent_index] = 2 * self.point.likelihood.gradient[tangent_index]
                if self.is_nonsmooth_mode:
                    # The mode remains at the nonsmooth point, so the shift changes only the prior term.
                    mu_gradient[tangent_index] -= 2 * self.point.gradient[tangent_index]
                else:
                    mu_gradient[tangent_index] += (
                        self.log_determinant_gradient[tangent_index]
                        - compute_dot_product(
                            self.data_hessian + tangent_index * tangent_count, self.multipliers, tangent_count
                        )
                    )
        for perturbation in range(1, self.posterior.parameters.perturbation_count):
            if self.is_mu_perturbation(perturbation):
                self.posterior.evaluator.invoker.compute_mu_shift(
                    self.posterior.parameters, perturbation, self.mu_values, mu_shift
                )
                score = 0
                for tangent_index in range(tangent_count):
                    score += (
                        mu_gradient[tangent_index]
                        * mu_shift[self.posterior.tangent_eta_indices[tangent_index]]
                    )
                score /= self.posterior.parameters.step_sizes[perturbation]
            else:
                score = self.objective_derivatives[perturbation] - compute_dot_product(
                    self.multipliers, self.gradient_derivatives + perturbation * tangent_count, tangent_count
                )
            scores[self.posterior.parameters.parameter_indices[perturbation]] += score

    cdef void add_omega_scores(self, const double* eta, double* scores) noexcept nogil:
        """Add dL/dΩ = PH⁻¹(H − P) − zz′ + ½(mz′ + zm′), where P = Ω⁻¹, z = Pη and m = Pλ."""
        cdef int tangent_count = self.posterior.tangent_count, eta_count = self.posterior.model_data.eta_count
        cdef int i, j, row, column
        cdef const double* precision = self.posterior.precision
        cdef const double* data_hessian = (
            self.data_hessian if self.is_laplace else self.point.likelihood.information
        )
        cdef double* z = self.workspace
        cdef double* m = z + eta_count
        cdef double* covariance_precision = m + eta_count
        cdef double* omega_scores = (
            scores + self.posterior.parameters.parameter_count - eta_count * (eta_count + 1) // 2
        )
        multiply_matrix_vector(z, precision, eta, tangent_count)
        multiply_matrix_vector(m, precision, self.multipliers, tangent_count)
        for i in range(tangent_count):
            multiply_matrix_vector(
                covariance_precision, self.covariance, precision + i * tangent_count, tangent_count
            )
            row = self.posterior.tangent_eta_indices[i]
            for j in range(i + 1):
                column = self.posterior.tangent_eta_indices[j]
                omega_scores[row * (row + 1) // 2 + column] += (1 if i == j else 2) * (
                    compute_dot_product(covariance_precision, data_hessian + j * tangent_count, tangent_count)
                    - z[i] * z[j]
                    + 0.5 * (m[i] * z[j] + z[i] * m[j])
                )
