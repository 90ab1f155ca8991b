"""The ADVANs with predefined compartments, and the rate constants that each TRANS derives for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from nmpy.model.ir.nodes import Assign, Block, Expression, Number, Operation, Symbol, SymbolKind
from nmpy.model.kinetics.compartments import Compartment, Transfer

GENERAL_LINEAR = frozenset({5, 7})
GENERAL_NONLINEAR = frozenset({6, 8, 9, 13, 14, 15})
DELAY_DIFFERENTIAL = frozenset({16, 17, 18})
MICHAELIS_MENTEN = 10

ParameterResolver = Callable[[str], Expression]  # gives the $PK variable of a basic parameter
_Rates = tuple[Expression, list[tuple[Expression, Expression]]]  # elimination; to and from each peripheral


@dataclass(frozen=True)
class MammillaryModel:
    """A central compartment with peripheral compartments and an optional depot. Numbers are 1-based."""

    has_depot: bool
    peripheral_count: int
    translators: tuple[int, ...]

    @property
    def central(self) -> int:
        return 1 + self.has_depot

    @property
    def peripherals(self) -> range:
        return range(self.central + 1, self.central + 1 + self.peripheral_count)

    @property
    def compartments(self) -> tuple[Compartment, ...]:
        names = {1: ["PERIPH."], 2: ["PERIPH. 1", "PERIPH. 2"]}.get(self.peripheral_count, [])
        depot = [Compartment("DEPOT", initially_on=False)] if self.has_depot else []
        return (*depot, *(Compartment(name, may_turn_off=False) for name in ["CENTRAL", *names]))

    def build_transfers(self, trans: int, parameter: ParameterResolver) -> tuple[Transfer, ...]:
        """Return the first-order transfers under TRANS number `trans`, which must be in `translators`."""
        elimination, exchanges = _TRANSLATORS[trans](self, parameter)
        flows = [Transfer(1, 2, parameter("KA"))] if self.has_depot else []
        flows.append(Transfer(self.central, 0, elimination))
        for peripheral, (outflow_rate, return_rate) in zip(self.peripherals, exchanges, strict=True):
            flows += [
                Transfer(self.central, peripheral, outflow_rate),
                Transfer(peripheral, self.central, return_rate),
            ]
        return tuple(flows)


MAMMILLARY_MODELS = {
    1: MammillaryModel(False, 0, (1, 2)),
    2: MammillaryModel(True, 0, (1, 2)),
    3: MammillaryModel(False, 1, (1, 3, 4, 5, 6)),
    4: MammillaryModel(True, 1, (1, 3, 4, 5, 6)),
    MICHAELIS_MENTEN: MammillaryModel(False, 0, (1,)),
    11: MammillaryModel(False, 2, (1, 4, 6)),
    12: MammillaryModel(True, 2, (1, 4, 6)),
}


def build_michaelis_menten_equation(parameter: ParameterResolver) -> Block:
    """Return the differential equation of ADVAN10, in which KM is an amount."""
    first = (Number(1.0),)
    amount = Symbol(SymbolKind.AMOUNT, "A", first)
    elimination_rate = _build_quotient(
        _build_product(parameter("VM"), amount), _build_sum(parameter("KM"), amount)
    )
    return (Assign(Symbol(SymbolKind.VARIABLE, "DADT", first), Operation("NEG", (elimination_rate,))),)


def _build_trans1_rates(model: MammillaryModel, parameter: ParameterResolver) -> _Rates:
    central = model.central
    return parameter("K"), [
        (parameter(f"K{central}{n}"), parameter(f"K{n}{central}")) for n in model.peripherals
    ]


def _build_trans2_rates(model: MammillaryModel, parameter: ParameterResolver) -> _Rates:
    return _build_quotient(parameter("CL"), parameter("V")), []


def _build_trans3_rates(model: MammillaryModel, parameter: ParameterResolver) -> _Rates:
    return _build_quotient(parameter("CL"), parameter("V")), [
        (
            _build_quotient(parameter("Q"), parameter("V")),
            _build_quotient(parameter("Q"), _build_difference(parameter("VSS"), parameter("V"))),
        )
    ]


def _build_trans4_rates(model: MammillaryModel, parameter: ParameterResolver) -> _Rates:
    volume = parameter(f"V{model.central}")
    flows = {n: parameter("Q" if model.peripheral_count == 1 else f"Q{n}") for n in model.peripherals}
    return _build_quotient(parameter("CL"), volume), [
        (_build_quotient(q, volume), _build_quotient(q, parameter(f"V{n}"))) for n, q in flows.items()
    ]


def _build_trans5_rates(model: MammillaryModel, parameter: ParameterResolver) -> _Rates:
    return_rate = _build_quotient(
        _build_sum(_build_product(parameter("AOB"), parameter("BETA")), parameter("ALPHA")),
        _build_sum(parameter("AOB"), Number(1.0)),
    )
    return _convert_exponents_to_rates([parameter("ALPHA"), parameter("BETA")], [return_rate])


def _build_trans6_rates(model: MammillaryModel, parameter: ParameterResolver) -> _Rates:
    exponents = [parameter(name) for name in ("ALPHA", "BETA", "GAMMA")[: model.peripheral_count + 1]]
    return _convert_exponents_to_rates(
        exponents, [parameter(f"K{n}{model.central}") for n in model.peripherals]
    )


def _convert_exponents_to_rates(exponents: list[Expression], return_rates: list[Expression]) -> _Rates:
    """Derive the rate constants from the polynomial Π(λ-x), evaluated at 0 and at each return rate b.

    K = Πλ / Πb, and the rate to peripheral j is -Π(λ-bj) / (bj Π(bi-bj)), over the other peripherals i.
    """
    exchanges: list[tuple[Expression, Expression]] = []
    for j, return_rate in enumerate(return_rates):
        differences = [
            _build_difference(other, return_rate) for i, other in enumerate(return_rates) if i != j
        ]
        ratio = _build_quotient(
            _build_product(*(_build_difference(exponent, return_rate) for exponent in exponents)),
            _build_product(return_rate, *differences),
        )
        exchanges.append((Operation("NEG", (ratio,)), return_rate))
    return _build_quotient(_build_product(*exponents), _build_product(*return_rates)), exchanges


def _build_sum(left: Expression, right: Expression) -> Expression:
    return Operation("+", (left, right))


def _build_difference(left: Expression, right: Expression) -> Expression:
    return Operation("-", (left, right))


def _build_product(*factors: Expression) -> Expression:
    return reduce(lambda left, right: Operation("*", (left, right)), factors)


def _build_quotient(left: Expression, right: Expression) -> Expression:
    return Operation("/", (left, right))


_TRANSLATORS = {
    1: _build_trans1_rates,
    2: _build_trans2_rates,
    3: _build_trans3_rates,
    4: _build_trans4_rates,
    5: _build_trans5_rates,
    6: _build_trans6_rates,
}
