from nmpy.engine.core.arena cimport Arena
from nmpy.engine.likelihood.observations cimport LikelihoodTerms
from nmpy.engine.likelihood.posterior cimport PosteriorDensity
from nmpy.engine.tasks.subject_task cimport SubjectTask


# Work vectors and matrices span only the subject's `dimension` active ETAs, as in PosteriorDensity. Job
# arrays span all ETAs, and are borrowed until the next `load_job`. Methods that return int return a kernel
# status.
cdef class SamplingTask(SubjectTask):
    cdef Arena arena
    cdef PosteriorDensity posterior
    cdef const int* active_etas
    cdef const int* freezes_variances
    cdef const int* mu_thetas
    cdef int dimension
    cdef LikelihoodTerms terms
    cdef int last_failure_status  # of the most recent pass that failed

    cdef const double* proposal_means
    cdef const double* proposal_covariances
    cdef double* proposal_mean  # of the current subject
    cdef double* cholesky_factor  # of the proposal's covariance
    cdef double log_determinant  # of the proposal's covariance
    cdef double* normals

    cdef bint select_subject(self, int subject) noexcept nogil
    cdef void gather_etas(self, double* eta, const double* all_etas) noexcept nogil
    cdef void scatter_etas(self, double* all_etas, const double* eta) noexcept nogil
    cdef bint factorise_submatrix(self, double* cholesky_factor, const double* matrix) noexcept nogil
    cdef int load_proposal(self) noexcept nogil
    cdef void transform_normals(
        self, double* eta, const double* start, const double* cholesky_factor, double scale
    ) noexcept nogil
    cdef int evaluate_likelihood(self, const double* eta, int perturbation, int solver_mode) noexcept nogil
    cdef double compute_joint_deviance(self, const double* eta) noexcept nogil
