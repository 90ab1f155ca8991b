"""Resolves the item names of $TABLE and $SCATTERPLOT."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from nmpy.common.errors import InputError
from nmpy.control.input_errors import ErrorCollector, format_spelling_hint, make_input_error
from nmpy.control.input_record import LABEL_PATTERN, list_input_labels
from nmpy.control.options import (
    OptionSpec,
    OptionValueKind,
    ParsedOption,
    find_option,
    parse_option_terms,
    pop_equals_sign,
)
from nmpy.control.records import ControlRecord
from nmpy.control.terms import RecordTerm, split_terms
from nmpy.model.problem import Problem
from nmpy.model.semantic.context import CheckedModel
from nmpy.model.steps import RESIDUAL_ITEMS, OutputItem, OutputItemKind

MAX_ITEMS = 100_000  # in all the tables and plots of a problem

_NUMBER = "[0-9]{1,9}"
_ELEMENT = re.compile(rf"(\w+)\(({_NUMBER}(?:,{_NUMBER})*)\)")
_ETA = re.compile(rf"ETA?({_NUMBER})|ETA\(({_NUMBER})\)")
_ETA_RANGE = re.compile(rf"({_NUMBER}|LAST)(?:(?::|TO)({_NUMBER}|LAST))?(?:BY([-+]?[1-9][0-9]{{0,8}}))?")
_DERIVATIVE = re.compile(r"(G|H)H?([0-9]{1,3})1")
_COMMON = re.compile(rf":({_NUMBER})")
_UNREPORTED_ARRAYS = ("THETA", "EPS", "ERR", "A", "DADT")


class OutputItemResolver:
    """Maps names to one problem's output items, and accumulates the synonyms that its records define."""

    def __init__(
        self,
        problem: Problem,
        model: CheckedModel,
        eta_names: Mapping[str, int],
        spellings: Mapping[str, str],
    ) -> None:
        """`spellings` maps upper-case names to their spelling in the code."""
        self._no_sub, self._spellings = problem.no_sub, spellings
        self._columns = list_input_labels(problem.input)
        self._arrays = {name: shape for name, shape in model.code.arrays if name != "DADT"}
        # With $MSFI, only the code says how many random effects there are.
        self._eta_count = problem.eta_count or max(model.etas, default=0)
        self._eps_count = problem.eps_count or max(model.epsilons, default=0)
        self._replacements = {f"ETA({name})": f"ETA({number})" for name, number in eta_names.items()}
        self._replacements |= model.replacements
        self._items_by_name = _index_items_by_name(problem, model.variables - dict(model.code.arrays).keys())
        self._synonyms: dict[OutputItem, str] = {}
        self._resolved_count = 0

    def parse_record(
        self, record: ControlRecord, options: Sequence[OptionSpec], errors: ErrorCollector
    ) -> list[ParsedOption]:
        """Return the options and operands of `record`. Invalid options are added to `errors`."""
        terms = list(self._merge_item_terms(split_terms(record), options))
        valued_offsets = {term.start for term, following in pairwise(terms) if following.text == "="}

        def is_operand(term: RecordTerm) -> bool:
            return term.start not in valued_offsets and not self._match_option(
                term.word, options, has_value=False
            )

        return parse_option_terms(record.name, terms, options, errors, is_operand)

    def resolve_operand(
        self, operand: RecordTerm, options: Sequence[OptionSpec], errors: ErrorCollector
    ) -> list[OutputItem]:
        """Return the items of a name, an ETA range or a parenthesised list. Errors are added to `errors`."""
        items = []
        for term in self._merge_item_terms(operand.elements, ()) if operand.is_group else [operand]:
            with errors.collect_errors():
                items += self._resolve_term(term, options)
        return items

    def label_items(
        self, items: Iterable[OutputItem], parsed_options: Sequence[ParsedOption]
    ) -> tuple[OutputItem, ...]:
        """Return `items` labelled by their synonyms and, unless NOSUB=1, by the code's ETA aliases."""
        no_sub = {parsed_option.name: parsed_option.number for parsed_option in parsed_options}.get(
            "NOSUB", self._no_sub
        )
        names = {key: name for name, key in self._replacements.items() if no_sub != 1 and _ETA.fullmatch(key)}
        return tuple(
            replace(item, label=self._synonyms.get(item) or names.get(item.key) or item.label)
            for item in items
        )

    def get_appended_items(self) -> list[OutputItem]:
        """Return DV, PRED, RES and WRES, which a table appends by default."""
        return [
            self._items_by_name["DV"],
            *(OutputItem(OutputItemKind.RESIDUAL, n, label=n) for n in ("PRED", "RES", "WRES")),
        ]

    def _match_option(
        self, word: str, options: Sequence[OptionSpec], *, has_value: bool
    ) -> OptionSpec | None:
        """Return option `word`. An item takes precedence unless `word` is in full and `has_value` fits."""
        option = find_option(word, options)
        if option and has_value != (option.value_kind is OptionValueKind.NONE) and word in option.spellings:
            return option
        return (
            None
            if self._find_item(word) or (option and has_value and option.value_kind is OptionValueKind.NONE)
            else option
        )

    def _merge_item_terms(
        self, terms: Sequence[RecordTerm], options: Sequence[OptionSpec]
    ) -> Iterator[RecordTerm]:
        """Yield `terms`, merging the parts of ETA(1) and of NAME=COM(1) into single terms."""
        remaining = deque(terms)
        while remaining:
            term = self._take_name(remaining)
            if len(remaining) < 2 or remaining[0].text != "=":
                yield term
            elif self._match_option(term.word, options, has_value=True):
                yield from (term, remaining.popleft(), remaining.popleft())
            else:
                pop_equals_sign(remaining)
                yield RecordTerm(term.body, term.start, self._take_name(remaining).end)

    def _take_name(self, remaining: deque[RecordTerm]) -> RecordTerm:
        term = remaining.popleft()
        is_array = term.word in self._arrays or term.word in ("ETA", "ETAS", "COM", *_UNREPORTED_ARRAYS)
        if (
            is_array
            and remaining
            and remaining[0].is_group
            and (remaining[0].start == term.end or not self._find_item(term.word))
        ):
            return RecordTerm(term.body, term.start, remaining.popleft().end)
        return term

    def _resolve_term(self, term: RecordTerm, options: Sequence[OptionSpec]) -> list[OutputItem]:
        names = "".join(term.text.split()).split("=")
        if len(names) == 1 and names[0].upper().startswith("ETAS("):
            return [
                self._validate_item(_make_eta_item(number), term)
                for number in self._expand_eta_range(names[0][5:-1], term)
            ]
        # In G11=COM(1), G11 is a new name: it means a derivative only when nothing else fits.
        name, *synonyms = sorted(
            names, key=lambda name: (not self._find_item(name), not _parse_derivative_item(name))
        )
        item = self._find_item(name) or _parse_derivative_item(name)
        if item is None:
            raise self._make_unknown_item_error(name.upper(), term, options)
        for synonym in synonyms:
            if not LABEL_PATTERN.fullmatch(synonym.upper()) or self._find_item(synonym) not in (None, item):
                raise make_input_error(
                    f"{synonym} cannot be a synonym", term.position, "Choose a name that is not in use."
                )
            self._synonyms[item] = synonym
            self._items_by_name[synonym.upper()] = item
        return [self._validate_item(item, term)]

    def _find_item(self, written: str) -> OutputItem | None:
        name = self._replacements.get(written.upper(), written.upper())
        if item := self._items_by_name.get(name):
            return item if item.label else replace(item, label=self._spellings.get(written.upper(), written))
        if eta := _ETA.fullmatch(name):
            return _make_eta_item(int(eta[1] or eta[2]))
        element = _ELEMENT.fullmatch(f"COM({common[1]})" if (common := _COMMON.fullmatch(name)) else name)
        if not element or element[1] not in self._arrays:
            return None
        indices = tuple(map(int, element[2].split(",")))
        return OutputItem(
            OutputItemKind.VARIABLE, element[1], indices, f":{indices[0]:03}" if element[1] == "COM" else name
        )

    def _validate_item(self, item: OutputItem, term: RecordTerm) -> OutputItem:
        if item.kind is OutputItemKind.VARIABLE:
            shape = self._arrays.get(item.name, ())
        else:
            shape = (self._eps_count if item.name == "H" else self._eta_count,) * len(item.indices)
        if len(shape) != len(item.indices) or not all(
            0 < i <= n for i, n in zip(item.indices, shape, strict=True)
        ):
            name = item.label if item.kind is OutputItemKind.DERIVATIVE else item.key
            raise make_input_error(f"the model has no {name}", term.position)
        self._resolved_count += 1
        if self._resolved_count > MAX_ITEMS:
            raise make_input_error(
                f"the tables and plots of a problem name at most {MAX_ITEMS:,} items", term.position
            )
        return item

    def _expand_eta_range(self, text: str, term: RecordTerm) -> Iterator[int]:
        for part in text.upper().split(","):
            bounds = _ETA_RANGE.fullmatch(part)
            if not bounds:
                hint = "Write ETAS(1:LAST) or ETAS(1,3)."
                raise make_input_error(f"{term.text} is not a range of ETAs", term.position, hint)
            ends = bounds[1], bounds[2] or (bounds[1] if "," in text else "LAST")
            first, last = (self._eta_count if end == "LAST" else int(end) for end in ends)
            step = int(bounds[3]) if bounds[3] else (-1 if last < first else 1)
            low, high = sorted((first, last))
            if self._eta_count or "LAST" not in ends:
                yield from range(low, high + 1, step) if step > 0 else range(high, low - 1, step)

    def _make_unknown_item_error(
        self, name: str, term: RecordTerm, options: Sequence[OptionSpec]
    ) -> InputError:
        if name in self._columns:
            return make_input_error(
                f"{name} is dropped in $INPUT", term.position, "Keep it there to report it."
            )
        if name.partition("(")[0] in _UNREPORTED_ARRAYS:
            return make_input_error(
                f"{name} cannot be reported", term.position, "Assign it to a variable, and name that."
            )
        hint = format_spelling_hint(name, [*self._items_by_name, *(option.name for option in options)])
        return make_input_error(f"{name} is not a data item, a variable or an option", term.position, hint)


def _index_items_by_name(problem: Problem, variables: Iterable[str]) -> dict[str, OutputItem]:
    """Return items by name. Precedence: data items, variables, residuals. `_find_item` labels variables."""
    named = {name: OutputItem(OutputItemKind.RESIDUAL, name, label=name) for name in RESIDUAL_ITEMS}
    named |= {name: OutputItem(OutputItemKind.VARIABLE, name) for name in variables}
    if problem.kinetics:
        named |= {name: OutputItem(OutputItemKind.DATA, name, label=name) for name in ("EVID", "MDV")}
    for column in problem.input.items:
        if not column.dropped:
            item = OutputItem(OutputItemKind.DATA, column.label, label=column.spelling)
            named |= {column.label: item, column.printed_label: item}
    return named


def _make_eta_item(number: int) -> OutputItem:
    return OutputItem(OutputItemKind.ETA, "ETA", (number,), f"ETA{number}" if number < 10 else f"ET{number}")


def _parse_derivative_item(name: str) -> OutputItem | None:
    parts = _DERIVATIVE.fullmatch(name.upper())
    return OutputItem(OutputItemKind.DERIVATIVE, parts[1], (int(parts[2]),), name) if parts else None
