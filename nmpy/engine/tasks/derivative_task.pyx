"""One pass per subject, which differentiates its predictions and likelihood by chosen ETAs and THETAs."""

from libc.math cimport sqrt
from libc.string cimport memset

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport OK
from nmpy.engine.core.model_data cimport ModelData, VariableLocation, get_variable
from nmpy.engine.core.parameter_view cimport ParameterView
from nmpy.engine.events.subject_evaluator cimport ADAPTIVE_STEPS, FIRST_EPS_OUTPUT, Y_OUTPUT, SubjectEvaluator
from nmpy.engine.likelihood.observations cimport (
    LikelihoodTerms, ObservationLikelihood, allocate_likelihood_terms
)
from nmpy.engine.math.duals cimport copy_dual
from nmpy.engine.tasks.subject_task cimport SubjectTask


cdef class DerivativeTask(SubjectTask):
    """Runs a DerivativeJob. The kernel must have THETA tangents if an input is a THETA."""

    cdef Arena arena
    cdef ObservationLikelihood likelihood
    cdef LikelihoodTerms terms
    cdef ParameterView parameters
    cdef int input_count
    cdef bint checks_carried_values
    cdef int failed_record
    cdef const double* etas
    cdef double* outputs
    cdef double* deviances
    cdef int* reads_carried_values

    def __init__(self, ModelData model_data, int observation_type):
        self.arena = Arena()
        self.model_data = model_data
        self.evaluator = SubjectEvaluator(model_data, observation_type)
        self.likelihood = ObservationLikelihood(model_data, self.evaluator, self.evaluator, True)
        self.terms = allocate_likelihood_terms(self.arena, model_data.max_tangent_count)

    def load_job(self, parameter_set, etas, job):
        """Borrow `etas`, (subjects, ETAs), and the arrays of `job` until the next call.

        Raise ValueError for a wrong shape, or for inputs that are repeated or out of range.
        """
        cdef ModelData model_data = self.model_data
        cdef Arena arena = Arena()
        indices, limit = job.input_indices, model_data.max_tangent_count
        if len(set(indices).intersection(range(limit))) != len(indices):
            raise ValueError(f"input_indices is {indices}; expected distinct values from 0 to {limit - 1}")
        self.job_arena = arena
        self.parameters = ParameterView(parameter_set, model_data)
        self.input_count = len(indices)
        for tangent_index, input_index in enumerate(indices):
            self.evaluator.tangent_input_indices[tangent_index] = input_index
        self.checks_carried_values = max(indices, default=-1) >= model_data.eta_count and any(
            [slot.is_dual for slot in model_data.layout.carried_variables]
        )
        self.etas = arena.borrow_doubles(etas, (model_data.subject_count, model_data.eta_count))
        self.outputs = arena.borrow_doubles(
            job.outputs, (model_data.record_count, 1 + model_data.eps_count, 1 + self.input_count)
        )
        self.deviances = arena.borrow_doubles(job.deviances, (model_data.subject_count, 1 + self.input_count))
        self.reads_carried_values = arena.borrow_integers(
            job.reads_carried_values, (model_data.subject_count,)
        )

    cdef int get_failed_record(self) noexcept nogil:
        return self.failed_record

    cdef int process_subject(self, int subject) noexcept nogil:
        cdef const double* etas = self.etas + <size_t>subject * self.model_data.eta_count
        self.evaluator.select_subject(subject)
        cdef int status = self.check_carried_values(subject, etas) if self.checks_carried_values else OK
        self.evaluator.tangent_count = self.input_count
        status = status or self.evaluator.evaluate_subject(self.parameters, 0, subject, etas, ADAPTIVE_STEPS)
        self.failed_record = self.evaluator.invoker.record
        if status:
            return status
        self.store_outputs()
        status = self.likelihood.compute_terms(self.parameters.get_sigma(0), &self.terms)
        self.failed_record = self.likelihood.failed_record
        self.store_deviance(subject)
        return status

    cdef int check_carried_values(self, int subject, const double* etas) noexcept nogil:
        """Set `reads_carried_values` by a pass whose only tangent is seeded on the carried variables."""
        cdef int index, observation
        cdef VariableLocation variable
        cdef int output_count = FIRST_EPS_OUTPUT + self.model_data.eps_count
        # A pass does not write the outputs of an undefined YLO or YUP.
        memset(
            self.evaluator.outputs,
            0,
            2 * <size_t>self.model_data.max_observation_count * output_count * sizeof(double),
        )
        self.evaluator.tangent_count = 1
        cdef int status = self.evaluator.prepare_pass(self.parameters, 0, subject, etas)
        for index in range(self.model_data.eta_count):
            self.evaluator.frame.eta[2 * index + 1] = 0
        for index in range(self.model_data.theta_count):
            self.evaluator.invoker.theta_duals[2 * index + 1] = 0
        for index in range(self.model_data.carried_variable_count):
            variable = self.model_data.carried_variables[index]
            if variable.is_dual:
                # Irrational seeds, so that the effects of two variables do not cancel.
                get_variable(self.evaluator.frame, variable)[1] = sqrt(index + 1.3)
        status = status or self.evaluator.evaluate_records(ADAPTIVE_STEPS)
        for observation in range(0 if status else self.evaluator.observation_count):
            for index in range(output_count):
                self.reads_carried_values[subject] |= self.evaluator.get_output(observation, index)[1] != 0
        return status

    cdef void store_outputs(self) noexcept nogil:
        cdef size_t stride = self.input_count + 1, record_size = (1 + self.model_data.eps_count) * stride
        cdef int observation, eps
        cdef double* duals
        for observation in range(self.evaluator.observation_count):
            duals = self.outputs + self.evaluator.record_indices[observation] * record_size
            copy_dual(duals, self.evaluator.get_output(observation, Y_OUTPUT), self.input_count)
            for eps in range(self.model_data.eps_count):
                copy_dual(
                    duals + (1 + eps) * stride,
                    self.evaluator.get_output(observation, FIRST_EPS_OUTPUT + eps),
                    self.input_count,
                )

    cdef void store_deviance(self, int subject) noexcept nogil:
        cdef double* deviance = self.deviances + <size_t>subject * (self.input_count + 1)
        cdef int tangent_index
        deviance[0] = self.terms.value
        for tangent_index in range(self.input_count):
            deviance[1 + tangent_index] = 2 * self.terms.gradient[tangent_index]
