"""RPTO, RPTON, RPTI and RPT_, against call sequences derived by hand."""

import pandas as pd
import pytest
from support.bound_models import make_predictor, run_model

from nmpy.common.errors import InputError, RunError

PARAMETER_RECORDS = "$THETA 1\n$OMEGA 1\n$SIGMA 1\n"
# Each call appends the record's digit to TRACE.
TRACING_MODEL = f"""$PRED
IF (NEWIND.LT.2.AND.RPTI.EQ.0) TRACE=0
TRACE=10*TRACE+DIGIT
RPTO=ORDER
RPTON=COUNT
Y=TRACE*THETA(1)+ETA(1)+EPS(1)
{PARAMETER_RECORDS}"""


def build_records(rpto, rpton=0, base_series=0):
    digits = range(1, len(rpto) + 1)
    return pd.DataFrame(
        {"ID": 1, "DV": 0, "DIGIT": digits, "ORDER": rpto, "COUNT": rpton, "RPT_": base_series}
    )


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (build_records([0, -1, 0]), [1, 1212, 12123]),
        (build_records([0, 2, -2], rpton=2), [1, 12, 1232323]),
        (build_records([0, 0, -3], base_series=[0, 3, 0]), [1, 12, 12323]),
        (build_records([0, -2, -1], base_series=[0, 2, 0]), [1, 122, 12231223]),
    ],
    ids=["from the first record", "from a base, twice", "from a marked record", "nested"],
)
def test_last_call_on_a_record_gives_the_prediction(frame, expected):
    assert make_predictor(TRACING_MODEL, frame)().f.tolist() == expected


def test_series_without_base_record_raises_error():
    with pytest.raises(RunError, match="the records cannot be repeated"):
        run_model(TRACING_MODEL + "$ESTIMATION MAXEVAL=0\n", build_records([0, -2]))


def test_repetition_is_refused_with_compartments():
    model = (
        f"$SUBROUTINES ADVAN1\n$PK\nK=THETA(1)*EXP(ETA(1))\nRPTO=-1\n$ERROR\nY=F+EPS(1)\n{PARAMETER_RECORDS}"
    )
    with pytest.raises(InputError, match=r"RPTO is supported only in \$PRED"):
        run_model(model, pd.DataFrame({"ID": 1, "TIME": [0, 1], "AMT": [1, 0], "DV": 0}))
