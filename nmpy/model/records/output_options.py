"""Readers of $DEFAULT and $FORMAT, and the output labels of parameters and variables."""

import re
from dataclasses import replace

from nmpy.control import option_tables
from nmpy.control.input_errors import ErrorCollector
from nmpy.control.options import make_unsupported_error, parse_options
from nmpy.control.stream import ProblemRecords
from nmpy.model.parameters import ProblemParameters
from nmpy.model.problem import Problem
from nmpy.model.semantic.context import CheckedModel

_MIN_LISTING_DIGITS = 3


def apply_output_options(
    problem: Problem, source: ProblemRecords, previous: Problem | None, errors: ErrorCollector
) -> Problem:
    """Return `problem` with its $DEFAULT and $FORMAT options, which later problems inherit."""
    if previous:
        problem = replace(problem, no_sub=previous.no_sub, listing_digits=previous.listing_digits)
    for record in source.find_records("DEFAULT"):
        for option in parse_options(record, option_tables.DEFAULT, errors):
            problem = replace(problem, no_sub=int(option.number))
    for record in source.find_records("FORMAT"):
        for option in parse_options(record, option_tables.FORMAT, errors):
            if option.number < _MIN_LISTING_DIGITS:
                errors.add_exception(
                    make_unsupported_error(f"$FORMAT FMTN={option.text}", option.position, "Write 3 to 23.")
                )
            problem = replace(problem, listing_digits=int(option.number))
    return problem


def find_aliases(parameters: ProblemParameters, model: CheckedModel) -> tuple[tuple[str, str], ...]:
    """Return `Problem.aliases`, from the labels of initial estimates and $ABBREVIATED REPLACE."""
    names = {"THETA": parameters.thetas.names, "ETA": parameters.omegas.names, "EPS": parameters.sigmas.names}
    aliases = {
        f"{array}({number})": f"{array}({name})"
        for array, numbers in names.items()
        for name, number in numbers.items()
    }
    for alias, target in model.replacements.items():
        if re.fullmatch(r"(THETA|ETA|EPS)\(\d+\)", target):
            aliases[target] = alias
    return tuple(aliases.items())


def find_spellings(source: ProblemRecords) -> dict[str, str]:
    """Map upper-case names to their first spelling in the code, which is a variable's label in tables."""
    lines = (
        line.text
        for record in source.find_records("PK", "DES", "ERROR", "PRED", "MIX")
        for line in record.lines
    )
    return {word.upper(): word for word in reversed(re.findall(r"\w+", "\n".join(lines)))}
