"""One case for each message. § marks where the caret belongs; a hint follows the message after |."""

import pytest
from model.stream_support import build_stream_text, load_stream_text, parse_problem

from nmpy.common.errors import InputError
from nmpy.model import load_stream

PRIOR = "§$PRIOR NWPRI\n"
SECOND = "$THETA 1\n$OMEGA 1\n$SIGMA 1\n$PROBLEM\n"

ERROR_CASES = {
    "§$TABEL ID": "$TABEL is not a record|Did you mean $TABLE?",
    "§$LEVEL A=(1[2])": "$LEVEL is not supported",
    "$SIZES §LVR": "$SIZES takes pairs such as LVR=50",
    "$ESTIMATION §MAXEVLA=9": "$ESTIMATION has no option MAXEVLA|Did you mean MAXEVALS?",
    "$ESTIMATION §CENTERING": "$ESTIMATION CENTERING is not supported",
    "$ESTIMATION METHOD=§NUTS": "$ESTIMATION METHOD=NUTS is not supported",
    "$ESTIMATION METHOD=§SEAM": "METHOD cannot be SEAM|Did you mean SAEM?",
    "$ESTIMATION §MAXEVAL PRINT=1": "the value of MAXEVALS is missing",
    "$ESTIMATION INTER=§1": "INTERACTION takes no value",
    "$ESTIMATION PRINT=§x": "PRINT needs a number, not x",
    "$ESTIMATION PRINT=§1.5": "PRINT needs a whole number of at least 0, not 1.5",
    "$ESTIMATION EONLY=§2": "EONLY is at most 1, not 2",
    "$ESTIMATION CALPHA=§-1": "CALPHA cannot be negative",
    "$ESTIMATION ORDER=§TTOL": "ORDER cannot be TTOL|Write T, S and O in any order, then L or U.",
    "$ESTIMATION RANMETHOD=§9": "RANMETHOD cannot be 9|It looks like 3, S2 or 3S2P.",
    "§$ESTIMATION METHOD=0 LAPLACE": "LAPLACIAN cannot be used with METHOD=0|Write METHOD=1.",
    "$SIM (1) ONLY\n§$ESTIMATION": "$ESTIMATION cannot be used together with ONLYSIMULATION",
    "$COV PRINT=§X": "PRINT cannot be X|Choose from E, R and S.",
    "$COV MATRIX=§Q": "MATRIX cannot be Q|Choose from R, S, RSR.",
    "$COV §)": ") is not expected here",
    "$COV " + "(" * 20 + "§()" + ")" * 20: "parentheses are nested more than 20 deep",
    "§$COV " + "SLOW " * 30_000: "$COVARIANCE is at most 100,000 characters long",
    "§$INPUT ID WT": "$INPUT has no DV|Name the column of observations DV, or CONC=DV.",
    "$INPUT ID WT DV §2A": "2A cannot be a label|A label is a letter, then letters, digits and underscores.",
    "$INPUT ID WT DV §WT": "two columns are called WT|Write WT=DROP for one.",
    "$INPUT DV §A=DORP": "one of A and DORP must be a reserved label, such as DV|Did you mean DROP?",
    "§$INPUT DV" + " SKIP" * 2000: "$INPUT has at most 2000 columns",
    "§$DATA": "$DATA needs a file name",
    "$DATA a IGNORE=§ID": "IGNORE needs one character, not ID"
    "|Conditions go in parentheses: IGNORE=(DV.EQ.0).",
    "$DATA a IGNORE=(§WGT>1)": "WGT is not in $INPUT|Did you mean WT?",
    "$DATA a IGNORE=(WT.GT.§a)": ".GT. needs a number, not a",
    "$DATA a IGNORE=(WT.EQ.§1.AND.ID.EQ.2)": ".AND. cannot be used in a condition"
    "|A condition looks like DV.EQ.0. Commas separate conditions, which are combined by OR.",
    "$DATA a IGNORE=(ID=1) ACCEPT=(§WT=1)": "ACCEPT and IGNORE lists cannot be used together"
    "|Negate the conditions of one list, and merge them into the other.",
    "$DATA a TRANSLATE=(§WT/2)": "WT/2 is not a translation|Write TIME/24, II/24 or TIME/24/3.",
    "$DATA a TRANSLATE=(§TIME/0)": "TRANSLATE needs a divisor above 0 and at most 12 decimals",
    "$THETA 1 §(0,1": "this ( is never closed",
    "$THETA §1.2.3": "1.2.3 is not expected here",
    "$THETA §1E999": "1E999 is too large for an estimate",
    "$THETA 1 §clearance": "$THETA has no option clearance|A comment begins with a semicolon.",
    "$THETA §FIX 1": "FIXED must follow the estimate that it fixes",
    "$THETA 1 §CL=": "CL has no initial estimate",
    "$THETA A=1 §A=2": "two parameters are called A",
    "$THETA §(1,2,3,4)": "these parentheses do not describe one THETA"
    "|Write (initial), (lower,initial), (lower,initial,upper) or (lower,,upper).",
    "$THETA §(0,,INF)": "this THETA needs a finite initial estimate",
    "$THETA §(0,5,2)": "the initial estimate 5 is outside its bounds, 0 and 2"
    "|The order is (lower,initial,upper).",
    "$THETA §(0,0)": "the initial estimate 0 is on its bound|Move it inside, or add FIX.",
    "$THETA §((1)x999)x2": "a problem has at most 1000 THETAs",
    "$THETA §(0,,2)\n$ESTIMATION MAXEVAL=0": "an initial estimate is needed here,"
    " because the first step is not a search",
    "$OMEGA §0": "a variance of 0 must be fixed|Write 0 FIX.",
    "$OMEGA §-1": "a variance or standard deviation cannot be negative",
    "$OMEGA §1E200": "a variance is at most 1e+100",
    "$OMEGA §()": "these parentheses hold no value",
    "$OMEGA §((1)x999)x999": "this record has more values than the largest block",
    "$OMEGA §BLOCK=2": "BLOCK takes no =",
    "$OMEGA §BLOCK 1": "BLOCK needs its size in parentheses|Write BLOCK(2).",
    "$OMEGA §BLOCK(2) 1 1": "BLOCK(2) needs 3 values, not 2|Give the lower triangle, row by row.",
    "$OMEGA §DIAGONAL(2) 1": "DIAGONAL(2) needs 2 values, not 1",
    "$OMEGA BLOCK(1) 1 §BLOCK(1) 1": "BLOCK is not expected here|Give each block its own record.",
    "§$OMEGA BLOCK(2) 1 2 1": "this block is not positive definite"
    "|Give the lower triangle, row by row. Smaller covariances help.",
    "§$OMEGA BLOCK(1) SD CHOLESKY 1": "CHOLESKY and STANDARD cannot be used together",
    "§$OMEGA SD 1 2": "without BLOCK, STANDARD must follow each value that it is for",
    "$OMEGA §VALUES(1,0)": "VALUES needs BLOCK",
    "$OMEGA BLOCK(2) §VALUES(1)": "VALUES(variance,covariance) gives the whole block",
    "$OMEGA BLOCK(1) §NAMES(A,B) 1": "NAMES needs one name for each row: 1 in all",
    "$OMEGA BLOCK §SAME": "SAME has no block before it to repeat",
    "$OMEGA 1\n$OMEGA BLOCK §SAME 1": "a SAME block takes no values",
    "$OMEGA 1\n$OMEGA §BLOCK(2) SAME": "the block before this SAME is of size 1",
    "$OMEGA 1\n$OMEGA BLOCK §SAME FIX": "a SAME block cannot be fixed alone|Fix the block that it repeats.",
    "$OMEGA §1E6 FIX": (
        "any method but METHOD=1 with unconstrained ETAs (every OMEGA 1E6 FIX) is not supported"
    ),
    "§$PRIOR PLEV=0.9": "$PRIOR needs NWPRI",
    "$PRIOR NWPRI §(PROBLEM 2)": "a condition in $PRIOR is not supported|Give each problem its own $PRIOR.",
    PRIOR: "the prior has no values|Give $THETAP, $OMEGAP or $SIGMAP, or NTHETA.",
    PRIOR + "NTHETA=1 NETA=2": "NETA=2 does not fit the blocks that are given",
    PRIOR + "NTHP=2\n$THETAP 1\n$THETAPV 1": "NTHP is 2, but the records give 1",
    PRIOR + "$THETAP 1 2": "the prior is for 2 THETAs, but there are 1",
    PRIOR + "$THETAP 1": "the prior has 1 THETA means but 0 variances",
    PRIOR + "$THETAP 1\n$THETAPV 0 FIX": "the prior variance of THETA(1) is 0|Fix that THETA instead.",
    PRIOR + "$OMEGA BLOCK(2) 1 0 1\n$OMEGAP 1": "the prior of OMEGA ends inside a block"
    "|Give it the blocks of $OMEGA.",
    PRIOR + "$OMEGAP 1": "the prior of OMEGA needs degrees of freedom for each block: 1 in all"
    "|A SAME block needs none.",
    "$PRIOR NWPRI §PLEV=1\n$THETAP 1\n$THETAPV 1": "PLEV must be at least 0 and below 1",
    "$MSFI a\n§$THETA 1\n$OMEGA 1\n$SIGMA 1": "$THETA cannot be used together with $MSFI",
    SECOND + "$MSFI a\n§$PRIOR NWPRI\n$EST": "$PRIOR with $MSFI is not supported"
    "|Give the initial estimates in the records.",
    SECOND + "$MSFI a\n§$PK": "$PK belongs in the first problem|Later problems use the first one's code.",
    "§$ETAS": "$ETAS needs either values or FILE",
    "$ETAS 1\n§$PHIS 1": "$PHIS cannot be used together with $ETAS",
    "§$SIM": "$SIMULATION needs a seed|Write one in parentheses, such as (12345).",
    "$SIM §(UNIFORM)": "a random source has one or two seeds",
    "$SIM (1) §SOURCE_EPS=2": "SOURCE_EPS must be the number of a NORMAL source",
    "§$SIM (1) TRUE=FINAL": "TRUE=FINAL needs $MSFI",
    "§$SIM (1) TRUE=PRIOR": "TRUE=PRIOR needs $PRIOR",
    "§$SIM (-1)": "the seed -1 continues a source, but no problem comes before this one",
    "$SIM (1)\n$PRED Y=EPS(1)\nIF (ICALL==4) THEN\nCALL §RANDOM(2,R)\nENDIF": "there is no random source 2"
    "|Add one to $SIMULATION, such as (67890 UNIFORM).",
    "$TABLE §WGT": "WGT is not a data item, a variable or an option|Did you mean WT?",
    "$INPUT ID WT DV A=DROP\n$TABLE §A": "A is dropped in $INPUT|Keep it there to report it.",
    "$TABLE §THETA(1)": "THETA(1) cannot be reported|Assign it to a variable, and name that.",
    "$TABLE §ETA2": "the model has no ETA(2)",
    "$TABLE §ETAS(A)": "ETAS(A) is not a range of ETAs|Write ETAS(1:LAST) or ETAS(1,3).",
    "$TABLE §CL=WT": "WT cannot be a synonym|Choose a name that is not in use.",
    "§$TABLE NOAPPEND": "this table has no columns",
    "§$TABLE ID BY WT": "the table is sorted by WT, which is not in it",
    "$OMEGA (1)x1000\n$TABLE "
    + "ETAS(1) " * 100
    + "§ID": "the tables and plots of a problem name at most 100,000 items",
    "§$SCAT DV": "$SCATTERPLOT needs items before and after VS|Write PRED VS DV.",
    "§$SCAT DV VS ID BY ID WT TIME": "BY takes at most 2 items",
    "$OMEGA (1)x40\n§$SCAT ETAS(1) VS ETAS(1)": "a $SCATTERPLOT record has at most 1000 pairs of items",
}

UNUSED = "|Use it, or fix it: the data cannot identify it."
NOTICES = {
    "$THETA 1 §2 3 FIX": "the code does not use THETA(2)" + UNUSED,
    "$OMEGA 1 0 FIX §1": "the code does not use ETA(3)" + UNUSED,
    "$THETA §(0,,2)": "an initial estimate is omitted, so nmpy uses a default",
    "§$SIGMA BLOCK(2) 1 1 1 FIX": "this block's variances are raised by 0.00011%"
    " to make it positive definite",
    "§$THETAP 1": "$THETAP has no effect without $PRIOR NWPRI",
    "$PRIOR NWPRI\n$THETAP 1\n$THETAPV 1\n§$ESTIMATION METHOD=IMP AUTO=1": "this step leaves out the prior"
    "|With AUTO=1, it needs NOPRIOR=0.",
    SECOND + "$THETA 1\n$OMEGA 1\n$SIGMA 1\n§$COV": "$COVARIANCE has no effect without $ESTIMATION",
    "§$TABLE ID NOPRINT": "this table has NOPRINT and no FILE, so it is never written",
    "$TABLE ID FILE=a\n$TABLE ID FILE=b\n§$TABLE ID FILE=a": "this table replaces an earlier one in a",
}


def collect_diagnostics(text):
    with pytest.raises(InputError) as caught:
        load_stream_text(text.replace("§", ""))
    return caught.value.diagnostics


def summarise_diagnostics(diagnostics):
    return [
        (
            diagnostic.position.line,
            diagnostic.position.column,
            f"{diagnostic.message}|{diagnostic.hint}".rstrip("|"),
        )
        for diagnostic in diagnostics
    ]


def build_expected_summary(text, message):
    before = text.partition("§")[0].split("\n")
    return [(len(before), len(before[-1]) + 1, message)]


@pytest.mark.parametrize(("records", "message"), ERROR_CASES.items(), ids=lambda text: text[:40])
def test_error_message(records, message):
    text = build_stream_text(records)
    assert summarise_diagnostics(collect_diagnostics(text)) == build_expected_summary(text, message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("§" + build_stream_text(without=["INPUT"]), "the problem has no $INPUT"),
        ("§" + build_stream_text(without=["DATA"]), "the first problem needs $DATA with a file name"),
        ("§$COV\n" + build_stream_text(), "$COVARIANCE precedes $PROBLEM"),
        (
            "; run 1\n §run 1\n" + build_stream_text(),
            "this text belongs to no record|A comment begins with a semicolon.",
        ),
        (
            build_stream_text("§$INPUT L1 DV\n$PRED Y=THETA(1)+ETA(1)", ["SIGMA"]),
            "estimation from single-subject data with L1 is not supported",
        ),
    ],
)
def test_stream_level_error(text, message):
    assert summarise_diagnostics(collect_diagnostics(text)) == build_expected_summary(text, message)


@pytest.mark.parametrize(("records", "message"), NOTICES.items(), ids=lambda text: text[:40])
def test_notice(records, message):
    text = build_stream_text(records)
    assert summarise_diagnostics(
        load_stream_text(text.replace("§", "")).problems[-1].notices
    ) == build_expected_summary(text, message)


def test_a_valid_model_gets_no_notice():
    assert parse_problem("$COV\n$TABLE ID NOPRINT FILE=a").notices == ()


def test_independent_errors_are_reported_at_once():
    text = "$PROB\n$INPUT ID WT DV\n$DATA a NUL=00\n$PRED Y=THETA(1)*WGT+EPS(1)\n"
    text += "$THETA (0,0)\n$SIGMA -1\n$ESTIMATON MAX=x"
    assert [diagnostic.position.line for diagnostic in collect_diagnostics(text)] == [3, 4, 5, 6, 7, 7]


def test_an_error_shows_its_line_and_a_caret():
    (diagnostic,) = collect_diagnostics(build_stream_text("$COV\tMATIRX=R ; why"))
    assert str(diagnostic) == (
        "run.ctl:11:6: $COVARIANCE has no option MATIRX\n"
        "    $COV MATIRX=R ; why\n"
        "         ^\n"
        "    Did you mean MATRIX?"
    )


def test_parsing_stops_after_fifty_errors():
    assert len(collect_diagnostics(build_stream_text("$LEVEL\n" * 1000))) == 50


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,DV\n1,2", "there is no $PROBLEM record"),
        ("$PROB\nINCLUDE absent", "cannot read this file: No such file or directory"),
        ("$PROB\nINCLUDE run.ctl", "an included file cannot include another"),
        ("$PROB\nINCLUDE part 999999999", "a control stream is at most 2,000,000 bytes and 100,000 lines"),
        ("$PROB\n" * 20_001, "a control stream has at most 20,000 records"),
        ("\n" * 100_001, "a control stream is at most 2,000,000 bytes and 100,000 lines"),
    ],
    ids=lambda text: text[:30],
)
def test_file_level_error(tmp_path, text, message):
    (tmp_path / "run.ctl").write_text(text)
    (tmp_path / "part").write_text("")
    with pytest.raises(InputError) as caught:
        load_stream(tmp_path / "run.ctl")
    assert caught.value.diagnostics[0].message.startswith(message)


def test_a_linear_model_without_doses():
    def collect_notices(code):
        text = f"$SUBROUTINES ADVAN1\n$PK\nK=THETA(1)+ETA(1)\n{code}\n$ERROR\nY=F+EPS(1)"
        return [notice.message for notice in parse_problem(text, without=["PRED"]).notices]

    assert collect_notices("") == ["$INPUT has no AMT, so the compartments stay empty"]
    assert collect_notices("A_0(1)=100") == []
