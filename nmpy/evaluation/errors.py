"""The exception that rejects a trial point."""

from nmpy.engine.core.failure import SubjectFailure
from nmpy.engine.core.kernel import Status
from nmpy.engine.core.parameter_set import ParameterSet

_FATAL_EXIT_LEVEL = 2  # EXIT 2 ends the run


class ModelEvaluationError(Exception):
    """The model cannot be evaluated: either `failure` at `parameter_set`, or the message `cause`."""

    def __init__(
        self,
        failure: SubjectFailure | None = None,
        parameter_set: ParameterSet | None = None,
        cause: str = "",
    ) -> None:
        self.failure, self.parameter_set, self.cause = failure, parameter_set, cause

    @property
    def is_fatal(self) -> bool:
        failure = self.failure
        return (
            failure is not None and failure.cause is Status.EXITED and failure.exit_level == _FATAL_EXIT_LEVEL
        )
