"""nmpy scm"""

import argparse

from nmpy.cli.diagnostics_common import show_progress
from nmpy.cli.selection_common import add_refit_arguments, extract_workflow_options, print_and_save_tables
from nmpy.workflow.editing.covariate_effects import CONTINUOUS_FORMS
from nmpy.workflow.selection.scm.api import scm


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_refit_arguments(parser)
    add = parser.add_argument_group("the search", argument_default=argparse.SUPPRESS).add_argument
    add("--parameters", required=True, metavar="CL,V", help="the variables that covariates may multiply")
    add("--covariates", metavar="WT,APGR", help="data items; one with two values is categorical")
    add("--categorical", metavar="RACE", help="covariates whose values are categories")
    add("--cuts", type=parse_assignments, metavar="APGR=2", help="test APGR <= 2 against the rest")
    add(
        "--allometric", type=parse_exponents, metavar="CL:WT=0.75,V:WT=1", help="fixed powers, in every model"
    )
    add("--forms", type=lambda text: text.lower().split(","), help=f"default: {','.join(CONTINUOUS_FORMS)}")
    add("--forward", type=float, metavar="P", help="the p-value to enter (default: 0.05)")
    add("--backward", type=float, metavar="P", help="the p-value to stay (default: 0.01)")
    add(
        "--model", metavar="NEW.ctl", help="where the chosen model goes (default: run1_scm.ctl, for run1.ctl)"
    )


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    result = scm(progress=show_progress, **extract_workflow_options(arguments))
    tests = result.tables["steps"]
    accepted_steps = tests[tests["decision"] != ""].drop(columns=["direction", "status"])
    print_and_save_tables(
        result, {"Steps taken": accepted_steps, "Chosen effects": result.tables["effects"]}, arguments.html
    )
    return 0


def parse_assignments(text: str) -> dict[str, float]:
    """Parse NAME=VALUE pairs, separated by commas, into values by upper-case name."""
    assignments = [word.replace("<=", "=").split("=") for word in text.upper().split(",")]
    values = {name.strip(): float(value) for name, value in assignments}
    if len(values) < len(assignments):
        raise argparse.ArgumentTypeError(f"{text} gives one name two values")
    return values


def parse_exponents(text: str) -> dict[tuple[str, str], float]:
    """Parse PARAMETER:COVARIATE=VALUE pairs into exponents by (parameter, covariate)."""
    pairs = ((name.split(":"), value) for name, value in parse_assignments(text).items())
    return {(parameter, covariate): value for (parameter, covariate), value in pairs}
