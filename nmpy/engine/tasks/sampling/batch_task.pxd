from nmpy.engine.solvers.batch.ode_solver cimport BatchOdeSolver, SampleState
from nmpy.engine.tasks.sampling.sampling_task cimport SamplingTask


# Write up to SIMD_WIDTH samples with `get_sample_etas`, call `solve_batch`, then `evaluate_sample` for each.
cdef class BatchSamplingTask(SamplingTask):
    cdef BatchOdeSolver batch_solver
    cdef bint is_batching_enabled  # for the current job
    cdef bint uses_batch_solver  # for the current subject
    cdef double* batch_etas  # (SIMD_WIDTH, eta_count)

    cdef bint select_subject(self, int subject) noexcept nogil
    cdef int solve_batch(self, int count) noexcept nogil
    cdef int evaluate_sample(self, int sample_index, int solver_mode) noexcept nogil
    cdef int replay_intervals(self, SampleState sample, const double* eta, int solver_mode) noexcept nogil


cdef inline double* get_sample_etas(BatchSamplingTask task, int sample_index) noexcept nogil:
    return task.batch_etas + sample_index * task.model_data.eta_count
