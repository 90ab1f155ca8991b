"""The statements that each value of ICALL can reach."""

import pytest
from model.code_support import build_fragment, make_pred_record

from nmpy.model.ir.reachability import remove_simulation_code


def build_block(code):
    return build_fragment(make_pred_record(code)).code.error


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("IF (ICALL.EQ.4) THEN\nX=1\nELSE\nX=2\nENDIF", "X=2"),
        ("X=1\nIF (ICALL.EQ.4.AND.WT.GT.0) X=2", "X=1"),
        ("X=1\nIF (ICALL.NE.4) RETURN\nX=2", "X=1\nRETURN"),
        ("IF (ICALL.GE.2) THEN\nX=1\nIF (ICALL.LT.2.OR.ICALL.EQ.4) X=2\nENDIF", "IF (ICALL.GE.2) X=1"),
        ("X=1\nIF (ICALL.EQ.4.OR.WT.GT.0) X=2", "X=1\nIF (ICALL.EQ.4.OR.WT.GT.0) X=2"),
    ],
)
def test_statements_that_estimation_cannot_reach_are_removed(code, expected):
    assert remove_simulation_code(build_block(code)) == build_block(expected)
