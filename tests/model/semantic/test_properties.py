import pytest
from fuzzing import make_fuzz_test, mutate_text, seeded_settings
from hypothesis import given
from hypothesis import strategies as st
from model.code_support import build_fragment, make_pred_record, run_block

from nmpy.common.errors import InputError

WORDS = """IF( THEN ELSE ENDIF DOWHILE( ENDDO EXIT RETURN CALL RANDOM( SIMETA( WRITE( PRINT OPEN( FILE=
( ) ) , = = + - * / ** == .GT. .AND. .NOT. & " ' ; 0 1 2 1.5 1E9 1E300 X Y F R T K K12 WT OCC ICALL THETA(
ETA( ERR( OMEGA( BLOCK A( DADT( P( COM( MTIME( MPAST( DOSREC( MIXP MIN( EXP( B( CALLFL NSPOP USE é ٣ ß
REWIND( REPLACE DECLARE INTEGER TO : COMP NCOMP DEFDOSE ADVAN1 ADVAN5 ADVAN10 TRANS2 TOL"""
VALID_CODE = """$ABBR DECLARE B(3) INTEGER I
$ABBR REPLACE ETA(OCC)=ETA(1,2)
$SUBS ADVAN13 TOL=6
$MODEL COMP=(DEPOT DEFDOSE) COMP=CENTRAL
$MIX NSPOP=2
P(1)=THETA(1)
P(2)=1-P(1)
$PK K=EXP(THETA(2)+ETA(OCC))
IF (ICALL==4) THEN
CALL RANDOM(2,R)
WRITE (50,*) R,OMEGA(BLOCK)
ENDIF
B(I+1)=DOSREC(WT)
$DES DADT(1)=-K*A(1)*MPAST(1)
$ERROR Y=F+EPS(1)"""


def combine_formulas(parts):
    joined = st.tuples(parts, st.sampled_from(["+", "-", "*", "*-", "+-"]), parts).map("".join)
    return joined | parts.map("({})".format) | parts.map("({})/4.".format) | parts.map("({})**2".format)


formulas = st.recursive(st.sampled_from(["1.", "2.5", ".5", "3E-1", "WT"]), combine_formulas, max_leaves=20)


@seeded_settings
@given(formulas)
def test_arithmetic_agrees_with_python(formula):
    value = run_block(build_fragment(make_pred_record(f"X={formula}")).code.error, {"WT": 0.7})["X"]
    assert value == pytest.approx(eval(formula, {"WT": 0.7}), abs=1e-9)


@seeded_settings
@given(formulas)
def test_case_whitespace_and_continuation_change_nothing(formula):
    reformatted = formula.lower().replace("(", " ( &  ; on\n ").replace(")", "\t) ")
    assert (
        build_fragment(make_pred_record(f"x = {reformatted}")).code
        == build_fragment(make_pred_record(f"X={formula}")).code
    )


@make_fuzz_test
@given(mutate_text(VALID_CODE, WORDS.split()))
def test_mutated_code_is_built_or_rejected_with_a_diagnostic(text):
    try:
        assert "Y" in build_fragment(text).variables
    except InputError as error:
        assert error.diagnostics
        for position in filter(None, (diagnostic.position for diagnostic in error.diagnostics)):
            assert position.column <= len(position.text) or not position.text
