"""The description of a failed subject evaluation."""

from dataclasses import dataclass

from nmpy.engine.core.kernel import Status


@dataclass(frozen=True)
class SubjectFailure:
    """The cause and location of a failure. `subject`, `record` and `compartment` are 0-based."""

    cause: Status  # never OK or CANCELLED
    subject: int
    record: int
    etas: tuple[float, ...]
    statement_index: int  # this field and the next two apply to failures in model code
    exit_level: int
    exit_code: int
    time: float  # this field and the next apply to solver failures
    compartment: int
