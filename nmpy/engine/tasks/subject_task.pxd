from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.events.subject_evaluator cimport SubjectEvaluator


# One instance per thread. `process_subject` returns a kernel status and writes only that subject's results.
cdef class SubjectTask:
    cdef ModelData model_data
    cdef readonly SubjectEvaluator evaluator
    cdef Arena job_arena  # keeps the arrays of the current job alive

    cdef int process_subject(self, int subject) noexcept nogil
    cdef int get_failed_record(self) noexcept nogil
