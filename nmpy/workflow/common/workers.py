"""Mapping of a fit function over tasks: in this process, in local worker processes or on a Dask cluster."""

import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from typing import Any

from threadpoolctl import threadpool_limits

from nmpy import __version__
from nmpy.common.errors import Diagnostic, InputError, RunError
from nmpy.workflow.common.refits import RefitResult

FitFunction = Callable[[Any], RefitResult]
# Yields (task index, result) in order of completion.
TaskMapper = Callable[[Sequence[Any]], Iterator[tuple[int, RefitResult]]]

MAX_WORKER_COUNT = 1024
_IDLE_TIMEOUT_SECONDS = 60  # so that workers exit if the parent process is killed
_RESUME_HINT = "Run the same command again to resume."


def check_workers(workers: int | None, scheduler: str | None) -> None:
    """Raise InputError if `workers` is out of range or is combined with `scheduler`."""
    if workers is not None and scheduler:
        raise InputError(Diagnostic("give either workers or a scheduler: a cluster has its own workers"))
    if workers is not None and not 1 <= workers <= MAX_WORKER_COUNT:
        raise InputError(Diagnostic(f"workers must be from 1 to {MAX_WORKER_COUNT}, not {workers}"))


def open_task_mapper(
    fit: FitFunction, workers: int | None, scheduler: str | None
) -> AbstractContextManager[TaskMapper]:
    """Return a context manager for a TaskMapper. It raises RunError if a worker or the cluster fails.

    `fit` is pickled with its data, so the workers need no shared file system.
    """
    if scheduler:
        return _open_cluster_mapper(fit, scheduler)
    return _open_serial_mapper(fit) if workers == 1 else _open_process_pool_mapper(fit, workers)


@contextmanager
def _open_serial_mapper(fit: FitFunction) -> Iterator[TaskMapper]:
    with threadpool_limits(1, "blas"):
        yield lambda tasks: enumerate(map(fit, tasks))


@contextmanager
def _open_process_pool_mapper(fit: FitFunction, workers: int | None) -> Iterator[TaskMapper]:
    """Use loky, whose processes, unlike those of multiprocessing, do not re-execute the user's script."""
    import loky

    pool = loky.ProcessPoolExecutor(
        workers or loky.cpu_count(),
        timeout=_IDLE_TIMEOUT_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env=dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    )
    try:
        yield partial(_submit_tasks, pool.submit, pickle.dumps(fit))
    except loky.BrokenProcessPool:
        hint = f"It may have run out of memory; reduce workers. {_RESUME_HINT}"
        raise RunError(Diagnostic("a worker process died", hint=hint)) from None
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _open_cluster_mapper(fit: FitFunction, address: str) -> Iterator[TaskMapper]:
    try:
        import distributed
    except ImportError:
        raise InputError(Diagnostic("a scheduler needs Dask", hint="pip install distributed")) from None
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(Diagnostic(f"cannot reach the Dask scheduler {address}: {error}")) from None
    with client:
        # As a task result, it is transferred once, and recomputed if the worker that stores it fails.
        pickled_fit = client.submit(bytes, pickle.dumps(fit), pure=False)
        try:
            yield partial(_submit_tasks, client.get_executor(pure=False).submit, pickled_fit)
        except (distributed.KilledWorker, distributed.CancelledError, ImportError) as error:
            hint = f"Each worker needs nmpy {__version__} and a C compiler. {_RESUME_HINT}"
            raise RunError(Diagnostic(f"the cluster at {address} failed: {error!r}", hint=hint)) from None


def _submit_tasks(
    submit: Callable[..., Future[RefitResult]], pickled_fit: object, tasks: Sequence[Any]
) -> Iterator[tuple[int, RefitResult]]:
    indices = {submit(_run_task, __version__, pickled_fit, task): index for index, task in enumerate(tasks)}
    return ((indices[future], future.result()) for future in as_completed(indices))


def _run_task(version: str, pickled_fit: bytes, task: object) -> RefitResult:
    if version != __version__:
        raise RunError(Diagnostic(f"a worker has nmpy {__version__}, not {version}"))
    return _load_fit_function(pickled_fit)(task)


@lru_cache(maxsize=1)
def _load_fit_function(pickled_fit: bytes) -> FitFunction:
    fit: FitFunction = pickle.loads(pickled_fit)
    return fit
