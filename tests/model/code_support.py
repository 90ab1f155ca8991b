"""Building a model from a fragment of a control stream, and evaluating its trees."""

import math
import operator
from pathlib import Path

from nmpy.control.input_errors import ErrorCollector
from nmpy.control.input_record import read_input_record
from nmpy.control.stream import split_problems
from nmpy.model.ir.nodes import Assign, If, Number, Symbol, While
from nmpy.model.semantic.model_builder import CODE_RECORDS, CodeContext, build_model

HEADER = "$PROBLEM\n$INPUT ID TIME DOSE=AMT DV WT OCC SEX=DROP CALL\n"
COUNTS = {"theta_count": 4, "eta_count": 3, "eps_count": 2}

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": math.pow}
OPERATIONS |= {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}
OPERATIONS |= {">=": operator.ge, "AND": operator.and_, "OR": operator.or_, "NOT": operator.not_}
OPERATIONS |= {"NEG": operator.neg, "INT": math.trunc, "MIN": min, "MAX": max, "EXP": math.exp}


def build_fragment(text, **context):
    (problem,) = split_problems(Path("m.ctl"), HEADER + text, ErrorCollector())[:1]
    spec = read_input_record(problem.find_records("INPUT")[0])
    return build_model(problem.find_records(*CODE_RECORDS), CodeContext(spec, **(COUNTS | context)))


def make_pred_record(code):
    return f"$PRED\nY=EPS(1)\n{code}\n"


def make_advan_records(choice, code, rest=""):
    return f"$SUBROUTINES {choice}\n{rest}\n$PK\n{code}\n$ERROR\nY=F+EPS(1)\n"


def format_symbol_key(symbol, values):
    indices = ",".join(str(int(evaluate_expression(index, values))) for index in symbol.indices)
    return f"{symbol.name}({indices})" if indices else symbol.name


def evaluate_expression(expression, values):
    if isinstance(expression, Number):
        return expression.value
    if isinstance(expression, Symbol):
        return values.get(format_symbol_key(expression, values), 0.0)
    return OPERATIONS[expression.name](
        *(evaluate_expression(operand, values) for operand in expression.operands)
    )


def run_block(block, values):
    """The values, by names such as CL and ETA(1), after the block."""
    for statement in block:
        match statement:
            case Assign(target, value):
                values[format_symbol_key(target, values)] = evaluate_expression(value, values)
            case If(condition, then, otherwise):
                run_block(then if evaluate_expression(condition, values) else otherwise, values)
            case While(condition, body):
                while evaluate_expression(condition, values):
                    run_block(body, values)
    return values
