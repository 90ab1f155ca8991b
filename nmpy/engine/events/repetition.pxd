# One thread's state of record repetition. Series are numbered 1 to SERIES_COUNT; bit i of `active_mask` is
# set while series i is being repeated. Methods of type int return a Status.

from nmpy.engine.events.kernel_invoker cimport KernelInvoker


cdef enum:
    SERIES_COUNT = 5


cdef class RepetitionHandler:
    cdef KernelInvoker invoker
    cdef int rpto_index, rpton_index  # dual indices
    cdef int base_records[SERIES_COUNT + 1]  # per series: its first record, or ABSENT

    cdef void begin_pass(self) noexcept nogil
    cdef int process_request(self, int active_mask) noexcept nogil
    cdef int repeat_series(self, int series, int active_mask) noexcept nogil
