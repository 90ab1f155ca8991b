"""NONMEM's repetition feature: $PRED sets RPTO to be called again for a series of records."""

from libc.math cimport fabs

from nmpy.engine.core.kernel cimport CANCELLED, INVALID_REPETITION, OK, is_cancelled
from nmpy.engine.core.model_data cimport ABSENT, get_dual

cdef double MAX_REPETITIONS = 1e6


cdef class RepetitionHandler:
    """Repeats calls of $PRED. Reports INVALID_REPETITION for an invalid RPTO, RPTON or base record."""

    def __init__(self, KernelInvoker invoker):
        self.invoker = invoker
        self.rpto_index = invoker.model_data.layout.get_dual_index("RPTO")
        self.rpton_index = invoker.model_data.layout.get_dual_index("RPTON")

    cdef void begin_pass(self) noexcept nogil:
        cdef int series
        for series in range(SERIES_COUNT + 1):
            self.base_records[series] = ABSENT
        self.base_records[1] = self.invoker.model_data.subject_starts[self.invoker.subject]

    cdef int process_request(self, int active_mask) noexcept nogil:
        """Apply the RPTO of the last $PRED call: mark a base record if positive, repeat if negative."""
        cdef int record = self.invoker.record
        cdef int marked_series = self.invoker.model_data.records[record].repetition_series
        cdef double rpto = get_dual(&self.invoker.frame, self.rpto_index)[0]
        if not fabs(rpto) <= SERIES_COUNT:
            return INVALID_REPETITION
        cdef int series = <int>fabs(rpto)
        if not active_mask & 1 << marked_series:
            self.base_records[marked_series] = record
        if series == 0 or active_mask & 1 << series:
            return OK
        if rpto < 0:
            return self.repeat_series(series, active_mask | 1 << series)
        self.base_records[series] = record
        return OK

    cdef int repeat_series(self, int series, int active_mask) noexcept nogil:
        """Repeat `series` up to the current record, whose last call gives the result."""
        cdef double repetition_count = (
            0 if self.rpton_index == ABSENT else get_dual(&self.invoker.frame, self.rpton_index)[0]
        )
        cdef int first_record = self.base_records[series], last_record = self.invoker.record, status = OK
        if (
            first_record == ABSENT
            or first_record > last_record
            or not 0 <= repetition_count <= MAX_REPETITIONS
        ):
            return INVALID_REPETITION
        cdef int record_count = last_record - first_record + 1
        cdef long long call_index, call_count = <long long>max(<int>repetition_count, 1) * record_count
        self.invoker.frame.rpti += 1
        for call_index in range(call_count):
            self.invoker.select_record(first_record + call_index % record_count)
            status = CANCELLED if is_cancelled(&self.invoker.frame) else self.invoker.call_error()
            status = status or self.process_request(active_mask)
            if status:
                break
        self.invoker.frame.rpti -= 1
        return status
