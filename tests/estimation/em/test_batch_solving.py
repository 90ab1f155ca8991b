"""The batch ODE solver against the scalar solvers, on the same samples."""

import numpy as np
import pandas as pd
import pytest
from support.bound_models import bind_model

from nmpy.engine.tasks.sampling.jobs import ImportanceJob
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.tolerances import SamplingTolerances

SAMPLE_COUNT = 21  # two full batches and a partial one
COLUMNS = ["ID", "TIME", "EVID", "CMT", "AMT", "RATE", "II", "ADDL", "SS", "WT", "DV"]
MODEL = """$SUBROUTINES ADVAN13 TOL=10
$MODEL COMP=(DEPOT, DEFDOSE) COMP=(CENTRAL, DEFOBS) COMP=(TISSUE) COMP=(TARGET)
$PK
KA = THETA(1)*EXP(ETA(1))
VM = THETA(2)*WT/70*EXP(ETA(2))
KON = 1
S2 = 10
A_0(4) = 2*EXP(ETA(3))
{pk}
$DES
DADT(1) = -KA*A(1)
DADT(2) = KA*A(1) - VM*A(2)/(20 + A(2)) - 0.3*A(2) + 0.1*A(3) - 0.01*KON*A(2)*A(4) {des}
DADT(3) = 0.3*A(2) - 0.1*A(3) + 0.05*A(4)
DADT(4) = KON*(2 - A(4) - 0.01*A(2)*A(4)) + 0.001*A(1)
$ERROR
Y = F*(1 + EPS(1)) + THETA(3)*EPS(2)
$THETA 1 8 0.1
$OMEGA 0.2 0.2 0.2
$SIGMA 0.04 1 FIX
$ESTIMATION METHOD=IMP INTERACTION
"""
DOSE = {"EVID": 1, "CMT": 1, "AMT": 100}


def build_records(events):
    """Merge `events`, (time, items) pairs, with the observations of two subjects."""
    defaults = dict.fromkeys(["EVID", "CMT", "AMT", "RATE", "II", "ADDL", "SS"], 0)
    observed = [(time, {"CMT": 2}) for time in (0.5, 1.5, 3, 7, 11, 15, 30)]
    rows = sorted([*events, *observed], key=lambda row: row[0])
    return [
        [subject, time, *(defaults | items).values(), 60 + 2 * time, subject + 1 / (1 + time)]
        for subject in (1, 2)
        for time, items in rows
    ]


def compute_objectives(tolerances, events=((0, DOSE),), pk="", des=""):
    """Return the subjects' objectives from the same samples, for each of `tolerances`."""
    frame = pd.DataFrame(build_records(events), columns=COLUMNS)
    model = bind_model(MODEL.format(pk=pk, des=des), frame)
    (step,), estimates = model.problem.estimations, model.space.initial
    context = EStepContext(model, step, estimates, model.make_zero_etas())
    (proposals,), (sampler,) = context.mode_finder.compute_laplace_proposals(estimates, []), context.samplers
    parameter_set = context.sensitivity_calculator.compute_sensitivities(
        0, estimates, reference=proposals.means
    ).parameter_set
    sample_counts = np.full(2, SAMPLE_COUNT, dtype=np.int32)
    return [
        sampler.run_importance_sampling(
            parameter_set,
            ImportanceJob.create_empty(1, proposals, sample_counts, estimates.omega, 0),
            tolerance,
        ).objectives
        for tolerance in tolerances
    ]


SCALAR_AND_BATCH = [SamplingTolerances(), SamplingTolerances(batch=1e-7)]


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({}, id="bolus"),
        pytest.param({"events": [(0, DOSE | {"II": 4, "ADDL": 3})]}, id="additional doses"),
        pytest.param({"events": [(0, DOSE), (2, DOSE | {"CMT": 2, "RATE": 15})]}, id="infusion"),
        pytest.param({"events": [(0, DOSE), (8, DOSE | {"EVID": 4})]}, id="reset"),
        pytest.param(
            {"events": [(0, DOSE), (2, {"EVID": 2, "CMT": -3}), (8, {"EVID": 2, "CMT": 3})]},
            id="temporarily off",
        ),
        pytest.param(
            {"events": [(0, DOSE), (8, {"EVID": 2, "CMT": -3}), (8, {"EVID": 2, "CMT": 3})]}, id="emptied"
        ),
        pytest.param({"pk": "ALAG1 = 0.5*EXP(ETA(3))"}, id="lag times around an observation"),
        pytest.param({"pk": "KON = 1E5"}, id="stiff"),
        pytest.param({"des": "+ 2*SIN(KA*T) + 2"}, id="time in the rates"),
        pytest.param({"des": "\nIF (T.GT.5) DADT(2) = DADT(2) - 0.1*A(2)"}, id="jump in time"),
    ],
)
def test_the_batch_solver_matches_the_scalar_solver(case):
    scalar, batch = compute_objectives(SCALAR_AND_BATCH, **case)
    assert batch == pytest.approx(scalar, abs=1e-5)
    assert (batch != scalar).all()  # a fallback to the scalar solver would give identical values


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"events": [(0, DOSE | {"AMT": 20, "II": 12, "SS": 1})]}, id="steady state"),
        pytest.param({"pk": "IF (A(2).GT.20) KON = 3"}, id="amounts in $PK"),
        pytest.param({"pk": "MTIME(1) = 4\nKON = 1 + MPAST(1)"}, id="model times"),
    ],
)
def test_a_model_without_an_interval_plan_uses_the_scalar_solver(case):
    scalar, batch = compute_objectives(SCALAR_AND_BATCH, **case)
    assert np.array_equal(batch, scalar)


def test_a_sample_that_fails_in_the_batch_uses_the_scalar_solver():
    """The rates oscillate too fast for the batch solver's step limit."""
    scalar, batch = compute_objectives(SCALAR_AND_BATCH, des="+ 9*SIN(60*T) + 9")
    assert np.array_equal(batch, scalar)


def test_loose_tolerances_take_effect():
    tolerances = [
        SamplingTolerances(),
        SamplingTolerances(1e-6),
        SamplingTolerances(1e-3),
        SamplingTolerances(None, 1e-6),
        SamplingTolerances(None, 1e-3),
    ]
    exact, *others = compute_objectives(tolerances)
    errors = [np.abs(objectives - exact).sum() for objectives in others]
    assert 10 * errors[0] < errors[1] < 0.1
    assert 10 * errors[2] < errors[3] < 0.1
