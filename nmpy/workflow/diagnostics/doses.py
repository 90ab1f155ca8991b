"""Assignment of doses to endpoints, and the most recent dose before each record."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations, product

import numpy as np
import pandas as pd

from nmpy.data.dataset import EventItems
from nmpy.model.ir.nodes import Expression, Number, Operation, Symbol, SymbolKind, iter_symbols
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.problem import Problem
from nmpy.workflow.common.partial_evaluation import PartialEvaluator

DOSE_EVENTS = (1, 4)
TIME_AFTER_DOSE = "time after dose"

_RESETTING_STEADY_STATE = 1
_MAX_TERM_COUNT = 200

SumTerms = set[frozenset[Symbol]]  # the terms of a sum, each as the set of symbols that it reads
CompartmentGraph = Mapping[int, set[int]]  # from a compartment to its predecessors


class DoseRouting:
    """Mass flow between compartments (1-based). Inhibition by a second drug is not a mass flow."""

    def __init__(self, problem: Problem, events: EventItems) -> None:
        assert problem.kinetics is not None
        self._problem, self._kinetics = problem, problem.kinetics
        self._dosed = frozenset(events.compartment[np.isin(events.evid, DOSE_EVENTS)].tolist())
        self._inflows: dict[int, set[int]] = defaultdict(set)
        self._dependencies: dict[int, set[int]] = defaultdict(set)
        output = len(self._kinetics.compartments) + 1
        self._dependencies[output] = set(range(1, output))
        for transfer in self._kinetics.transfers:
            self._inflows[transfer.target or output].add(transfer.source)
        derivatives = _expand_derivatives(problem)
        for target, source in product(derivatives, repeat=2):
            amount = Symbol(SymbolKind.AMOUNT, "A", (Number(source),))
            dependent_terms = [term for term in derivatives[target] if amount in term]
            if dependent_terms:
                self._dependencies[target].add(source)
            # Mass is transferred where a term of the source's equation recurs in the target's.
            if any(
                amount in loss and loss <= gain for loss in derivatives[source] for gain in dependent_terms
            ):
                self._inflows[target].add(source)

    def find_source_compartments(self, compartments: frozenset[int]) -> frozenset[int]:
        """Return the dosed compartments from which mass reaches `compartments`."""
        reached = set(compartments)
        while added := _get_predecessors(self._inflows, reached) - reached:
            reached |= added
        return self._dosed & reached

    def find_drug_compartments(self, compartments: frozenset[int]) -> frozenset[int]:
        """Return the dosed compartments of the nearest drug acting on `compartments`; empty if ambiguous."""
        reached = set(compartments)
        while not self.find_source_compartments(frozenset(reached)):
            if not (added := _get_predecessors(self._dependencies, reached) - reached):
                reached = set(range(1, len(self._kinetics.compartments) + 1))
                break
            reached |= added
        drugs = [self.find_source_compartments(frozenset([compartment])) for compartment in reached]
        union = frozenset().union(*drugs)
        return union if union in drugs else frozenset()

    def find_split_compartments(self, compartments: frozenset[int]) -> frozenset[int]:
        """Return the `compartments` that split one dose by bioavailability, as F1 = FR and F2 = 1 - FR do."""
        code = self._problem.code
        evaluator = PartialEvaluator(code.pk, {})
        names = {number: self._kinetics.compartments[number - 1].bioavailability for number in compartments}
        split: set[int] = set()
        for pair in combinations(filter(names.get, compartments), 2):
            first, second = (str(names[number]) for number in pair)
            definitions = {
                statement.value
                for statement in iter_assignments(code.pk)
                if statement.target.name in (first, second)
            }
            definitions -= {Symbol(SymbolKind.VARIABLE, first), Symbol(SymbolKind.VARIABLE, second)}
            shared_inputs = evaluator.get_variable(first).inputs & evaluator.get_variable(second).inputs
            fractions = [evaluator.get_variable(name).constant or 0 for name in (first, second)]
            if (shared_inputs and len(definitions) > 1) or (all(fractions) and np.isclose(sum(fractions), 1)):
                split.update(pair)
        return frozenset(split)


def find_last_doses(
    events: EventItems, frame: pd.DataFrame, compartments: frozenset[int], split: frozenset[int]
) -> pd.DataFrame:
    """Return the last dose into `compartments` for each record of `frame`. Simultaneous doses are summed.

    Each compartment in `split` lists the full amount of one dose, which is counted once. `bolus compartment`
    is NaN unless the entire dose is a bolus into one compartment. `dose number` counts a subject's dose times
    from 1.
    """
    doses = _list_doses(events, frame, compartments)
    is_new_time = doses[["occasion", "time"]].diff().ne(0).any(axis=1)
    groups = (is_new_time | (doses["steady state"] == _RESETTING_STEADY_STATE)).cumsum()
    is_split = doses["compartment"].isin(split)
    split_totals = doses["amount"].where(is_split, 0).groupby([groups, doses["compartment"]]).cumsum()
    other_totals = doses["amount"].mask(is_split, 0).groupby(groups).cumsum()
    targets = doses["compartment"].where(doses["rate"] == 0, -1).groupby(groups)
    summaries = {
        "dose time": doses["time"],
        "last dose": other_totals + split_totals.groupby(groups).cummax(),
        "dose number": is_new_time.groupby(doses["subject"]).cumsum(),
        "steady state": doses["steady state"].groupby(groups).cummax(),
        "bolus compartment": targets.cummax().where(targets.cummin() == targets.cummax(), -1),
    }
    keys = ["occasion", "time", "order"]
    records = pd.DataFrame({"occasion": frame["occasion"], "time": events.time, "order": frame.index})
    timeline = pd.concat([doses[keys].assign(**summaries), records], keys=["dose", "record"])
    timeline = timeline.sort_values(keys, kind="stable")
    last_doses = pd.DataFrame(
        timeline.groupby("occasion")[list(summaries)].ffill().loc["record"]
    ).sort_index()
    last_doses["bolus compartment"] = last_doses["bolus compartment"].where(
        last_doses["bolus compartment"] > 0
    )
    last_doses[TIME_AFTER_DOSE] = events.time - last_doses.pop("dose time")
    return last_doses.astype(float)


def _list_doses(events: EventItems, frame: pd.DataFrame, compartments: frozenset[int]) -> pd.DataFrame:
    """Return the doses in time order, with ADDL expanded. An ADDL dose sorts after records at its time."""
    records = frame[["subject", "occasion"]].assign(
        time=events.time,
        order=frame.index.astype(float),
        amount=events.amount,
        rate=events.rate,
        compartment=events.compartment,
        **{"steady state": events.steady_state},
    )
    is_dose = np.isin(events.evid, DOSE_EVENTS) & np.isin(events.compartment, list(compartments))
    series = np.flatnonzero(is_dose & (events.additional > 0))
    remaining = (records.groupby("occasion")["time"].transform("max") - events.time).to_numpy()[series]
    counts = np.minimum(events.additional[series], np.ceil(remaining / events.interval[series]))
    added = records.loc[np.repeat(series, counts.astype(np.intp))]
    offsets = (added.groupby(level=0).cumcount() + 1).to_numpy() * events.interval[added.index]
    added = added.assign(time=added["time"] + offsets, order=np.inf, **{"steady state": 0})
    doses = pd.concat([records[is_dose], added])
    return doses.sort_values(["occasion", "time", "order"], kind="stable", ignore_index=True)


def _get_predecessors(graph: CompartmentGraph, compartments: set[int]) -> set[int]:
    return {source for target in compartments for source in graph.get(target, ())}


def _expand_derivatives(problem: Problem) -> dict[int, SumTerms]:
    """Return the terms of each DADT(n) over all branches, with the variables of $DES substituted."""
    variables: dict[Symbol, SumTerms] = {}
    for statement in iter_assignments(problem.code.des):
        terms = _expand_terms(statement.value, variables)
        variables[statement.target] = variables.get(statement.target, set()) | terms
    return {
        int(symbol.indices[0].value): terms
        for symbol, terms in variables.items()
        if symbol.name == "DADT" and isinstance(symbol.indices[0], Number)
    }


def _expand_terms(expression: Expression, variables: Mapping[Symbol, SumTerms]) -> SumTerms:
    if not isinstance(expression, Operation):
        terms = {frozenset(iter_symbols(expression))}
        return variables.get(expression, terms) if isinstance(expression, Symbol) else terms
    operands = [_expand_terms(operand, variables) for operand in expression.operands]
    if expression.name in ("+", "-", "NEG"):
        return set().union(*operands)
    if expression.name == "/":
        operands[-1] = {frozenset().union(*operands[-1])}
    if expression.name in ("*", "/") and np.prod(list(map(len, operands))) <= _MAX_TERM_COUNT:
        return {frozenset().union(*factors) for factors in product(*operands)}
    return {frozenset().union(*(term for operand in operands for term in operand))}
