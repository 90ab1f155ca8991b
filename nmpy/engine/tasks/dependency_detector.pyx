"""Detects numerically how each subject's predictions depend on the ETAs and THETAs."""

from libc.math cimport fabs
from libc.string cimport memcmp, memcpy

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport CANCELLED, OK
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.core.parameter_view cimport ParameterView
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS, FIRST_EPS_OUTPUT, SubjectEvaluator
from nmpy.engine.tasks.subject_task cimport SubjectTask

cdef double SHIFT_TOLERANCE = 1e-13  # rounding error, relative to the MU value


cdef class DependencyDetector(SubjectTask):
    """Updates a SubjectDependencies from one pass per subject. Fails only on cancellation."""

    cdef Arena arena
    cdef ParameterView parameters
    cdef const double* etas
    cdef int* active_etas
    cdef int* has_variance_dependency
    cdef int* mu_thetas
    cdef double* mu_values
    cdef double* previous_mu_values
    cdef double* mu_shifts
    cdef double* first_shifts

    def __init__(self, ModelData model_data, int observation_type):
        self.arena = Arena()
        self.model_data = model_data
        self.evaluator = SubjectEvaluator(model_data, observation_type)
        self.evaluator.tangent_count = model_data.eta_count
        self.mu_values = self.arena.allocate_doubles(model_data.eta_count)
        self.previous_mu_values = self.arena.allocate_doubles(model_data.eta_count)
        self.mu_shifts = self.arena.allocate_doubles(model_data.eta_count)
        self.first_shifts = self.arena.allocate_doubles(model_data.theta_count * model_data.eta_count)

    def load_job(self, parameter_set, etas, dependencies):
        """Borrow `etas`, (subjects, ETAs), and `dependencies` until the next call.

        Processing sets flags in `active_etas` and `freezes_variances`, and clears flags in `mu_thetas`.
        """
        cdef int subject_count = self.model_data.subject_count, eta_count = self.model_data.eta_count
        cdef Arena arena = Arena()
        self.job_arena = arena
        self.parameters = ParameterView(parameter_set, self.model_data)
        self.etas = arena.borrow_doubles(etas, (subject_count, eta_count))
        self.active_etas = arena.borrow_integers(dependencies.active_etas, (subject_count, eta_count))
        self.has_variance_dependency = arena.borrow_integers(dependencies.freezes_variances, (subject_count,))
        self.mu_thetas = arena.borrow_integers(
            dependencies.mu_thetas, (subject_count, self.model_data.theta_count)
        )

    cdef int process_subject(self, int subject) noexcept nogil:
        cdef size_t size = self.model_data.eta_count
        cdef int* active_etas = self.active_etas + subject * size
        cdef int observation, output_index, eta
        self.evaluator.select_subject(subject)
        cdef int status = self.evaluator.evaluate_subject(
            self.parameters, 0, subject, self.etas + subject * size, ADAPTIVE_STEPS
        )
        if status == CANCELLED:
            return status
        if status:
            # A failed evaluation excludes no dependency.
            self.has_variance_dependency[subject] = True
            for eta in range(self.model_data.eta_count):
                active_etas[eta] = True
        for observation in range(self.evaluator.observation_count):
            for output_index in range(FIRST_EPS_OUTPUT + self.model_data.eps_count):
                for eta in range(self.model_data.eta_count):
                    if self.evaluator.get_output(observation, output_index)[1 + eta] != 0:
                        active_etas[eta] = True
                        self.has_variance_dependency[subject] |= output_index >= FIRST_EPS_OUTPUT
        if self.model_data.kernel.mu_values != NULL:
            self.check_mu_thetas(subject)
        return OK

    cdef void check_mu_thetas(self, int subject) noexcept nogil:
        cdef int first = self.model_data.subject_starts[subject], size = self.model_data.eta_count, record
        cdef int perturbation, theta
        cdef int* flags = self.mu_thetas + <size_t>subject * self.model_data.theta_count
        for record in range(first, self.model_data.subject_starts[subject + 1]):
            self.evaluator.invoker.select_record(record)
            self.evaluator.invoker.compute_mu_values(self.parameters.get_theta(0), self.mu_values)
            if record > first and memcmp(self.mu_values, self.previous_mu_values, size * sizeof(double)) == 0:
                continue
            memcpy(self.previous_mu_values, self.mu_values, size * sizeof(double))
            for perturbation in range(1, self.parameters.perturbation_count):
                theta = self.parameters.parameter_indices[perturbation]
                if theta < self.model_data.theta_count and flags[theta]:
                    flags[theta] = self.has_constant_shift(
                        perturbation, self.first_shifts + theta * size, record == first
                    )

    cdef bint has_constant_shift(self, int perturbation, double* first_shifts, bint is_first) noexcept nogil:
        """Whether `perturbation` shifts only ETAs with nonzero variance, and by `first_shifts`."""
        cdef int size = self.model_data.eta_count, eta
        cdef double shift
        if self.evaluator.invoker.compute_mu_shift(
            self.parameters, perturbation, self.mu_values, self.mu_shifts
        ):
            return False
        for eta in range(size):
            shift = self.mu_shifts[eta]
            if is_first:
                first_shifts[eta] = shift
            if not fabs(shift - first_shifts[eta]) <= SHIFT_TOLERANCE * (1 + fabs(self.mu_values[eta])):
                return False
            if shift != 0 and self.parameters.precision[eta * size + eta] == 0:
                return False
        return True
