import pytest
from model.stream_support import build_stream_text, load_stream_text, parse_problem

from nmpy.model import load_stream
from nmpy.model.problem import InitialEtas
from nmpy.model.steps import (
    CovarianceStep,
    EmOptions,
    Estimation,
    Likelihood,
    Method,
    RandomSourceSpec,
    ResidualOptions,
    Simulation,
    TableRowSelection,
)

THREE_ETAS = "$OMEGA 1 1 1\n"
KINETICS = (
    "$SUBS ADVAN13 TOL=6\n$MODEL COMP=A\n$PK K=THETA(1)+ETA(1)\n$DES DADT(1)=-K*A(1)\n$ERROR Y=F+EPS(1)\n"
)


def parse_steps(*records):
    return parse_problem("\n".join(f"$ESTIMATION {record}" for record in records)).estimations


def join_labels(items):
    return " ".join(item.label for item in items)


def test_spellings_of_estimation_options():
    (step,) = parse_steps(
        "meth COND, INTER LAPLACE -2LL MAX = 99 SIG 4 NOHAB NOTBT MSF='a b' FORMAT=,1PE15.8 SLOW=1"
    )
    assert step == Estimation(
        Method.CONDITIONAL,
        laplace=True,
        interaction=True,
        likelihood=Likelihood.MINUS_2LL,
        max_evaluations=99,
        significant_digits=4,
        abort=False,
        theta_bound_test=False,
        msfo="a b",
        format=",1PE15.8",
    )


def test_options_are_inherited():
    saem, imp, foce, fo = parse_steps(
        "METHOD=SAEM NITER=7 ISAMPLE=3 PRINT=5 GRD=TS(1,2)",
        "METHOD=IMP EONLY=1",
        "METH=1 LAP",
        "METH=0 NOINTER",
    )
    assert (saem.interaction, saem.em) == (True, EmOptions(niter=7, isample=3))
    assert (imp.print_interval, imp.em) == (5, EmOptions(niter=7, isample=3, eonly=1))
    assert (foce.title, fo.title) == ("Laplacian Conditional Estimation with Interaction", "First Order")


def test_auto_resets_options_for_each_step():
    _, imp = parse_steps("METHOD=SAEM AUTO=1 ISAMPLE=2 SEED=9", "METHOD=IMP NITER=5")
    assert (imp.em, imp.no_prior) == (EmOptions(niter=5, auto=1, seed=9), True)


def test_em_with_a_likelihood_implies_no_interaction():
    assert not parse_steps("METHOD=IMP LIKE")[0].interaction


def test_atol_only_tightens():
    for digits, tolerance in ((14, 1e-14), (4, 1e-12)):
        loaded = parse_problem(f"{KINETICS}$ESTIMATION ATOL={digits}", without=["PRED"])
        assert loaded.kinetics.absolute_tolerance == pytest.approx(tolerance, abs=0)


def test_omitted_steps():
    loaded = parse_problem("$ESTIMATION OMITTED\n$COV OMIT\n$SIM OMITTED\n$TABLE ID OMITTED\n$SCAT OMITTED")
    assert not any((loaded.estimations, loaded.covariance, loaded.simulation, loaded.tables, loaded.scatters))


def test_covariance_records_continue_each_other():
    expected = CovarianceStep("S", print_eigenvalues=True, print_r=True, unconditional=True, compress=True)
    assert parse_problem("$COVR MAT=S PRINT=E UNCOND\n$COV PRINT=r COMP SIGL=12").covariance == expected


def test_simulation():
    loaded = parse_problem(
        "$SIML (1 2 NEW) (3,UNI) NSUB=4 ONLY NOPRED REW RANMETHOD=4", without=["ESTIMATION"]
    )
    sources = (RandomSourceSpec(1, 2, new=True), RandomSourceSpec(3, uniform=True))
    assert loaded.simulation == Simulation(sources, 4, only=True, prediction=False, rewind=True)
    assert not loaded.data_requirements.fitted


def test_initial_etas():
    assert parse_problem(f"{THREE_ETAS}$ETAS .5 -1").initial_etas == InitialEtas((0.5, -1, 0))
    assert parse_problem("$PHIS FILE=a.phi TBLN=2").initial_etas == InitialEtas((), "a.phi", 2, are_phis=True)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("ID PRED DV CL", "ID DV CL DV PRED RES WRES"),
        ("ID DV", "ID DV PRED RES WRES"),
        ("ID DV PRED", "ID DV DV PRED RES WRES"),
        ("(ID,PRED) CL NOAPP", "ID PRED CL"),
        ("ETA(2) ETA1 ETAS(2:LAST) G21 H11 NOAPPEND", "ETA2 ETA1 ETA2 ETA3 G21 H11"),
        (
            "ETAS(3 TO 1 BY -2) ETAS(1,3) ETAS(2) ETAS(2:1) NOAPPEND",
            "ETA3 ETA1 ETA1 ETA3 ETA2 ETA3 ETA2 ETA1",
        ),
        ("P=PRED CL = CLEAR", "CLEAR DV P RES WRES"),
        ("COM(1) G11=COM(2) NOAPPEND\n$ABBR COMRES=2", ":001 G11"),
        ("ETA(CL) ETA1 NOAPPEND\n$ABBR REPLACE ETA(CL)=ETA(1)", "ETA(CL) ETA(CL)"),
        ("ETA(CL) NOAPPEND\n$ABBR REPLACE ETA(CL)=ETA(1)\n$DEFAULT NOSUB=1", "ETA1"),
        ("FORM SEED DV ID SEED=3\n$INPUT ID WT FORM SEED conc=DV", "FORM SEED conc ID conc PRED RES WRES"),
    ],
)
def test_table_columns(written, expected):
    assert join_labels(parse_problem(f"{THREE_ETAS}$TABLE {written}").tables[0].items) == expected


def test_table_option_inheritance():
    loaded = parse_problem(
        "$TABLE ID C=CL TIME BY TIME EXCLUDE_BY WT FILE=t FORMAT=,F8.3 FIRSTREC NOHEAD NOPRINT ESAMPLE=9\n"
        "$TABLE CL NOAPPEND FILE=t RFORMAT='(F8.0,' RFORMAT='F9.1)'\n$TABLE C NOAPPEND RFORMAT=NONE"
    )
    first, second, third = loaded.tables
    assert (join_labels(first.sort_by), join_labels(first.exclude_by), first.rows) == (
        "TIME",
        "WT",
        TableRowSelection.FIRST,
    )
    assert not any((first.title, first.labels, first.printed, first.forward, third.forward, third.row_format))
    assert (second.forward, second.format, second.row_format) == (True, ",F8.3", "(F8.0,F9.1)")
    assert (join_labels(second.items), second.items, second.rows) == ("C", third.items, TableRowSelection.ALL)
    assert loaded.residual_options == ResidualOptions(samples=9)
    assert (loaded.data_requirements.code_labels, loaded.data_requirements.reported_labels) == (
        {"WT"},
        {"ID", "TIME", "DV"},
    )


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("(RES WRES) VS TIME BY ID", ["RES TIME ID", "WRES TIME ID"]),
        ("WRES * (PRED,WT)", ["WRES PRED", "WRES WT"]),
        ("PRED DV", ["PRED DV"]),
        ("(PRED CL) (DV)", ["PRED DV", "CL DV"]),
    ],
)
def test_scatter_families(written, expected):
    assert [
        join_labels((s.ordinate, s.abscissa, *s.by)) for s in parse_problem(f"$SCAT {written}").scatters
    ] == expected


def test_scatter_options():
    (plot,) = parse_problem(
        "$INPUT ID WT UNIT DV\n$SCAT PRED VS DV UNIT NOORD0 AB0 FROM 2 TO 9 UNCOND"
    ).scatters
    assert (plot.unit_line, plot.ordinate_zero, plot.abscissa_zero) == (True, False, True)
    assert (plot.first_record, plot.last_record, plot.conditional) == (2, 9, False)


@pytest.mark.parametrize(
    ("records", "is_single"),
    [
        ("$PRED Y=THETA(1)+ERR(1)", True),
        ("$PRED Y=THETA(1)+ETA(1)", True),
        ("$PRED Y=THETA(1)+ETA(1)\n$ESTIMATION METHOD=1 LAPLACE -2LL", False),
        ("$PRED Y=THETA(1)+ETA(1)\n$ESTIMATION METHOD=IMP", False),
        ("$PRED Y=THETA(1)+ETA(1)+ERR(1)", False),
    ],
)
def test_single_subject_data(records, is_single):
    assert parse_problem(records, without=["SIGMA"]).single_subject is is_single


def test_a_later_problem_reuses_the_code_and_the_data():
    first, second = load_stream_text(
        build_stream_text() + "$PROB next; one\n$MSFI a.msf\n$TABLE ETAS(1:LAST) NOAPPEND"
    ).problems
    assert (second.number, second.title, second.msfi.file) == (2, "next; one", "a.msf")
    assert (second.code, second.input, second.data.reused, second.thetas) == (
        first.code,
        first.input,
        True,
        (),
    )
    assert join_labels(second.tables[0].items) == "ETA1"


def test_include_with_copies(tmp_path):
    (tmp_path / "Next.ctl").write_text("$PROB\n$DATA d.csv RECS=ID NOREWIND\n$THETA 2\n$OMEGA 1\n$SIGMA 1\n")
    problems = load_stream(
        tmp_path / "run.ctl", build_stream_text() + "include next.ctl 3 ; the others"
    ).problems
    assert [loaded.data.record_label for loaded in problems] == [None, "ID", "ID", "ID"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_stream_loads_however_it_was_saved(tmp_path, encoding, line_end):
    text = build_stream_text("$THETA\t1 ; é\n\x1a")
    path = tmp_path / "run.ctl"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert load_stream(path).problems == load_stream_text(text).problems


@pytest.mark.parametrize("separator", [" ", "=", " = "])
def test_msfi_file_name_may_follow_an_equals_sign(separator):
    assert parse_problem(f"$MSFI{separator}MSF1", without=("THETA", "OMEGA", "SIGMA")).msfi.file == "MSF1"


def test_nofdatacsv_changes_nothing():
    assert parse_problem("$DATA d.csv NOFDATACSV").data == parse_problem().data
