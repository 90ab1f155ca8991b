# One thread's search for the mode of `posterior`. Vectors and matrices span the subject's active ETAs, and
# the arena owns them, except `known_mode`. Methods of type int return a Status.

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.likelihood.posterior cimport PosteriorDensity, PosteriorPoint


cdef class ModeFinder:
    cdef Arena arena
    cdef PosteriorDensity posterior
    cdef PosteriorPoint current
    cdef PosteriorPoint trial
    cdef double* hessian_correction  # secant estimate of the Hessian minus the expected information
    cdef double* hessian
    cdef double* cholesky_factor
    cdef double* step
    cdef double* difference
    cdef const double* known_mode    # if not NULL, a search that approaches it ends early
    cdef bint ended_early
    cdef bint is_unconstrained       # the ETAs have no prior, so their magnitudes limit the steps
    cdef double trust_radius
    cdef bint is_last_pass_current   # the last pass was evaluated at `current`

    cdef int find_mode(self, double tolerance) noexcept nogil
    cdef double compute_mode_objective(self) noexcept nogil
    cdef void reset_hessian_correction(self) noexcept nogil
    cdef bint factorise_hessian(self) noexcept nogil
    cdef bint is_approaching_known_mode(self) noexcept nogil
    cdef int run_line_search(self, double decrement) noexcept nogil
    cdef void update_hessian_correction(self) noexcept nogil
