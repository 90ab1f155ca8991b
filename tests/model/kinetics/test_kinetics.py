import numpy as np
import pytest
from model.code_support import build_fragment, evaluate_expression, make_advan_records, run_block

from nmpy.common.errors import InputError
from nmpy.data.dataset import RecordUsage
from nmpy.model.kinetics.compartments import ErrorCalls, PkCalls

THREE_COMPARTMENTS = "$MODEL COMP=(PERIPH) COMP(DEPOT, INITIALOFF) COMP=CENTRAL"


def evaluate_rates(choice, code, rest=""):
    model = build_fragment(make_advan_records(choice, code.replace(" ", "\n"), rest))
    values = run_block(model.code.pk, {})
    return {
        (flow.source, flow.target): evaluate_expression(flow.rate, values)
        for flow in model.kinetics.transfers
    }


def build_ode_model(options="", rest=THREE_COMPARTMENTS):
    return build_fragment(make_advan_records(f"ADVAN13 {options}", "K=1", rest) + "$DES\nDADT(1)=-K*A(1)")


@pytest.mark.parametrize(
    ("choice", "code", "expected"),
    [
        ("ADVAN1", "K=2", {(1, 0): 2}),
        ("ADVAN=ADVAN1,TRANS=TRANS2", "CL=2 V=4", {(1, 0): 0.5}),
        ("ADVAN=2 TRANS=2", "CL=2 V2=4 KA=3", {(1, 2): 3, (2, 0): 0.5}),
        ("ADVAN3", "K=1 K12=2 K21=3", {(1, 0): 1, (1, 2): 2, (2, 1): 3}),
        ("ADVAN3 TRANS3", "CL=1 V=2 Q=6 VSS=5", {(1, 0): 0.5, (1, 2): 3, (2, 1): 2}),
        ("ADVAN4 TRANS4", "KA=9 CL=1 V2=2 Q=6 V3=3", {(1, 2): 9, (2, 0): 0.5, (2, 3): 3, (3, 2): 2}),
        ("ADVAN3 TRANS5", "AOB=2 ALPHA=4 BETA=1", {(1, 0): 2, (1, 2): 1, (2, 1): 2}),
        ("ADVAN4 TRANS6", "KA=9 K32=2 ALPHA=4 BETA=1", {(1, 2): 9, (2, 0): 2, (2, 3): 1, (3, 2): 2}),
        (
            "ADVAN12 TRANS4",
            "KA=9 CL=1 V2=2 Q3=6 V3=3 Q4=8 V4=16",
            {(1, 2): 9, (2, 0): 0.5, (2, 3): 3, (3, 2): 2, (2, 4): 4, (4, 2): 0.5},
        ),
    ],
)
def test_translators(choice, code, expected):
    assert evaluate_rates(choice, code) == pytest.approx(expected)


def test_three_exponents_are_the_eigenvalues():
    matrix = np.zeros((4, 4))
    for (source, target), rate in evaluate_rates(
        "ADVAN11 TRANS6", "ALPHA=5 BETA=1 GAMMA=0.1 K21=2 K31=0.3"
    ).items():
        matrix[target, source] -= rate
        matrix[source, source] += rate
    assert sorted(np.linalg.eigvals(matrix[1:, 1:])) == pytest.approx([0.1, 1, 5])


def test_general_linear_rate_constants_are_identified_by_name():
    actual = evaluate_rates("ADVAN5", "K12=1 K1T11=2 K112T1=7 K20=3 K3T13=4 K102=5 KA=6", "$MODEL NCOMPS=12")
    assert actual == {(1, 2): 1, (1, 11): 2, (2, 0): 3, (3, 0): 4, (10, 2): 5}


@pytest.mark.parametrize("choice", ["ADVAN5", "ADVAN7"])
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("K12=1 K=2", "K"),
        ("K12=1 K10=3 K=2", "K"),
        ("K12=1 K=2 THALF=0.693/K", "K"),
        ("K12=1 KEL=2", "KEL"),
        ("K12=1 K30=2", "K30"),
        ("K12=1 K2=2", "K2"),
    ],
)
def test_a_rate_constant_that_defines_no_flow_is_an_error(choice, code, name):
    with pytest.raises(InputError, match=f"{name} is not a rate constant of this {choice} model"):
        evaluate_rates(choice, code, "$MODEL NCOMPS=2")


def test_a_rate_constant_may_be_computed_from_k():
    assert evaluate_rates("ADVAN5", "KA=1 K=2 KE=K K12=KA K20=KE", "$MODEL NCOMPS=2") == {
        (1, 2): 1,
        (2, 0): 2,
    }


def test_an_unused_rate_constant_gets_a_notice_if_the_model_has_elimination():
    model = build_fragment(make_advan_records("ADVAN5", "K12=1\nK20=2\nK34=3", "$MODEL NCOMPS=2"))
    assert [notice.message for notice in model.notices] == ["K34 is not a rate constant of this ADVAN5 model"]


def test_michaelis_menten():
    model = build_fragment(make_advan_records("ADVAN10 TOL=5", "VM=6\nKM=2"))
    assert run_block(model.code.pk + model.code.des, {"A(1)": 4})["DADT(1)"] == -4
    assert (model.kinetics.transfers, model.code.arrays) == ((), (("DADT", (1,)),))


def test_additional_parameters():
    model = build_fragment(
        make_advan_records("ADVAN2", "K=1\nKA=1\nSC=1\nS0=1\nF1=1\nF3=1\nR2=1\nD1=1\nALAG1=1\nTSCALE=1")
    )
    (depot, central), output = model.kinetics.compartments, model.kinetics.output
    assert (depot.bioavailability, depot.duration, depot.lag, depot.scale) == ("F1", "D1", "ALAG1", None)
    assert (central.scale, central.rate, output.scale, output.bioavailability) == ("SC", "R2", "S0", "F3")
    assert model.kinetics.time_scale == "TSCALE"
    rules = model.compartments
    assert (rules.dosable, rules.may_turn_off) == ({1, 2}, {1, 3})
    assert (rules.modelled_rate, rules.modelled_duration) == ({2}, {1})


@pytest.mark.parametrize(
    ("model", "dose", "observation"),
    [
        (THREE_COMPARTMENTS, 2, 3),
        ("$MODEL COMP=(A NODOSE) COMP=(26XYL)", 2, 1),
        ("$MODEL NCM=3 COMP=(CENTRAL) COMP=(DEFOBS,DEFDOS)", 2, 2),
        ("$MODEL COMP=(DEPOT NODOSE) COMP=(INIT) COMP=('DEFDOSE')", 2, 1),
    ],
)
def test_default_compartments(model, dose, observation):
    kinetics = build_ode_model(rest=model).kinetics
    assert (kinetics.default_dose, kinetics.default_observation) == (dose, observation)


def test_compartment_names_serve_as_indices():
    model = build_fragment(
        make_advan_records("ADVAN6", "P(1)=2", THREE_COMPARTMENTS) + "$DES\nDADT(CENTRAL)=P(1)*A(DEPOT)"
    )
    assert run_block(model.code.pk + model.code.des, {"A(2)": 4})["DADT(3)"] == 8


def test_initial_steady_state_of_the_model_record():
    assert run_block(build_ode_model(rest=THREE_COMPARTMENTS + " I_SS=1").code.pk, {})["I_SS"] == 1


@pytest.mark.parametrize(
    ("options", "record", "relative", "absolute"),
    [
        ("TOL9", "", 1e-9, 1e-12),
        ("TOL 7 ATOL=6 SSTOL=8", "", 1e-8, 1e-6),
        ("", "$TOL NRD=7\nANRD(2)=8", 1e-7, 1e-8),
        ("TOL=3", "", 1e-6, 1e-12),
        ("TOL=15", "", 1e-12, 1e-12),
    ],
)
def test_tolerances(options, record, relative, absolute):
    kinetics = build_ode_model(options, f"{THREE_COMPARTMENTS}\n{record}").kinetics
    assert (kinetics.relative_tolerance / relative, kinetics.absolute_tolerance / absolute) == pytest.approx(
        (1, 1)
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", PkCalls.EVERY_EVENT),
        ("callfl = 1", PkCalls.ONCE_PER_SUBJECT),
        ("(ONCE/IND.REC.)", PkCalls.ONCE_PER_SUBJECT),
        ("(COMRES=-1; NEW EVENT TIME)", PkCalls.NEW_TIME),
        ("(NON-EVENT)", PkCalls.EVERY_EVENT_AND_DOSE_TIME),
        ("MTIME(1)=2", PkCalls.EVERY_EVENT_AND_DOSE_TIME),
        ("CALLFL=-1\nX=DOSTIM", PkCalls.EVERY_EVENT),
    ],
)
def test_when_pk_is_called(line, expected):
    assert build_fragment(make_advan_records("ADVAN1", f"{line}\nK=1")).kinetics.pk_calls is expected


def test_when_error_is_called():
    model = build_fragment("$SUBS ADVAN1\n$PK K=1\n$ERROR (ONLY OBSERVATIONS)\nY=F")
    assert (model.kinetics.error_calls, len(model.code.error)) == (ErrorCalls.OBSERVATIONS, 1)


def test_where_each_item_is_read():
    model = build_fragment("$SUBS ADVAN1\n$PK\nCALLFL=1\nK=WT\nS2=TIME\n$ERROR\nY=F+OCC*EPS(1)")
    assert model.record_usage == {
        "WT": RecordUsage.FIRST,
        "TIME": RecordUsage.NONE,
        "OCC": RecordUsage.OBSERVATIONS,
    }


def test_a_quoted_attribute_is_a_compartment_name():
    kinetics = build_ode_model(rest='$MODEL COMP=("DEFOBS") COMP=(B, DEFOBS)').kinetics
    assert (kinetics.compartments[0].name, kinetics.default_observation) == ("DEFOBS", 2)


def test_explicit_basic_parameters_reach_the_equations():
    model = build_fragment(
        make_advan_records("ADVAN6 TOL=5", "P(1)=3", "$MODEL NCOMPS=1") + "$DES\nDADT(1)=-P(1)*A(1)"
    )
    assert run_block(model.code.pk + model.code.des, {"A(1)": 4})["DADT(1)"] == -12
