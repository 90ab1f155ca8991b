"""The labels of a run's parameters, parsed even if nmpy cannot run the model."""

from contextlib import suppress
from pathlib import Path

from nmpy.common.errors import InputError
from nmpy.control.input_errors import ErrorCollector
from nmpy.control.stream import split_problems
from nmpy.model.records.thetas import read_thetas
from nmpy.model.records.variances import read_variances
from nmpy.results.parameters import map_names_to_labels


def parse_parameter_labels(listing: Path, control_text: str) -> dict[int, dict[str, str]]:
    """Return the labels by problem number and parameter name. Invalid records give no labels."""
    labels = {}
    with suppress(InputError):
        for number, records in enumerate(split_problems(listing, control_text, ErrorCollector()), 1):
            omegas, sigmas = (
                read_variances(records.find_records(name)).values for name in ("OMEGA", "SIGMA")
            )
            labels[number] = map_names_to_labels(
                read_thetas(records.find_records("THETA")).values, omegas, sigmas
            )
    return labels
