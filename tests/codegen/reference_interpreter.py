"""An interpreter of the IR that shares no code with the generator."""

import math
import operator
from collections import defaultdict

from nmpy.model.ir.nodes import Assign, If, Number, Return, Symbol, SymbolKind, While

SMALLZ = 2.8e-103


def clamp_to_unit(x):
    return math.copysign(1, x) if 1 < abs(x) <= 1 + 1e-8 else x


FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": math.pow,
    "NEG": operator.neg,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "AND": operator.and_,
    "OR": operator.or_,
    "NOT": operator.not_,
    "ABS": abs,
    "INT": math.trunc,
    "MIN": min,
    "MAX": max,
    "MOD": math.fmod,
    "PHI": lambda x: (1 + math.erf(x / math.sqrt(2))) / 2,
    "GAMLN": math.lgamma,
    "PLOG": lambda x: math.log(max(x, SMALLZ)),
    "PLOG10": lambda x: math.log10(max(x, SMALLZ)),
    "PEXP": lambda x: math.exp(min(x, 100)),
    "PSQRT": lambda x: math.sqrt(max(x, 0)),
    "PDZ": lambda x: 1 / (SMALLZ if abs(x) < SMALLZ else x),
    "PZR": lambda x: SMALLZ if abs(x) < SMALLZ else x,
    "PNP": lambda x: max(x, SMALLZ),
    "PHE": lambda x: min(x, 100),
    "PNG": lambda x: max(x, 0),
    "PTAN": math.tan,
    "PATAN": math.atan,
    "PASIN": lambda x: math.asin(clamp_to_unit(x)),
    "PACOS": lambda x: math.acos(clamp_to_unit(x)),
}


class ReferenceInterpreter:
    """`inputs` holds what the engine supplies, and `variables` the rest. Keys are (name, *indices)."""

    def __init__(self):
        self.inputs = defaultdict(float)
        self.variables = defaultdict(float)

    def make_key(self, symbol):
        return symbol.name, *(int(self.evaluate_expression(index)) for index in symbol.indices)

    def evaluate_expression(self, node):
        if isinstance(node, Number):
            return node.value
        if isinstance(node, Symbol):
            return (self.variables if node.kind is SymbolKind.VARIABLE else self.inputs)[self.make_key(node)]
        function = FUNCTIONS.get(node.name) or getattr(math, node.name.lower())
        return function(*map(self.evaluate_expression, node.operands))

    def run_block(self, block):
        """Return whether a RETURN was executed."""
        for statement in block:
            match statement:
                case Assign(target, value):
                    self.variables[self.make_key(target)] = self.evaluate_expression(value)
                case If(condition, then, otherwise):
                    if self.run_block(then if self.evaluate_expression(condition) else otherwise):
                        return True
                case While(condition, body):
                    while self.evaluate_expression(condition):
                        if self.run_block(body):
                            return True
                case Return():
                    return True
                case _:
                    raise NotImplementedError(statement)
        return False

    def compute_rates(self, code, kinetics):
        numbers = range(1, len(kinetics.compartments) + 1)
        for number in numbers:
            self.variables["DADT", number] = 0.0
        self.run_block(code.des)
        scale = self.variables[kinetics.time_scale,] if kinetics.time_scale else 1
        for transfer in kinetics.transfers:
            flow = self.evaluate_expression(transfer.rate) * scale * self.inputs["A", transfer.source]
            self.variables["DADT", transfer.source] -= flow
            self.variables["DADT", transfer.target] += flow
        return [self.variables["DADT", number] for number in numbers]
