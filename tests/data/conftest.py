from dataclasses import replace

import pytest

from nmpy.common.errors import InputError
from nmpy.control.data_spec import RESERVED_LABELS, DataSpec, InputItem, InputSpec, RowFilter
from nmpy.data import CompartmentRules, DataRequirements, read_dataset

# A depot and a central compartment, as ADVAN2 has them, with D1 and R2 in the code.
ORAL = CompartmentRules(2, 1, 2, frozenset({1, 2}), frozenset({1}), frozenset({2}), frozenset({1}))


def _parse_item(word):
    names = word.split("=")
    dropped = "DROP" in names
    names = sorted((name for name in names if name != "DROP"), key=lambda name: name not in RESERVED_LABELS)
    return InputItem(names[0] if names else "", names[1] if len(names) > 1 else None, dropped)


def _parse_filters(kind, conditions, items):
    labels = [item.label for item in items]
    for condition in conditions:
        label, operator, value = condition.split(".", 2)
        yield RowFilter(labels.index(label), operator, value, f"{kind}=({condition})")


@pytest.fixture(scope="module")
def read_data(tmp_path_factory):
    """read_data("ID TIME DV", text, ...): other keywords are fields of DataRequirements or DataSpec."""
    directory = tmp_path_factory.mktemp("data")

    def read_data(
        labels, content, *, code="", rules=None, ignore=(), accept=(), previous=None, frame=None, **options
    ):
        (directory / "d.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        items = tuple(map(_parse_item, labels.split()))
        if rules is None:
            rules = ORAL if "AMT" in labels else False
        elif rules:
            rules = replace(ORAL, **rules)
        flag_names = ("single_subject", "fitted", "record_usage", "requires_dv")
        flags = {name: options.pop(name) for name in flag_names if name in options}
        requirements = DataRequirements(frozenset(code.split()), frozenset(), rules or None, **flags)
        spec = DataSpec(
            options.pop("file", "d.csv"),
            ignore=tuple(_parse_filters("IGNORE", ignore, items)),
            accept=tuple(_parse_filters("ACCEPT", accept, items)),
            **options,
        )
        input_spec = InputSpec(items, has_l1_label="L1" in labels)
        return read_dataset(input_spec, spec, requirements, directory, previous=previous, frame=frame)

    return read_data


@pytest.fixture(scope="module")
def collect_errors(read_data):
    """The errors that `read_data` raises, each as "line: message"."""

    def collect_errors(*arguments, **keywords):
        with pytest.raises(InputError) as caught:
            read_data(*arguments, **keywords)
        return [
            f"{error.position.line if error.position else 0}: {error.message}"
            for error in caught.value.diagnostics
        ]

    return collect_errors
