"""A log-transformed concentration and an untransformed effect in one model."""

import numpy as np
import pandas as pd
import pytest
from support import bolus_study as bolus

import nmpy
from nmpy.workflow.common.fitted_model import load_model
from nmpy.workflow.diagnostics.records import annotate_records

EFFECT = "20*(1 - 0.5*F/(1 + F))"
IF_BLOCK = f"""IF (TYPE.EQ.1) THEN
  IPRED = {{}}
  W = 1
ELSE
  IPRED = {EFFECT}
  W = 10
ENDIF
Y = IPRED + W*EPS(1)"""
MIXED_SCALES = IF_BLOCK.format("LOG(F)")


def compute_effect(concentration):
    return 20 * (1 - 0.5 * concentration / (1 + concentration))


def create_study():
    data = bolus.simulate_study(8).assign(TYPE=1)
    effects = data[data["AMT"] == 0].assign(TYPE=2, DV=lambda rows: compute_effect(rows["DV"]))
    return pd.concat([bolus.log_transform_dv(data), effects]).sort_index(kind="stable", ignore_index=True)


def find_scales(directory, data, error, **options):
    model = load_model(bolus.write_run_files(directory, data, error=error))
    records = annotate_records(model.problem, model.data, **options)
    return {
        name[2:]: "/".join(rows["scale"].unique())
        for name, rows in records.group_by_endpoint(records.observations)
    }


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    return bolus.run_evaluation(tmp_path_factory.mktemp("endpoints"), create_study(), error=MIXED_SCALES)


@pytest.mark.parametrize("label", ["DVID", "FLAG", "TYPE", "ANALYTE"])
@pytest.mark.parametrize(
    "error",
    [
        MIXED_SCALES,
        f"IF (TYPE.EQ.1) Y = LOG(F) + EPS(1)\nIF (TYPE.EQ.2) Y = {EFFECT} + EPS(1)",
        f"IPRED = LOG(F)\nIF (TYPE.GT.1) IPRED = {EFFECT}\nY = IPRED + EPS(1)",
        f"Q = 0\nIF (TYPE.EQ.1) Q = 1\nY1 = LOG(F) + EPS(1)\nY2 = {EFFECT} + EPS(1)\nY = Q*Y1 + (1 - Q)*Y2",
        f"Y = (2 - TYPE)*LOG(F + 1E-9) + (TYPE - 1)*{EFFECT} + EPS(1)",
        "IPRED = F\nIF (IPRED.GT.0.AND.TYPE.EQ.1) IPRED = LOG(IPRED)\nY = IPRED*(1 + EPS(1))",
        f"IPK = -9\nIF (F.GT.0) IPK = DLOG(F)\n{IF_BLOCK.format('IPK')}",
    ],
)
def test_each_endpoint_has_its_own_scale(tmp_path, label, error):
    data = create_study().rename(columns={"TYPE": label})
    assert find_scales(tmp_path, data, error.replace("TYPE", label)) == {
        f"{label} 1": "log",
        f"{label} 2": "linear",
    }


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [
        ("PLOG(F)", "log"),
        ("LOG(A(1)) - LOG(V)", "log"),
        ("MAX(LOG(F), -9)", "log"),
        ("LOG10(F)", "log10"),
        ("LOG(F)/LOG(10)", "log10"),
        ("0.434*LOG(F)", "log10"),
        ("LOG(F)/LOG(2)", "log2"),
        ("LOG(F/(1 - F))", "logit"),
        ("EXP(LOG(F))", "linear"),
        ("THETA(1) + THETA(2)*LOG(F)", "linear"),
        ("THETA(1) - LOG(1 + F)", "linear"),
        ("LOG(DOSE) - LOG(V) - CL/V*TIME", "log"),
        ("F + LOG(WT)", "linear"),
    ],
)
def test_the_scale_follows_from_the_prediction(tmp_path, prediction, expected):
    assert set(find_scales(tmp_path, bolus.simulate_study(2), f"Y = {prediction} + EPS(1)").values()) == {
        expected
    }


def test_the_compartment_selects_the_scale(tmp_path):
    data = create_study().assign(CMT=lambda rows: rows["TYPE"] - 1).drop(columns="TYPE")
    error = MIXED_SCALES.replace("TYPE.EQ.1", "CMT.EQ.0")
    assert find_scales(tmp_path, data, error) == {"CMT 0": "log", "CMT 1": "linear"}


def test_linear_endpoints_are_separated_but_covariates_and_censoring_are_not(tmp_path):
    data = create_study()
    two_endpoints = f"Y = F*(1 + EPS(1))\nIF (TYPE.EQ.2) Y = THETA(1)*{EFFECT} + THETA(2)*EPS(1)"
    assert list(find_scales(tmp_path, data, two_endpoints.replace("(1 + EPS", "(1 + THETA(1)*EPS"))) == [
        "TYPE 1",
        "TYPE 2",
    ]
    assert list(find_scales(tmp_path, data, "W = 1\nIF (TYPE.EQ.2) W = THETA(1)\nY = F + W*EPS(1)")) == [""]
    assert list(
        find_scales(tmp_path, bolus.censor_observations(bolus.simulate_study(8)), bolus.CENSORING)
    ) == [""]
    npde_aware = "IF (TYPE.EQ.1.OR.NPDE_MODE.EQ.1) Y = LOG(F) + THETA(1)*EPS(1)\n"
    npde_aware += "IF (TYPE.EQ.2.AND.NPDE_MODE.EQ.0) Y = PHI(-LOG(F)/THETA(1))"
    assert find_scales(tmp_path, data, npde_aware) == {"": "log"}


def test_dv_scale_overrides_the_code(tmp_path):
    assert set(find_scales(tmp_path, create_study(), MIXED_SCALES, dv_scale="log10").values()) == {"log10"}


def test_validate_transforms_only_the_logarithmic_endpoint(control):
    rows = bolus.select_observations(create_study())
    concentrations, is_effect = bolus.compute_concentration(rows), rows["TYPE"] == 2
    expected = {
        "TYPE 1": (concentrations - np.exp(rows["DV"]))[~is_effect],
        "TYPE 2": (compute_effect(concentrations) - rows["DV"])[is_effect],
    }
    table = nmpy.validate(control, create_study(), threads=1).tables["errors"]
    values = table.query("prediction == 'population'").set_index(["endpoint", "measure"])["value"]
    for name, errors in expected.items():
        assert values[name, "mean error"] == pytest.approx(errors.mean())
        assert values[name, "root mean squared error"] == pytest.approx(np.sqrt((errors**2).mean()))


def test_vpc_corrects_each_endpoint_on_its_scale(control):
    rows = bolus.select_observations(create_study())
    logarithms = np.log(bolus.compute_concentration(rows.query("TYPE == 1")))
    effects = compute_effect(bolus.compute_concentration(rows.query("TYPE == 2")))
    corrected = [rows["DV"] - logarithms + logarithms.median(), rows["DV"] / effects * effects.median()]
    table = nmpy.vpc(control, samples=20, corrected=True, bins=1, percentiles=[10], threads=1).tables["bins"]
    assert list(table["observations"]) == [len(logarithms), len(effects)]
    assert list(table["observed"]) == pytest.approx([values.quantile(0.1) for values in corrected])
    with pytest.raises(nmpy.InputError, match="one scale of DV in each bin"):
        nmpy.vpc(control, samples=20, corrected=True, endpoint="none")
