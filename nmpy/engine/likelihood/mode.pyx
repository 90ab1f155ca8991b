"""The conditional estimate of a subject's ETAs, by Gauss-Newton steps with a secant correction.

Progress is measured by the Newton decrement: the squared distance to the mode in posterior SDs.
"""

from libc.math cimport INFINITY, fabs, fmax, fmin, sqrt
from libc.string cimport memcpy, memset

from nmpy.engine.core.kernel cimport CANCELLED, NO_MODE, OK
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS, REPLAY_STEPS
from nmpy.engine.likelihood.posterior cimport allocate_posterior_point
from nmpy.engine.math.symmetric cimport (
    add_arrays, compute_dot_product, compute_log_determinant, compute_quadratic_form, factorise_cholesky,
    multiply_matrix_vector, solve_cholesky
)

cdef enum:
    MAX_ITERATIONS = 300
    MAX_BACKTRACKS = 25

cdef double INITIAL_TRUST_RADIUS = 2  # maximum norm of the first step, in population SDs
# A smaller squared step, in posterior SDs, replays the integration steps.
cdef double MAX_REPLAY_DECREMENT = 1e-3
cdef double RELATIVE_ROUNDING_ERROR = 1e-13  # of the objective value
cdef double MIN_DECREASE = 1e-9


cdef class ModeFinder:
    """Minimises a PosteriorDensity over the ETAs; `current` holds the start and the result."""

    def __init__(self, PosteriorDensity posterior):
        cdef int eta_count = posterior.model_data.eta_count
        self.arena = Arena()
        self.posterior = posterior
        self.current = allocate_posterior_point(self.arena, eta_count)
        self.trial = allocate_posterior_point(self.arena, eta_count)
        self.hessian_correction = self.arena.allocate_doubles(eta_count * eta_count)
        self.hessian = self.arena.allocate_doubles(eta_count * eta_count)
        self.cholesky_factor = self.arena.allocate_doubles(eta_count * eta_count)
        self.step = self.arena.allocate_doubles(eta_count)
        self.difference = self.arena.allocate_doubles(eta_count)

    cdef int find_mode(self, double tolerance) noexcept nogil:
        """Minimise from `current`, which must be the last point evaluated.

        Stop when the Newton decrement is below `tolerance` or progress stalls. Return NO_MODE if the Hessian
        is not positive definite.
        """
        cdef int tangent_count = self.posterior.tangent_count, tangent_index, status, stall_count = 0
        cdef double decrement, previous_value
        self.trust_radius = INITIAL_TRUST_RADIUS
        self.is_last_pass_current = True
        for _ in range(MAX_ITERATIONS):
            if not self.factorise_hessian():
                self.reset_hessian_correction()
                if not self.factorise_hessian():
                    return NO_MODE
            for tangent_index in range(tangent_count):
                self.step[tangent_index] = -self.current.gradient[tangent_index]
            solve_cholesky(self.cholesky_factor, self.step, tangent_count)
            decrement = -compute_dot_product(self.current.gradient, self.step, tangent_count)
            self.ended_early = self.is_approaching_known_mode()
            if decrement < tolerance or stall_count > 3 or self.ended_early:
                break
            previous_value = self.current.value
            status = self.run_line_search(decrement)
            if status == CANCELLED:
                return status
            if status:
                break
            stall_count = stall_count + 1 if previous_value - self.current.value < MIN_DECREASE else 0
        return (
            OK if self.is_last_pass_current else self.posterior.evaluate_point(&self.current, ADAPTIVE_STEPS)
        )

    cdef double compute_mode_objective(self) noexcept nogil:
        """Return the value plus log|H|, which ranks modes by probability mass, as the objective does."""
        cdef int tangent_count = self.posterior.tangent_count
        add_arrays(
            self.cholesky_factor,
            self.current.likelihood.information,
            self.posterior.precision,
            tangent_count * tangent_count,
        )
        if not factorise_cholesky(self.cholesky_factor, tangent_count):
            return INFINITY
        return self.current.value + compute_log_determinant(self.cholesky_factor, tangent_count)

    cdef void reset_hessian_correction(self) noexcept nogil:
        memset(
            self.hessian_correction,
            0,
            self.posterior.tangent_count * self.posterior.tangent_count * sizeof(double),
        )

    cdef bint factorise_hessian(self) noexcept nogil:
        cdef int tangent_count = self.posterior.tangent_count
        add_arrays(
            self.hessian,
            self.current.likelihood.information,
            self.posterior.precision,
            tangent_count * tangent_count,
        )
        add_arrays(self.hessian, self.hessian, self.hessian_correction, tangent_count * tangent_count)
        memcpy(self.cholesky_factor, self.hessian, tangent_count * tangent_count * sizeof(double))
        return factorise_cholesky(self.cholesky_factor, tangent_count)

    cdef bint is_approaching_known_mode(self) noexcept nogil:
        cdef int tangent_count = self.posterior.tangent_count, tangent_index
        if self.known_mode == NULL:
            return False
        for tangent_index in range(tangent_count):
            self.difference[tangent_index] = (
                self.current.eta[tangent_index] + self.step[tangent_index] - self.known_mode[tangent_index]
            )
        return compute_quadratic_form(self.hessian, self.difference, tangent_count) < 0.5

    cdef int run_line_search(self, double decrement) noexcept nogil:
        """Backtrack along `step` to a sufficient decrease and update `current`, or return NO_MODE."""
        cdef int tangent_count = self.posterior.tangent_count, tangent_index, status
        cdef double step_norm = sqrt(
            compute_quadratic_form(self.posterior.precision, self.step, tangent_count)
        )
        cdef double increase
        for tangent_index in range(tangent_count if self.is_unconstrained else 0):
            if self.current.eta[tangent_index]:
                step_norm = fmax(
                    step_norm, 4 * fabs(self.step[tangent_index] / self.current.eta[tangent_index])
                )
        cdef double step_fraction = fmin(1, self.trust_radius / step_norm)
        cdef double rounding_error = RELATIVE_ROUNDING_ERROR * (1 + fabs(self.current.value))
        cdef bint is_replaying = step_fraction * step_fraction * decrement < MAX_REPLAY_DECREMENT
        self.is_last_pass_current = False
        for backtrack_count in range(MAX_BACKTRACKS):
            for tangent_index in range(tangent_count):
                self.trial.eta[tangent_index] = (
                    self.current.eta[tangent_index] + step_fraction * self.step[tangent_index]
                )
            status = self.posterior.evaluate_point(
                &self.trial, REPLAY_STEPS if is_replaying else ADAPTIVE_STEPS
            )
            if status == CANCELLED:
                return status
            increase = self.trial.value - self.current.value
            if not status and increase <= rounding_error - 2e-4 * step_fraction * decrement:
                self.trust_radius = fmax(
                    2 * step_fraction * step_norm,
                    0.5 * self.trust_radius if backtrack_count else self.trust_radius,
                )
                self.update_hessian_correction()
                self.current, self.trial = self.trial, self.current
                self.is_last_pass_current = True
                return OK
            if step_fraction * decrement < rounding_error:
                break
            # Minimise the quadratic through the two values and the initial derivative.
            step_fraction *= (
                0.25
                if status
                else fmax(
                    0.1, fmin(0.5, step_fraction * decrement / (increase + 2 * step_fraction * decrement))
                )
            )
        return NO_MODE

    cdef void update_hessian_correction(self) noexcept nogil:
        """Update the correction by BFGS, so that the Hessian at `trial` meets the secant condition."""
        cdef int tangent_count = self.posterior.tangent_count, i, j
        cdef double* hessian_step = self.cholesky_factor
        for i in range(tangent_count):
            self.step[i] = self.trial.eta[i] - self.current.eta[i]
            self.difference[i] = self.trial.gradient[i] - self.current.gradient[i]
        add_arrays(
            self.hessian,
            self.trial.likelihood.information,
            self.posterior.precision,
            tangent_count * tangent_count,
        )
        if compute_quadratic_form(self.hessian, self.step, tangent_count) > 4:
            # Over a step this long, the change of the information exceeds the benefit of the correction.
            self.reset_hessian_correction()
            return
        add_arrays(self.hessian, self.hessian, self.hessian_correction, tangent_count * tangent_count)
        multiply_matrix_vector(hessian_step, self.hessian, self.step, tangent_count)
        cdef double predicted_curvature = compute_dot_product(hessian_step, self.step, tangent_count)
        cdef double secant_curvature = compute_dot_product(self.difference, self.step, tangent_count)
        if predicted_curvature <= 0:
            self.reset_hessian_correction()
            return
        if secant_curvature < 0.2 * predicted_curvature:
            # Powell's damping keeps the Hessian positive definite where the objective is flat or concave.
            for i in range(tangent_count):
                self.difference[i] = hessian_step[i] + 0.8 * predicted_curvature / (
                    predicted_curvature - secant_curvature
                ) * (self.difference[i] - hessian_step[i])
            secant_curvature = 0.2 * predicted_curvature
        for i in range(tangent_count):
            for j in range(tangent_count):
                self.hessian_correction[i * tangent_count + j] += (
                    self.difference[i] * self.difference[j] / secant_curvature
                    - hessian_step[i] * hessian_step[j] / predicted_curvature
                )
