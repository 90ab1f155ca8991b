# A read-only C view of a ParameterSet, whose arrays it keeps alive. Perturbation 0 is the unperturbed
# parameter vector; each other one changes one parameter by a finite-difference step.

cimport cython

from nmpy.engine.core.arena cimport Arena


# The part of a pass that must be recomputed for a perturbation.
cpdef enum RecomputeLevel:
    VARIANCES_ONLY
    CODE_ONLY
    FULL


@cython.final
cdef class ParameterView:
    cdef Arena arena
    cdef int perturbation_count        # including perturbation 0
    cdef int value_count
    # Shape (perturbation_count, value_count): THETA, then OMEGA and SIGMA as full matrices.
    cdef const double* values
    cdef const double* step_sizes      # per perturbation: the change of its parameter
    cdef const int* parameter_indices  # per perturbation: the index in Estimates.flatten_values
    cdef const int* recompute_levels
    cdef int theta_count, eta_count, eps_count
    cdef int parameter_count

    cdef const double* precision      # the inverse of OMEGA, excluding ETAs with zero variance
    cdef const double* log_variances  # per ETA: its term of log|OMEGA|; sum over whole blocks
    cdef const double* eta_scales     # per ETA: the scale of finite-difference steps

    # Indexed by perturbation, subject and carried variable. The stride is 0 if all perturbations share one
    # set.
    cdef const double* carried_values
    cdef size_t carried_value_stride
    cdef int subpopulation  # 1-based; 0 without a mixture
    cdef int replicate, replicate_count

    cdef inline const double* get_theta(self, int perturbation) noexcept nogil:
        return self.values + perturbation * self.value_count

    cdef inline const double* get_omega(self, int perturbation) noexcept nogil:
        return self.get_theta(perturbation) + self.theta_count

    cdef inline const double* get_sigma(self, int perturbation) noexcept nogil:
        return self.get_omega(perturbation) + self.eta_count * self.eta_count
