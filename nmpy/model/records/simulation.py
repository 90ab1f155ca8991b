"""Reader of $SIMULATION."""

from nmpy.control import numbers, option_tables
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import find_last_option, make_unsupported_error, parse_option_terms, parse_options
from nmpy.control.records import ControlRecord
from nmpy.control.terms import RecordTerm
from nmpy.model.records.estimation import parse_ranmethod
from nmpy.model.steps import RandomSourceSpec, Simulation

_MAX_SEED = 2**31 - 1
_DEFAULT_GENERATOR = "4"


def read_simulation(record: ControlRecord) -> Simulation | None:
    """Return the simulation step, or None if it is OMITTED. Raises InputError for an invalid record."""
    errors = ErrorCollector()
    options = parse_options(record, option_tables.SIMULATION, errors, lambda term: term.is_group)
    options_by_name = {option.name: option for option in options}
    sources = []
    for group in (option.term for option in options if not option.name):
        with errors.collect_errors():
            sources.append(_parse_random_source(group))
    errors.raise_errors()
    if "OMITTED" in options_by_name:
        return None
    if not sources:
        raise make_input_error(
            "$SIMULATION needs a seed", record.position, "Write one in parentheses, such as (12345)."
        )
    eps_source = int(options_by_name["SOURCE_EPS"].number) if "SOURCE_EPS" in options_by_name else 1
    if eps_source > 1 and (eps_source > len(sources) or sources[eps_source - 1].uniform):
        raise make_input_error(
            "SOURCE_EPS must be the number of a NORMAL source", options_by_name["SOURCE_EPS"].position
        )
    if (
        "RANMETHOD" in options_by_name
        and (method := parse_ranmethod(options_by_name["RANMETHOD"])) != _DEFAULT_GENERATOR
    ):
        hint = "Remove it to use the default generator, 4, whose numbers are NONMEM's for the same seeds."
        raise make_unsupported_error(
            f"$SIMULATION RANMETHOD={method}", options_by_name["RANMETHOD"].position, hint
        )
    return Simulation(
        tuple(sources),
        subproblems=int(options_by_name["SUBPROBLEMS"].number) if "SUBPROBLEMS" in options_by_name else 0,
        only="ONLYSIMULATION" in options_by_name,
        prediction=find_last_option(options, "PREDICTION", "NOPREDICTION") != "NOPREDICTION",
        true_values=options_by_name["TRUE"].text if "TRUE" in options_by_name else "INITIAL",
        eps_source=eps_source,
        rewind=find_last_option(options, "REWIND", "NOREWIND") == "REWIND",
        position=record.position,
    )


def _parse_random_source(group: RecordTerm) -> RandomSourceSpec:
    errors = ErrorCollector()
    options = parse_option_terms(
        "SIMULATION",
        group.elements,
        option_tables.RANDOM_SOURCE,
        errors,
        lambda term: not term.text[0].isalpha(),
    )
    errors.raise_errors()
    seeds = [
        numbers.parse_integer(option.text, option.position, "a seed", -1, _MAX_SEED)
        for option in options
        if not option.name
    ]
    if len(seeds) not in (1, 2):
        raise make_input_error("a random source has one or two seeds", group.position)
    return RandomSourceSpec(
        seeds[0],
        second_seed=sum(seeds[1:]),
        uniform=find_last_option(options, "NORMAL", "UNIFORM") == "UNIFORM",
        new=any(option.name == "NEW" for option in options),
    )
