"""One minimal case for each message. § marks the expected position of the diagnostic."""

import pytest
from model.code_support import HEADER, build_fragment, make_advan_records, make_pred_record

from nmpy.common.errors import InputError

TWO_COMPARTMENTS = "$MODEL NCOMP=2"
DES = "$DES\nDADT(1)=0\nDADT(2)=0\n"
MIX = "$MIX\nNSPOP=2\nP(1)=0.5\nP(2)=0.5\n"
SIMULATING = "IF (ICALL==4) "

IN_PRED = [
    ("X=WT§^2", "^ is not expected here"),
    ("X=1§+", "this statement is incomplete"),
    ("X=(1+§2", "a ) is missing"),
    ("X=§1E999", "1E999 is too large for a constant"),
    ("X=1+ &\n  §WGT", "WGT is not defined"),
    ("X=§SEX", "SEX is dropped in $INPUT, so the code cannot read it"),
    ("X=§EPX(1)", "EPX is neither a function nor an array"),
    ("X=§EXP(1,2)", "EXP takes one argument"),
    ("X=§MOD(1)", "MOD needs two arguments"),
    ("X=§THETA", "THETA needs an index"),
    ("§COM=1", "COM needs an index"),
    ("X=§THETA(5)", "there is no THETA(5)"),
    ("X=§ETA(1.5)", "there is no ETA(1.5)"),
    ("X=§THETA(1,1)", "THETA takes one index"),
    ("X=§ETA(OCC)", "the index of ETA must be a constant"),
    ("X=§'a'", "text can only be printed"),
    ("X=WT§>1", "a number is needed here, not a condition"),
    ("IF (§WT) X=1", "a condition is needed here, not a number"),
    ("X=§TSTATE", "TSTATE is not available in $PRED"),
    ("X=§DADT(1)", "DADT(n) is not available in $PRED"),
    ("X=§MIXP(1)", "MIXP needs a $MIX record"),
    ("§WT=1", "WT is a data item and cannot be assigned"),
    ("IF (ICALL/=4) §WT=1", "WT is a data item and cannot be assigned"),
    ("§NEWIND=1", "NEWIND is reserved and cannot be assigned"),
    *(
        (f"§{name}=1", f"the reserved variable {name} is not supported")
        for name in ("IERPRDU", "IETAOL", "COMSAV", "ISFINL", "IPROB", "INDR1", "PR_Y", "ADDL_TIME")
    ),
    *(
        (f'"FIRST\nX=§{name}', f"the reserved variable {name} is not supported")
        for name in ("IERPRD", "FIRSTEM", "I_REC", "NETAS", "MXSTEP")
    ),
    ("§ETASXI(1)=1", "the reserved variable ETASXI is not supported"),
    ('" IERPRD=§WT', "IERPRD is a whole number from 1 to 2"),
    ('"LAST\n" §F=1', 'assigning F after "LAST is not supported'),
    ("§OPEN(50,FILE=a)\nOPEN(50,FILE=b)", "opening several files on unit 50 is not supported"),
    ("§THETA(1)=1", "THETA(n) cannot be assigned"),
    ("§A_0(1)=1", "A_0(n) cannot be assigned in $PRED"),
    ("§IF (WT>1) THEN", "this IF has no ENDIF"),
    ("§DO WHILE (WT>1)", "this DO WHILE has no ENDDO"),
    ("§ENDIF", "this ENDIF has no matching IF (...) THEN"),
    ("§ENDDO", "this ENDDO has no matching DO WHILE"),
    ("IF (WT>1) THEN\nELSE\n§ELSE\nENDIF", "this ELSE follows the ELSE of its block"),
    ("EXIT §3", "the first number of EXIT is a whole number from 1 to 2"),
    ("CALL §SIMETA(ETA)", "CALL SIMETA belongs in a block under IF (ICALL==4)"),
    (SIMULATING + "CALL §RANDOM(2,U)", "these are not the arguments of RANDOM"),
    (SIMULATING + "CALL RANDOM(§11,R)", "a random source is a whole number from 1 to 10"),
    ("§CALLFL=1", "$PRED does not take CALLFL=1"),
    ("§(A+B)=1", "a statement cannot start with ("),
    ("CALL §PASS(MODE)", "CALL PASS is not supported"),
    ("§DO WHILE (DATA)\nENDDO", "DO WHILE (DATA) is not supported"),
    ("§CTLO=1", "the reserved variable CTLO is not supported"),
    ("§PRDFL=0", "PRDFL is supported only as an unconditional PRDFL=1"),
    ("X=§FIRSTOBS", "the reserved variable FIRSTOBS is not supported"),
    ("X=§AD_1_1", "the delayed amount AD_1_1 is not supported"),
    ("X=§FUNCA(1)", "FUNCA, which belongs to a user's Fortran function, is not supported"),
    ('" §GOTO 10', "this verbatim code is not supported"),
    ('" §INTEGER K', "this verbatim code is not supported"),
    ('" X=§1/2', "integer division in verbatim code is not supported"),
    ('" USE M, ONLY: Q\n" §Q=1', "setting NONMEM's internal variable Q is not supported"),
    ('" USE M\nX=§Q', "Q is not defined"),
    ("§" + "N" * 101 + "=1", "this name is longer than 100 characters"),
    ("X=" + "-" * 100 + "§WT", "this expression is nested more than 100 operations deep"),
    ("§X=" + "(" * 30_000 + "1" + ")" * 30_000, "this statement is longer than 50000 characters"),
    (
        "IF (WT>1) THEN\n" * 64 + "§IF (WT>1) THEN",
        "blocks are nested more than 64 deep, counting each ELSE IF",
    ),
]

ABBREVIATED = [
    ("§REPLACE X", "REPLACE needs old=new"),
    ("§REPLACE ETA(A,B)=ETA(1,2,3)", "REPLACE has 2 names for 3 numbers"),
    ("DECLARE §1X", "DECLARE needs the name of a variable, not 1X"),
    ("DECLARE X§(N)", "an array needs one or two dimensions"),
    ("DECLARE X§(NO,NO)", "an array has at most 100000 elements"),
    ("§FUNCTION G(V,5)", "$ABBREVIATED FUNCTION is not supported"),
]

ERRORS = [
    *((make_pred_record(code), message) for code, message in IN_PRED),
    *((f"$ABBR {options}\n{make_pred_record('')}", message) for options, message in ABBREVIATED),
    (
        "$ABBR §REPLACE ETA(Q_R)=ETA(1,2)\n" + make_pred_record("X=ETA(Q_R)"),
        "Q_R names no data item to select ETA by",
    ),
    ("$ABBR REPLACE LONGER=1\n" + make_pred_record("X=LONGER+§Q"), "Q is not defined"),
    ("$ABBR DECLARE B(2)\n" + make_pred_record("§B=1"), "B needs an index"),
    ("§$PRED\nX=1", "$PRED does not define Y"),
    ("§$PRED\n" + "Y=1\n" * 10_001, "$PRED has more than 10000 statements"),
    ("$SUBS ADVAN1\n§" + make_pred_record(""), "$PRED cannot be used together with ADVAN1"),
    ("§$INFN\nX=1\n" + make_pred_record(""), "$INFN is not supported"),
    ("$SUBS §OTHER=my.f90\n" + make_pred_record(""), "$SUBROUTINES OTHER is not supported"),
    ("§$MIX\nP(1)=1\n" + make_pred_record(""), "$MIX does not define NSPOP"),
    ("$MIX\n§NSPOP=0\nP(1)=1\n" + make_pred_record(""), "NSPOP is a whole number from 1 to 1000"),
    ("§$MIX\nNSPOP=2\nP(1)=1\n" + make_pred_record(""), "$MIX has 2 subpopulations but no P(2)"),
    ("§" + MIX + make_pred_record("X=MIXP(3)"), "$MIX has 2 subpopulations, so there is no MIXP(3)"),
    ("§$PK K=1\n$ERROR Y=F", "no ADVAN is chosen for this code"),
    ("$SUBS §ADVAN1\n$PK K=1", "ADVAN1 needs a $ERROR record"),
    (make_advan_records("§ADVAN99", "K=1"), "there is no ADVAN99"),
    (make_advan_records("§ADVAN16", "K=1"), "ADVAN16, for delay differential equations, is not supported"),
    (make_advan_records("ADVAN1 §TRANS=my.f90", "K=1"), "the user's TRANS my.f90 is not supported"),
    (make_advan_records("§ADVAN1 TRANS4", "K=1"), "ADVAN1 does not take TRANS4"),
    (make_advan_records("§ADVAN2", "K=1"), "$PK does not define KA, which ADVAN2 TRANS1 needs"),
    (make_advan_records("ADVAN1", "K=1") + "§$DES DADT(1)=0", "ADVAN1 does not use $DES"),
    (make_advan_records("ADVAN1", "K=§EPS(1)"), "EPS is not available in $PK"),
    (make_advan_records("ADVAN1", "K=§A(3)"), "there is no A(3)"),
    (make_advan_records("ADVAN1", "§(SOMETIMES)\nK=1"), "(SOMETIMES) is not a calling phrase"),
    (
        make_advan_records("ADVAN1", "IF (WT>1) THEN\n§CALLFL=1\nENDIF\nK=1"),
        "CALLFL cannot be set inside a block",
    ),
    (
        make_advan_records("ADVAN1", "IF (WT>1) §CALLFL=1\nK=1"),
        "CALLFL must be set to a whole number, without a condition",
    ),
    (make_advan_records("§ADVAN5", "K10=1"), "ADVAN5 needs a $MODEL record that lists its compartments"),
    (
        make_advan_records("§ADVAN5", "K=1", TWO_COMPARTMENTS),
        "$PK defines no rate constant, such as K10 or K1T2, for ADVAN5",
    ),
    (
        make_advan_records("ADVAN5", "K10=1\n§K13=1", TWO_COMPARTMENTS),
        "K10 and K13 name the same rate constant",
    ),
    (make_advan_records("ADVAN5", "§K111=1", "$MODEL NCOMP=12"), "the rate constant K111 is ambiguous"),
    (
        make_advan_records("ADVAN5", "K10=1", "$MODEL NCOMP=1 COMP=A §COMP=B"),
        "$MODEL is limited to 1 by NCOMPARTMENTS but lists 2 compartments",
    ),
    (
        make_advan_records("ADVAN5", "K10=1", "§$MODEL" + " COMP=(DEFDOSE)" * 2),
        "compartments 1 and 2 are both DEFDOSE",
    ),
    (
        make_advan_records("ADVAN9", "", "$MODEL COMP=A COMP=(B §EQUIL)") + DES,
        "$MODEL EQUILIBRIUM is not supported",
    ),
    (make_advan_records("ADVAN6", "", TWO_COMPARTMENTS) + DES + "X=§ETA(1)", "ETA is not available in $DES"),
    (
        make_advan_records("ADVAN6", "", TWO_COMPARTMENTS) + DES + "$TOL §X=1",
        "$TOL takes only lines such as NRD=6 or ANRD(1)=12",
    ),
]

NOTICES = [
    (make_pred_record("X=§Z\nZ=1"), "Z is read before it is assigned"),
    (make_pred_record('"FIRST\nX=§Z'), "Z is not defined, so it is 0"),
    (make_pred_record("§REWIND(50)"), "REWIND has no effect: the file keeps every line"),
    (
        make_advan_records("ADVAN1 TRANS2", "CL=1\n§V=1"),
        "compartment 1 has no scale parameter, so F is an amount",
    ),
    (make_advan_records("ADVAN1", "K=1\nSC=1\n§S1=2"), "SC and S1 name the same parameter; SC is used"),
    (make_advan_records("ADVAN1", "K=1\n§ALAG=1"), "ALAG names no compartment, so it delays no dose"),
    (make_advan_records("ADVAN1", "K=1", "§" + TWO_COMPARTMENTS), "ADVAN1 does not use $MODEL"),
    (make_advan_records("ADVAN6", "", TWO_COMPARTMENTS) + "$DES\n§DADT(1)=0", "$DES leaves DADT(2) at 0"),
]


def find_marker_position(case):
    *lines, start = (HEADER + case).partition("§")[0].split("\n")
    return len(lines) + 1, len(start) + 1


def collect_errors(case, **context):
    with pytest.raises(InputError) as raised:
        build_fragment(case.replace("§", ""), **context)
    return raised.value.diagnostics


def summarise_diagnostics(diagnostics):
    return [
        (diagnostic.message, (diagnostic.position.line, diagnostic.position.column))
        for diagnostic in diagnostics
    ]


@pytest.mark.parametrize(("case", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_error_message(case, message):
    assert summarise_diagnostics(collect_errors(case)) == [(message, find_marker_position(case))]


@pytest.mark.parametrize(("case", "message"), NOTICES, ids=[message for _, message in NOTICES])
def test_notice(case, message):
    assert summarise_diagnostics(build_fragment(case.replace("§", "")).notices) == [
        (message, find_marker_position(case))
    ]


@pytest.mark.parametrize(
    ("case", "context", "message"),
    [
        ("", {}, "the problem has no model"),
        (
            make_pred_record("PRINT *,THETA"),
            {"theta_count": None},
            "writing all of THETA with $MSFI is not supported",
        ),
        (
            "$ABBR" + "".join(f" REPLACE A{n}=1\n" for n in range(2001)),
            {},
            "there are more than 2000 replacements",
        ),
        (
            make_pred_record(("X=" + " " * 40_000 + "1\n") * 8),
            {},
            "this record has more than 300000 characters of code",
        ),
    ],
    ids=["no model", "unknown count", "replacements", "length"],
)
def test_record_level_error(case, context, message):
    assert message in [diagnostic.message for diagnostic in collect_errors(case, **context)]


def test_a_message_in_full():
    assert str(collect_errors(make_pred_record("CL = THETA(1)*WGT ; clearance"))[0]) == (
        "m.ctl:5:15: WGT is not defined\n"
        "    CL = THETA(1)*WGT ; clearance\n"
        "                  ^\n"
        "    Did you mean WT?"
    )


def test_independent_errors_are_all_reported_without_cascading():
    code = "CL=1+*2\nIF (WT=1) THEN\nV=CL*Q1+Q2\nENDIF\nWT=V"
    diagnostics = collect_errors(make_advan_records("ADVAN1 TRANS2", code))
    assert [(item.position.line, item.message.split()[0]) for item in diagnostics] == [
        (6, "*"),
        (7, "="),
        (8, "Q1"),
        (8, "Q2"),
        (10, "WT"),
    ]


def test_exponential_replacement_growth_is_limited():
    doubling = "".join(f"$ABBR REPLACE A{n}=A{n + 1}+A{n + 1}\n" for n in range(60))
    assert "longer than 50000 characters" in collect_errors(doubling + make_pred_record("X=A0"))[0].message


def test_no_scale_warning_when_the_code_divides_by_the_volume():
    assert build_fragment("$SUBS ADVAN1 TRANS2\n$PK CL=1\nV=2\n$ERROR Y=F/V+EPS(1)").notices == ()


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("X=LN(WT)", "The natural logarithm is LOG."),
        ("X=EXP(ETA1)", "Did you mean ETA(1)?"),
        ("X=WT**0,75", "A fraction is written with a decimal point."),
        ("X=EXP(1)(WT/70)", "Is a * missing before the parenthesis?"),
        ("X=WT\N{MINUS SIGN}1", "This is a word processor's dash. Type - in its place."),
        ("IF (WT>70)", "A block begins with IF (...) THEN."),
    ],
)
def test_syntax_of_other_languages_gets_a_hint(code, hint):
    with pytest.raises(InputError) as caught:
        build_fragment(make_pred_record(code))
    assert [diagnostic.hint for diagnostic in caught.value.diagnostics] == [hint]
