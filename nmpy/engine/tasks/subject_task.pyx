"""Base class of the per-thread workers that process a job subject by subject."""

from nmpy.engine.core.kernel cimport OK, Status
from nmpy.engine.solvers.solver cimport Solver
from nmpy.engine.tasks.subject_queue cimport SubjectQueue

from nmpy.engine.core.failure import SubjectFailure


cdef class SubjectTask:
    def process_range(self, int start, int stop):
        """Process subjects `start` to `stop` - 1 on this thread; return as `process_queue` does."""
        return self.process_queue(SubjectQueue(start, stop))

    def process_queue(self, SubjectQueue queue):
        """Process subjects without the GIL; return the first SubjectFailure, or None.

        After a cancellation, raise the pending exception, or KeyboardInterrupt.
        """
        cdef int subject = 0, start, stop, status = OK
        with nogil:
            while not status and queue.take_range(&start, &stop):
                for subject in range(start, stop):
                    status = self.process_subject(subject)
                    if status:
                        queue.discard_remaining()
                        break
        if self.model_data.cancelled:
            raise self.take_interruption() or KeyboardInterrupt
        return self.make_failure(status, subject) if status else None

    @property
    def pass_count(self):
        return self.evaluator.pass_count

    def take_interruption(self):
        """Return and clear the exception that a signal handler raised during a pass, or None."""
        return self.evaluator.pop_pending_exception()

    def get_failed_evaluator(self):
        return self.evaluator

    def make_failure(self, int status, int subject):
        cdef SubjectEvaluator evaluator = self.get_failed_evaluator()
        cdef int stride = evaluator.frame.stride
        cdef Solver solver = None
        if evaluator.event_processor is not None:
            solver = evaluator.event_processor.compartments.solver
        return SubjectFailure(
            cause=<Status>status,
            subject=subject,
            record=self.get_failed_record(),
            etas=tuple([evaluator.frame.eta[eta * stride] for eta in range(self.model_data.eta_count)]),
            statement_index=evaluator.frame.statement_index,
            exit_level=evaluator.frame.exit_level,
            exit_code=evaluator.frame.exit_code,
            time=0 if solver is None else solver.failure_time,
            compartment=-1 if solver is None else solver.failure_compartment,
        )

    cdef int process_subject(self, int subject) noexcept nogil:
        return OK

    cdef int get_failed_record(self) noexcept nogil:
        return self.evaluator.invoker.record
