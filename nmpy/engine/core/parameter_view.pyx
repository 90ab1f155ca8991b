"""C access to a `ParameterSet` without the GIL."""

cimport cython

from nmpy.engine.core.model_data cimport ModelData


@cython.final
cdef class ParameterView:
    """Borrows the arrays of `parameter_set`. Raises TypeError or ValueError unless they fit `model_data`."""

    def __init__(self, parameter_set, ModelData model_data):
        cdef Arena arena = Arena()
        cdef int count = len(parameter_set.perturbations)
        cdef int eta_count = model_data.eta_count, eps_count = model_data.eps_count
        self.arena = arena
        self.perturbation_count = count
        self.theta_count, self.eta_count, self.eps_count = model_data.theta_count, eta_count, eps_count
        self.value_count = self.theta_count + eta_count * eta_count + eps_count * eps_count
        self.parameter_count = (
            self.theta_count + (eta_count * (eta_count + 1) + eps_count * (eps_count + 1)) // 2
        )
        self.values = arena.borrow_doubles(parameter_set.perturbations, (count, self.value_count))
        self.step_sizes = arena.borrow_doubles(parameter_set.step_sizes, (count,))
        self.parameter_indices = arena.borrow_integers(parameter_set.parameter_indices, (count,))
        self.recompute_levels = arena.borrow_integers(parameter_set.recompute_levels, (count,))
        self.precision = arena.borrow_doubles(parameter_set.precision, (eta_count, eta_count))
        self.log_variances = arena.borrow_doubles(parameter_set.log_variances, (eta_count,))
        self.eta_scales = arena.borrow_doubles(parameter_set.eta_scales, (eta_count,))
        is_shared = len(parameter_set.carried_values) == 1
        self.carried_values = arena.borrow_doubles(
            parameter_set.carried_values,
            (1 if is_shared else count, model_data.subject_count + 1, model_data.carried_variable_count),
        )
        self.carried_value_stride = 0 if is_shared else parameter_set.carried_values[0].size
        self.subpopulation = parameter_set.subpopulation
        self.replicate, self.replicate_count = parameter_set.replicate
