"""Finds the sites in one expression at which an ETA is added to a mu value."""

from collections.abc import Callable, Iterator, Sequence

from nmpy.model.ir.nodes import Expression, Operation, Symbol
from nmpy.model.ir.tree import (
    ONE,
    add_terms,
    divide_terms,
    make_operation,
    multiply_terms,
    negate_term,
    sum_terms,
)

SignedOperand = tuple[int, Expression]  # a term with its sign, or a factor with its exponent


class MuSiteFinder:
    """A site is `mu + ETA`, or `TV * EXP(mu + ETA)` with log|TV| added to mu; either may have more operands.

    `is_mu_operand` selects the terms and factors of mu. Of several ETAs in one sum, the first in `candidates`
    is paired with mu. `sites` accumulates the pairs (ETA, mu).
    """

    def __init__(self, is_mu_operand: Callable[[Expression], bool], candidates: Sequence[Symbol]) -> None:
        self._is_mu_operand = is_mu_operand
        self._candidates = candidates
        self.sites: list[tuple[Symbol, Expression]] = []

    def extract_sites(self, node: Expression) -> Expression:
        """Append the sites of `node` to `sites`; return an expression that reads all its other inputs."""
        if not isinstance(node, Operation):
            return node
        rest = None
        if node.name in ("+", "-"):
            rest = self._extract_site(list(_iter_terms(node, 1)), [])
        elif node.name in ("*", "/"):
            rest = self._extract_product_site(list(_iter_factors(node, 1)))
        operands = node.operands if rest is None else [operand for _, operand in rest]
        return make_operation(node.name if rest is None else "+", *map(self.extract_sites, operands))

    def _extract_product_site(self, factors: list[SignedOperand]) -> list[SignedOperand] | None:
        terms: list[SignedOperand] = []
        others: list[SignedOperand] = []
        for exponent, factor in factors:
            if isinstance(factor, Operation) and factor.name == "EXP":
                terms += _iter_terms(factor.operands[0], exponent)
            else:
                others.append((exponent, factor))
        return self._extract_site(terms, others)

    def _extract_site(
        self, terms: list[SignedOperand], factors: list[SignedOperand]
    ) -> list[SignedOperand] | None:
        """If `terms` and `factors` form a site, record it and return the operands outside it."""
        eta = next((eta for eta in self._candidates if (1, eta) in terms), None)
        mu_terms = [(sign, term) for sign, term in terms if self._is_mu_operand(term)]
        mu_factors = [(exponent, factor) for exponent, factor in factors if self._is_mu_operand(factor)]
        if eta is None or not (mu_terms or mu_factors):
            return None
        term_sum = sum_terms(term if sign > 0 else negate_term(term) for sign, term in mu_terms)
        product: Expression = ONE
        for exponent, factor in mu_factors:
            product = (multiply_terms if exponent > 0 else divide_terms)(product, factor)
        self.sites.append(
            (
                eta,
                add_terms(term_sum, make_operation("LOG", make_operation("ABS", product)))
                if mu_factors
                else term_sum,
            )
        )
        rest = [operand for operand in terms + factors if not self._is_mu_operand(operand[1])]
        rest.remove((1, eta))
        return rest


def _iter_terms(node: Expression, sign: int) -> Iterator[SignedOperand]:
    match node:
        case Operation("+" | "-" as name, (left, right)):
            yield from _iter_terms(left, sign)
            yield from _iter_terms(right, sign if name == "+" else -sign)
        case Operation("NEG", (operand,)):
            yield from _iter_terms(operand, -sign)
        case _:
            yield sign, node


def _iter_factors(node: Expression, exponent: int) -> Iterator[SignedOperand]:
    """Signs are dropped, because mu depends only on the magnitude of the product."""
    match node:
        case Operation("*" | "/" as name, (left, right)):
            yield from _iter_factors(left, exponent)
            yield from _iter_factors(right, exponent if name == "*" else -exponent)
        case Operation("NEG", (operand,)):
            yield from _iter_factors(operand, exponent)
        case _:
            yield exponent, node
