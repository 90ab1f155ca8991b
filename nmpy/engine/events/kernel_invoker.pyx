"""Calls a model's routines with the reserved variables that NONMEM would supply."""

cimport cython
from libc.string cimport memset

from nmpy.engine.core.kernel cimport OK
from nmpy.engine.core.model_data cimport ABSENT, get_dual, get_variable


cdef double skip_random_draw(KernelFrame* frame, int source) noexcept nogil:
    return 0


cdef void skip_random_effect_draw(KernelFrame* frame) noexcept nogil:
    pass


cdef void skip_write(KernelFrame* frame, int statement_index, const double* values, int count) noexcept nogil:
    pass


cdef void set_constant_duals(double* duals, const double* values, int count, int stride) noexcept nogil:
    cdef int index
    memset(duals, 0, count * stride * sizeof(double))
    for index in range(count):
        duals[index * stride] = values[index]


@cython.final
cdef class KernelInvoker:
    """Owns a KernelFrame, and sets its reserved variables for the current subject and record."""

    def __init__(self, ModelData model_data):
        cdef int stride = model_data.max_stride
        cdef KernelFrame* frame = &self.frame
        cdef Arena arena = Arena()
        self.arena = arena
        self.model_data = model_data
        frame.eta_count = model_data.eta_count
        frame.eps_count = model_data.eps_count
        frame.eta = arena.allocate_doubles(model_data.eta_count * stride)
        if model_data.layout.has_theta_tangents:
            frame.theta_duals = self.theta_duals = arena.allocate_doubles(model_data.theta_count * stride)
        frame.eps = arena.allocate_doubles(model_data.eps_count)
        frame.scalars = arena.allocate_doubles(model_data.scalar_count)
        frame.duals = arena.allocate_doubles(model_data.dual_count * stride)
        frame.rates = arena.allocate_doubles((model_data.compartment_count + 1) * stride)
        frame.jacobian = arena.allocate_doubles(len(model_data.layout.jacobian_pattern) * stride)
        frame.prediction = arena.allocate_doubles(stride)
        frame.time = arena.allocate_doubles(stride)
        frame.dose_time = arena.allocate_doubles(stride)
        frame.mixp = arena.allocate_doubles(model_data.mixture_probabilities.count)
        frame.mpast = arena.allocate_doubles(model_data.model_times.count)
        frame.mnext = arena.allocate_doubles(model_data.model_times.count)
        frame.icall = <int>ICALL_ANALYSIS
        frame.nindr = model_data.observed_subject_count
        frame.all_data = model_data.data
        frame.draw_random = skip_random_draw
        frame.draw_etas = frame.draw_eps = skip_random_effect_draw
        frame.write_output = skip_write

    cdef void select_subject(self, ParameterView parameters, int perturbation, int subject) noexcept nogil:
        cdef KernelFrame* frame = &self.frame
        frame.theta = parameters.get_theta(perturbation)
        frame.omega = parameters.get_omega(perturbation)
        frame.sigma = parameters.get_sigma(perturbation)
        frame.mixnum = parameters.subpopulation
        frame.irep = parameters.replicate
        frame.nrep = parameters.replicate_count
        frame.nirec = subject + 1
        frame.lirec = self.model_data.subject_starts[subject + 1] - self.model_data.subject_starts[subject]
        self.subject = subject
        self.select_record(self.model_data.subject_starts[subject])

    cdef void reset_variables(self, int tangent_count, const double* carried_values) noexcept nogil:
        """Zero the variables for a new pass, and initialise the carried ones from `carried_values`."""
        cdef KernelFrame* frame = &self.frame
        cdef int index
        frame.tangent_count = tangent_count
        frame.stride = tangent_count + 1
        memset(frame.scalars, 0, self.model_data.scalar_count * sizeof(double))
        memset(frame.duals, 0, self.model_data.dual_count * frame.stride * sizeof(double))
        memset(frame.prediction, 0, frame.stride * sizeof(double))
        memset(frame.dose_time, 0, frame.stride * sizeof(double))
        for index in range(self.model_data.carried_variable_count):
            get_variable(frame, self.model_data.carried_variables[index])[0] = carried_values[index]
        self.pk_input_version = self.error_input_version = ABSENT

    cdef void save_carried_values(self, double* carried_values) noexcept nogil:
        cdef int index
        for index in range(self.model_data.carried_variable_count):
            carried_values[index] = get_variable(&self.frame, self.model_data.carried_variables[index])[0]

    cdef void seed_inputs(self, const int* tangent_input_indices, const double* etas) noexcept nogil:
        """Set all ETAs to `etas`, and seed tangent i with the input `tangent_input_indices[i]`.

        The inputs are the ETAs followed by the THETAs. A THETA's tangent is zero unless the kernel has
        THETA tangents.
        """
        cdef KernelFrame* frame = &self.frame
        cdef int tangent_index, input_index
        set_constant_duals(frame.eta, etas, frame.eta_count, frame.stride)
        if self.theta_duals != NULL:
            set_constant_duals(self.theta_duals, frame.theta, self.model_data.theta_count, frame.stride)
        for tangent_index in range(frame.tangent_count):
            input_index = tangent_input_indices[tangent_index]
            if input_index < frame.eta_count:
                frame.eta[input_index * frame.stride + 1 + tangent_index] = 1
            elif self.theta_duals != NULL:
                self.theta_duals[(input_index - frame.eta_count) * frame.stride + 1 + tangent_index] = 1

    cdef int call_mix(self) noexcept nogil:
        """Call $MIX, if present, and store the subpopulation probabilities in MIXP."""
        cdef KernelFrame* frame = &self.frame
        cdef int index, status, tangent_count = frame.tangent_count
        if self.model_data.kernel.mix == NULL:
            return OK
        cdef const int* start = self.model_data.observation_starts + self.subject
        frame.observation_records = self.model_data.observation_records + start[0]
        frame.observation_count = start[1] - start[0]
        frame.inputs_changed = True
        frame.tangent_count = 0
        status = self.model_data.kernel.mix(frame)
        frame.tangent_count = tangent_count
        cdef double subpopulation_count = get_dual(frame, self.model_data.subpopulation_count_index)[0]
        for index in range(self.model_data.mixture_probabilities.count):
            frame.mixp[index] = (
                get_dual(frame, self.model_data.mixture_probabilities.first_index + index)[0]
                if index < subpopulation_count
                else 0
            )
        return status

    cdef int compute_mu_values(self, const double* theta, double* values) noexcept nogil:
        """Write each ETA's mu value at `theta` on the current record to `values`; 0 if it has none."""
        cdef const double* saved_theta = self.frame.theta
        cdef int status = OK
        memset(values, 0, self.frame.eta_count * sizeof(double))
        if self.model_data.kernel.mu_values != NULL:
            self.frame.theta = theta
            self.frame.mu_values = values
            status = self.model_data.kernel.mu_values(&self.frame)
            self.frame.theta = saved_theta
        return status

    cdef int compute_mu_shift(
        self, ParameterView parameters, int perturbation, const double* mu_values, double* shift
    ) noexcept nogil:
        """Write the change of the current record's `mu_values` under `perturbation` to `shift`."""
        cdef int status = self.compute_mu_values(parameters.get_theta(perturbation), shift), eta
        for eta in range(self.frame.eta_count):
            shift[eta] -= mu_values[eta]
        return status
