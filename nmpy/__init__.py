"""nmpy fits population drug models from NONMEM control streams. It is independent of NONMEM and ICON."""

import importlib
from typing import TYPE_CHECKING

from nmpy.common.errors import InputError, NmpyError, RunError

if TYPE_CHECKING:
    from nmpy.api import read, run
    from nmpy.results.estimation import Status
    from nmpy.results.run import RunResult
    from nmpy.workflow.diagnostics.explore.api import explore
    from nmpy.workflow.diagnostics.report.api import report
    from nmpy.workflow.diagnostics.validate.api import validate
    from nmpy.workflow.diagnostics.vpc.api import vpc
    from nmpy.workflow.selection.compare import compare
    from nmpy.workflow.selection.scm.api import scm
    from nmpy.workflow.uncertainty.bootstrap import bootstrap

__version__ = "0.1.0.dev0"
__all__ = ["InputError", "NmpyError", "RunError", "RunResult", "Status", "read", "run"]
__all__ += ["explore", "report", "validate", "vpc"]
__all__ += ["bootstrap", "compare", "scm"]

# Imported when first used, so that the command starts without NumPy and pandas.
_EXPORT_MODULES = {"read": "api", "run": "api", "RunResult": "results.run", "Status": "results.estimation"}
_EXPORT_MODULES |= {
    name: f"workflow.diagnostics.{name}.api" for name in ("explore", "report", "validate", "vpc")
}
_EXPORT_MODULES |= {"compare": "workflow.selection.compare", "scm": "workflow.selection.scm.api"}
_EXPORT_MODULES |= {"bootstrap": "workflow.uncertainty.bootstrap"}


def __getattr__(name: str) -> object:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'nmpy' has no attribute '{name}'")
    return getattr(importlib.import_module(f"nmpy.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
