"""The model properties in KernelLayout. These tests compile nothing."""

import pytest
from codegen.kernel_driver import make_problem

from nmpy.codegen.emit.generator import generate_kernel
from nmpy.common.errors import InputError

ADVAN1 = "$SUBROUTINES ADVAN1\n"
ODE = "$SUBROUTINES ADVAN13 TOL=6\n$MODEL COMP=(CENTRAL)\n$ABBREVIATED COMRES=1\n"


def generate_layout(pk="K=THETA(1)*EXP(ETA(1))", error="Y=F+EPS(1)", des="", extra_records=""):
    records = f"{ODE if des else ADVAN1}$PK\n{pk}\n$ERROR\n{error}\n{extra_records}\n" + (
        des and f"$DES\n{des}"
    )
    model = make_problem(records.replace("; ", "\n"))
    return generate_kernel(model.code, model.kinetics)[1]


@pytest.mark.parametrize(
    ("pk", "etas", "thetas"),
    [
        ("K=THETA(1)*EXP(ETA(1))", (1,), (1,)),
        ("MU_2=LOG(THETA(1))+THETA(2)*WT; K=EXP(MU_2+ETA(2))", (2,), (1, 2)),
        ("K=THETA(1)*WT; K=-K*EXP(ETA(1))/THETA(2)", (1,), (1, 2)),
        ("L=LOG(THETA(1)/(1-THETA(1))); K=EXP(L+ETA(1))/(1+EXP(L+ETA(1)))", (1,), (1,)),
        ("E=EXP(ETA(1)); K=THETA(1)*E", (1,), (1,)),
        ("IOV=ETA(2); IF (OCC.EQ.2) IOV=ETA(3); K=THETA(1)*EXP(ETA(1)+IOV)", (1,), (1,)),
        ("K=THETA(1)*EXP(ETA(1)+ETA(2)); S1=1+ETA(1)", (2,), (1,)),
        ("IF (SEX.EQ.0) THEN; K=THETA(1)*EXP(ETA(1)); ELSE; K=THETA(2)*EXP(ETA(1)); ENDIF", (1,), (1, 2)),
        ("IF (SEX.EQ.0) X=1; IF (SEX.EQ.1) X=THETA(2); K=THETA(1)*X*EXP(ETA(1))", (1,), (1, 2)),
        ("TV=THETA(1); K=TV*EXP(ETA(1)); TABLED=TV*ETA(1)", (1,), (1,)),
        ("TV=THETA(1)*THETA(2); K=TV*EXP(ETA(1)); S1=THETA(2)", (1,), (1,)),
        ("IF (WT.GT.THETA(2)) THEN; K=THETA(1)+ETA(1); ELSE; K=THETA(2)+ETA(1); ENDIF", (1,), (1,)),
        ("IF (TIME.EQ.0) X=THETA(2); K=THETA(1)*X*EXP(ETA(1))", (1,), (1,)),
        ("K=THETA(1)*(1+ETA(1))", (), ()),
        ("K=THETA(1)/EXP(ETA(1))", (), ()),
        ("K=THETA(1)*EXP(THETA(2)*ETA(1))", (), ()),
        ("K=THETA(1)*EXP(ETA(1)); S1=THETA(2)*EXP(ETA(1))", (), ()),
        ("X=THETA(1); K=X+ETA(1); X=2*X; S1=X+ETA(1)", (), ()),
        ("K=THETA(1)*EXP(ETA(1)); IF (ETA(1).GT.0) S1=2", (), ()),
    ],
)
def test_mu_references(pk, etas, thetas):
    layout = generate_layout(pk)
    assert tuple(eta + 1 for eta in layout.mu_etas) == etas
    assert tuple(theta + 1 for theta in layout.mu_thetas) == thetas


@pytest.mark.parametrize(
    ("des", "linear"),
    [
        ("C=A(1)/WT; DADT(1)=THETA(2)-K*C", True),
        ("DADT(1)=-A(1); IF (SEX.EQ.1) DADT(1)=-K*A(1)", True),
        ("DADT(1)=-K*A(1); TABLED=T*A(1)**2", True),
        ("DADT(1)=-K*A(1)*A(1)", False),
        ("DADT(1)=T-K*A(1)", False),
        ("DADT(1)=-K*MAX(A(1),1)", False),
        ("DADT(1)=-K*INT(A(1))", False),
        ("DADT(1)=-K*MOD(A(1),2)", False),
        ("COM(1)=A(1); DADT(1)=-K*COM(1)", False),
        ("ON=0; IF (A(1).GT.1) ON=1; DADT(1)=-K*ON", False),
        ("IF (A(1).GT.COM(1)) COM(1)=A(1); DADT(1)=-K*A(1)", False),
    ],
)
def test_linear_systems(des, linear):
    assert generate_layout(des=des).is_linear == linear


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("T.GT.K", 1),
        ("T-K.LE.0.OR.T/24.GT.2", 2),
        ("T.GT.K.AND.K.LT.T", 1),
        ("T.GT.A(1)", 0),
        ("T*T.GT.K", 0),
    ],
)
def test_switch_times(condition, count):
    assert len(generate_layout(des=f"DADT(1)=0; IF ({condition}) DADT(1)=-A(1)").switch_time_indices) == count


@pytest.mark.parametrize(
    ("pk", "guarded", "varies"),
    [
        ("K=THETA(1)*WT; ELAPSED=TIME; F1=AMT*SEX", {"WT"}, False),
        ("K=WT; K=K*TIME", set(), True),
        ("IF (NEWIND.NE.2) K=1; K=K*WT", set(), True),
    ],
)
def test_guarded_columns(pk, guarded, varies):
    layout = generate_layout(pk, error="W=OCC*THETA(2); Y=F+W*EPS(1)")
    assert {layout.columns[column] for column in layout.guarded_columns} == guarded
    assert layout.system_varies == varies


@pytest.mark.parametrize(
    ("error", "has_effects"),
    [
        ("IF (AMT.GT.0) TABLED=TIME; Y=F+EPS(1)", False),
        ("Y=F+EPS(1); IF (ICALL.EQ.4) DV=Y", False),
        ("IF (AMT.GT.0) LAST=TIME; Y=F*LAST+EPS(1)", True),
        ("IF (WT.GT.0) F_FLAG=1; Y=F+EPS(1)", False),
        ("IF (F.LT.0) EXIT 1 1; Y=F+EPS(1)", True),
    ],
)
def test_side_effects_of_error(error, has_effects):
    assert generate_layout(error=error).error_has_side_effects == has_effects


def test_carried_variables():
    layout = generate_layout(
        "IF (NEWIND.EQ.0) LN2=LOG(2); IF (WT.GT.0) V=EXP(ETA(1)); K=LN2*V", "Y=F+K+EPS(1)"
    )
    assert layout.carried_variables == (layout.slots["LN2"],)


def test_des_is_read_only_through_its_variables():
    des = "CP=A(1)/K; DADT(1)=-CP"
    assert generate_layout(des=des, error="Y=CP+EPS(1)").des_is_read
    assert not generate_layout(des=des, error="Y=A(1)/K+EPS(1)").des_is_read


def test_reads_in_table_only_statements_are_ignored():
    assert generate_layout(error="W=SQRT(SIGMA(1,1)); Y=F+W*EPS(1)").reads_variances
    assert not generate_layout(error="W=SQRT(SIGMA(1,1)); Y=F+EPS(1)").reads_variances
    assert generate_layout(pk="K=THETA(1)*A(1)").pk_reads_amounts
    assert not generate_layout(pk="K=THETA(1); TROUGH=A(1)").pk_reads_amounts


def test_des_reads_time_only_through_its_rates():
    assert generate_layout(des="DADT(1)=-K*T*A(1)").des_reads_time
    assert not generate_layout(des="NOW=T; DADT(1)=-K*A(1)**2").des_reads_time


def test_kinetic_thetas():
    layout = generate_layout(
        "K=THETA(1); IF (WT.GT.THETA(2)) F1=2; BASE=THETA(3)",
        "Y=BASE+F+THETA(4)*EPS(1)",
        extra_records="$MIX; NSPOP=2; P(1)=THETA(5)*THETA(1); P(2)=1-P(1)",
    )
    assert layout.kinetic_thetas == (0, 1)


def test_no_name_or_text_of_the_user_reaches_the_source():
    model = make_problem("$PRED\nSECRET=HIDDEN\nPRINT *, 'private'\nY=SECRET+EPS(1)+ETA(1)", items="HIDDEN")
    source = generate_kernel(model.code, None)[0].lower()
    assert not [word for word in ("secret", "hidden", "private") if word in source]


def test_computed_subscript_of_dosrec_is_refused():
    with pytest.raises(InputError, match="subscript of DOSREC"):
        generate_layout("I=OCC; K=DOSREC(I)")


@pytest.mark.parametrize(
    ("pk", "error", "expected"),
    [
        ("S1=EXP(ETA(2))", "Y=F+SQRT(F)*EPS(1)", ()),
        ("IF (OCC.EQ.2) S1=EXP(ETA(2))", "Y=F+EPS(1)", ()),
        ("IF (ETA(2).GT.0) TABLED=1", "Y=F+EPS(1)", ()),
        ("S1=1; IF (ICALL.EQ.4.AND.ETA(2).GT.0) S1=2", "Y=F+EPS(1)", ()),
        ("U=PHI(ETA(2)); S1=1; IF (U.GT.0.5) S1=2", "Y=F+EPS(1)", (2,)),
        ("S1=1+INT(ETA(2))+MAX(ETA(3),0)", "Y=F+EPS(1)", (2, 3)),
        ("S1=1+PSQRT(ETA(2))+MOD(1,ETA(3))", "Y=F+EPS(1)", (2, 3)),
        ("I=2+ETA(2); S1=THETA(I)", "Y=F+EPS(1)", (2,)),
        ("COM(1)=ETA(3)", "Y=F+COM(1)+EPS(1)", (3,)),
        ("S1=1; DO WHILE (S1.LT.ETA(2)); S1=S1+1; ENDDO", "Y=F+EPS(1)", (2,)),
        ("IF (ETA(3).GT.2) EXIT 1 1", "Y=F+EPS(1)", (3,)),
        ("ALAG1=EXP(ETA(2))", "Y=F+EPS(1)", (2,)),
        ("S1=EXP(ETA(2))", "Y=ETA(3)+EPS(1); IF (F.GT.1) Y=EPS(1)", (1, 2)),
    ],
)
def test_nonsmooth_etas(pk, error, expected):
    layout = generate_layout(f"K=THETA(1)*EXP(ETA(1)); {pk}", error)
    assert tuple(eta + 1 for eta in layout.nonsmooth_etas) == expected
