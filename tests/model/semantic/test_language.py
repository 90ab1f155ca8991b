import pytest
from model.code_support import build_fragment, make_advan_records, make_pred_record, run_block

from nmpy.model.ir.nodes import Assign, Draw, Exit, Number, Operation, Return, Symbol, SymbolKind, Write

WT = Symbol(SymbolKind.DATA, "WT")


def make_element(kind, name, *indices):
    return Symbol(kind, name, tuple(map(Number, indices)))


def evaluate_x(code, preamble="", values=None):
    return run_block(build_fragment(preamble + "\n" + make_pred_record(code)).code.error, dict(values or {}))[
        "X"
    ]


def build_last_statement(code, preamble="", **context):
    return build_fragment(preamble + "\n" + make_pred_record(code), **context).code.error[-1]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1/2", 0.5),
        ("10**(-2)", 0.01),
        ("-2**2", -4),
        ("2**3**2", 512),
        ("2**-1*4", 2),
        ("8/4/2", 1),
        ("7-2-1", 4),
        ("3*-2", -6),
        ("+1.5D1 + .5e+1 + 2.E0 + 3d-01", 22.3),
        ("MIN(5,3,4)+dmax1(1,2)", 5),
        ("1 + & ; a comment\n\n ; another\n & 2 &\n * 3", 7),
    ],
)
def test_arithmetic(expression, expected):
    assert evaluate_x(f"x = {expression}") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("1.EQ.1", True),
        ("1..ne.1.", False),
        ("1.E1.GT.9.AND.2.LE.2", True),
        ("1/=2", True),
        ("1==1.OR.1==2.AND.1==3", True),
        ("(1==1.OR.1==2).AND.1==3", False),
        (".NOT.1>2.AND.1>=2", False),
        ("(1+1)/2<1", False),
    ],
)
def test_conditions(condition, expected):
    assert evaluate_x(f"X=0\nIF({condition})X=1") == expected


@pytest.mark.parametrize(("weight", "expected"), [(10, 1), (60, 2), (80, 3), (99, 4)])
def test_else_if_chain(weight, expected):
    code = "IF (WT<50) THEN\nX=1\nELSEIF (WT<70) THEN\nX=2\nelse if(WT<90)then\nX=3\nELSE\nX=4\nEND IF"
    assert evaluate_x(code, values={"WT": weight}) == expected


@pytest.mark.parametrize(
    "name", ["IFLAG", "EXIT", "PRINT", "ELSE", "THEN", "OPEN", "LAMBDA", "def", "F", "T", "A"]
)
def test_no_word_is_reserved(name):
    assert evaluate_x(f"{name}=2\nIF (CALL==0) {name} = {name}+1\nX={name}") == 3


def test_loop_over_a_declared_array():
    code = "I=1\nDO WHILE (I<=3)\nB(I)=THETA(I+1)\nI=I+1.5\nENDDO\nX=B(1)+B(3)+B(7/2)"
    declare = "$ABBR DECLARE DOWHILE I, B(2*NO-1),C(2,3)"
    assert evaluate_x(code, declare, {"THETA(2)": 1, "THETA(4)": 10}) == 21
    model = build_fragment(f"{declare}\n{make_pred_record(code)}", sizes={"NO": 2000})
    assert dict(model.code.arrays) == {"B": (3999,), "C": (2, 3)}
    assert model.thetas == {1, 2, 3, 4}


def test_a_declared_type_applies_to_one_name():
    assert evaluate_x("I=2.7\nJ=0.5\nX=I+J", "$ABBR DECLARE INTEGER I J") == 2.5


def test_synonyms_and_generated_items_become_labels():
    model = build_fragment(make_advan_records("ADVAN1", "K=DOSE+EVID+DOSREC(WT)"))
    assert model.data_labels == {"AMT", "EVID", "WT"}
    assert model.code.pk[0].value.operands[1] == make_element(SymbolKind.RESERVED, "DOSREC", 5)


@pytest.mark.parametrize(
    ("code", "context", "kind"),
    [
        ("Y=ERR(1)", {"eps_count": 0}, SymbolKind.ETA),
        ("Y=ERR(1)", {}, SymbolKind.EPS),
        ("X=ETA(1)\nY=ERR(1)", {"eps_count": None}, SymbolKind.EPS),
        ("Y=ERR(1)", {"eps_count": None, "population": True}, SymbolKind.EPS),
    ],
)
def test_err_is_eta_only_for_a_single_subject(code, context, kind):
    model = build_fragment(f"$PRED\n{code}", **context)
    assert model.code.error[-1].value == make_element(kind, kind.name, 1)
    assert model.single_subject == (kind is SymbolKind.ETA)


def test_one_index_of_omega_is_its_diagonal():
    assert build_last_statement("X=OMEGA(2)").value == make_element(SymbolKind.OMEGA, "OMEGA", 2, 2)


@pytest.mark.parametrize(
    ("replace", "expression", "expected"),
    [
        ("PI=3", "pi+PI*2", 9),
        ("W=3", "W+WT", 73),
        ("THETA(CL)=THETA(4)", "theta ( cl )", 4),
        ("THETA(CL,V)=THETA(3,1)", "10*THETA(CL)+THETA(V)", 31),
        ("THETA(A,B,C)=THETA(4:2)", "100*THETA(A)+10*THETA(B)+THETA(C)", 432),
        ("THETA(A,B)=THETA(1 to 4 by 3)", "THETA(B)", 4),
        ('K34="3,4"', "MAX(K34)", 4),
        ("U=V+1 REPLACE V=5", "U", 6),
        ("THETA(OCC)=THETA(4,3)", "THETA(OCC)", 3),
        ("THETA(CL_OCC)=THETA(,2 to 4 by 2)", "THETA(CL_OCC)", 4),
        ("THETA(OCC_CL)=THETA(1,0,3)", "THETA(OCC_CL)", 0),
    ],
)
def test_replace(replace, expression, expected):
    values = {f"THETA({n})": n for n in range(1, 5)} | {"WT": 70, "OCC": 2}
    assert evaluate_x(f"X={expression}", f"$ABBR REPLACE {replace}", values) == expected


def test_replacements_are_exported_for_tables():
    model = build_fragment("$ABBR REPLACE eta(cl, v) = ETA(2,1)\n" + make_pred_record(""))
    assert model.replacements == {"ETA(CL)": "ETA(2)", "ETA(V)": "ETA(1)"}


def test_names_of_parameters_serve_as_indices():
    assert build_last_statement("CL=1\nX=THETA(CL)", theta_names={"CL": 3}).value == make_element(
        SymbolKind.THETA, "THETA", 3
    )


@pytest.mark.parametrize(
    ("written", "protected"),
    [
        ("DLOG(WT)", "PLOG(WT)"),
        ("2/WT", "2*PDZ(WT)"),
        ("WT**0.75", "PEXP(0.75*PLOG(WT))"),
        ("WT**2", "WT**2"),
    ],
)
def test_protect(written, protected):
    assert build_last_statement(f"X={written}", "$ABBR PROTECT") == build_last_statement(f"X={protected}")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("EXIT", Exit(1, 0)),
        ("EXIT 2 300", Exit(2, 300)),
        ("RETURN", Return()),
        ("CALL RANDOM (2, R)", Draw("RANDOM", 2)),
        ("CALL SIMETA(ETA)", Draw("SIMETA")),
        ("DOSE=1", Assign(Symbol(SymbolKind.DATA, "AMT"), Number(1))),
        ("PRINT *,'It''s',WT", Write("", ("It's", WT))),
        ("WRITE (*,*) WT", Write("", (WT,))),
        ("WRITE (50,991) WT", Write("fort.50", (WT,), edit_descriptor="F14.4")),
        ("OPEN(50,FILE=Out.txt)\nWRITE (50,*) WT\nCLOSE(50)", Write("Out.txt", (WT,))),
        ("WRITE (6,*) ETA", Write("", tuple(make_element(SymbolKind.ETA, "ETA", n) for n in (1, 2, 3)))),
    ],
)
def test_statements(code, expected):
    assert build_last_statement(f"IF (ICALL.EQ.4.AND.WT>0) THEN\n{code}\nENDIF").then == (expected,)


def test_a_whole_matrix_is_written_row_by_row():
    rows = build_fragment(make_pred_record("WRITE (54,*) SIGMA(BLOCK)")).code.error[1:]
    assert [row.items for row in rows] == [
        tuple(make_element(SymbolKind.SIGMA, "SIGMA", i, j) for j in (1, 2)) for i in (1, 2)
    ]


def test_verbatim_tuning_lines_are_dropped():
    tuning = (
        '"FIRST\n" COMMON /PRCOMG/ IDUM1,IDUM2,IMAX\n" INTEGER IDUM1,IDUM2,IMAX\n" IMAX=1000000\n"! why\n'
    )
    tuning += '" USE PRDATA, ONLY: MXSTEP=>MXSTP01\n"MAIN\n" MXSTEP=9\ninclude nonmem_reserved_general\n'
    assert build_fragment(make_advan_records("ADVAN1", tuning + '" K = WT* &\n" 2 ! doubled')).code.pk == (
        Assign(Symbol(SymbolKind.VARIABLE, "K"), Operation("*", (WT, Number(2)))),
    )


def test_error_code_may_change_its_copy_of_f():
    copy, change, _ = build_fragment("$SUBS ADVAN1\n$PK K=1\n$ERROR F=F+1\nY=F").code.error
    assert copy == Assign(Symbol(SymbolKind.VARIABLE, "F"), Symbol(SymbolKind.RESERVED, "F"))
    assert change.value.operands[0] == Symbol(SymbolKind.VARIABLE, "F")


def test_mix_has_a_separate_namespace():
    model = build_fragment("$MIX\nX=0.25\nNSPOP=2\nP(1)=X\nMIXP(2)=1-X\n" + make_pred_record("X=MIXP"))
    values = run_block(model.code.mix, {"X": 7})
    assert (model.subpopulation_count, values["P(1)"], values["P(2)"], values["X"]) == (2, 0.25, 0.75, 7)
    assert model.code.error[-1].value == Symbol(
        SymbolKind.RESERVED, "MIXP", (Symbol(SymbolKind.RESERVED, "MIXNUM"),)
    )


def test_a_scalar_p_is_not_the_array_of_the_mixture():
    model = build_fragment("$MIX\nNSPOP=1\nP(1)=1\n" + make_pred_record("P=0.5\nX=P"))
    values = run_block(model.code.error, {})
    assert "P" not in values
    assert values["X"] == values[model.replacements["P"]] == 0.5


def test_arrays_of_the_engine_get_their_shapes():
    code = "K=MPAST(3)\nMTIME(2)=1\nA_INITIAL(1)=1\nCOM(2)=1\nCORRL2(1,1)=1"
    arrays = dict(build_fragment(make_advan_records("ADVAN1", code, "$ABBR COMRES=5")).code.arrays)
    assert arrays == {"MTIME": (3,), "A_0": (1,), "COM": (5,), "CORRL2": (1000, 2)}


def test_a_long_sum():
    terms = "".join(f"{'+' if n % 2 else '-'}{n}*WT &\n" for n in range(1, 2001))
    assert evaluate_x(f"X=0 {terms}", values={"WT": 2}) == -2000


def test_the_deepest_code_that_is_allowed():
    deep = "IF (WT==0) THEN\n" * 64 + "X=" + "(1+" * 99 + "1" + ")" * 99 + "\nENDIF" * 64
    assert evaluate_x(deep) == 100


def test_mu_takes_the_label_of_an_eta():
    labelled = build_fragment(make_pred_record("MU_ECL=THETA(1)\nX=MU_ECL+ETA(ECL)"), eta_names={"ECL": 2})
    assert labelled.code == build_fragment(make_pred_record("MU_2=THETA(1)\nX=MU_2+ETA(2)")).code
    assert labelled.replacements["MU_ECL"] == "MU_2"
