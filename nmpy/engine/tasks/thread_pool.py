"""Runs subject tasks in parallel. Results do not depend on the thread count."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property
from types import TracebackType
from typing import Self

from nmpy.common.threads import get_default_thread_count
from nmpy.engine.core.failure import SubjectFailure
from nmpy.engine.core.model_data import ModelData
from nmpy.engine.tasks.subject_queue import SubjectQueue
from nmpy.engine.tasks.subject_task import SubjectTask


class ThreadPool:
    """Context manager that owns `thread_count` - 1 worker threads; the calling thread also runs a task.

    A `thread_count` of None means the default. It is looked up on first use, which takes 30 ms.
    """

    def __init__(self, thread_count: int | None) -> None:
        self._requested_count = thread_count
        self._exit_stack = ExitStack()

    @cached_property
    def thread_count(self) -> int:
        return self._requested_count or get_default_thread_count()

    @cached_property
    def _executor(self) -> ThreadPoolExecutor:
        return self._exit_stack.enter_context(ThreadPoolExecutor(max(self.thread_count - 1, 1)))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._exit_stack.close()

    def run_tasks(self, model_data: ModelData, tasks: Sequence[SubjectTask]) -> SubjectFailure | None:
        """Process all subjects, one thread per task; return the failure with the lowest subject index.

        Each task writes only its own subjects' results. An exception cancels all tasks and is re-raised.
        """
        model_data.set_cancelled(False)
        queue = SubjectQueue(0, model_data.subject_count, len(tasks))
        futures = [self._executor.submit(task.process_queue, queue) for task in tasks[1:]]
        try:
            failures = [tasks[0].process_queue(queue), *(future.result() for future in futures)]
        except BaseException:
            model_data.set_cancelled(True)
            wait(futures)
            raise
        return min(filter(None, failures), key=lambda failure: failure.subject, default=None)
