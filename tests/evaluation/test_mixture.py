"""$MIX against the objectives of each subpopulation alone."""

import numpy as np
import pytest
from support.bound_models import run_model
from support.objective_models import MIXTURE, ObjectiveExample, make_study_data
from support.objective_reference import METHODS

TABLE = "$TABLE ID EST PRED NOAPPEND NOPRINT FILE=out\n"
RATES = np.array([0.14, 0.27])


def make_subpopulation(rate, variance):
    def compute_moments(rows, eta):
        mean = 10 * np.exp(eta[0] - rate * np.exp(eta[1]) * rows["TIME"])
        return mean, np.diag(0.02 * mean**2)

    return ObjectiveExample(MIXTURE, make_study_data(), compute_moments, np.diag([0.1, variance]))


@pytest.mark.parametrize("method", METHODS)
def test_likelihoods_are_weighted_by_the_mixing_probabilities(method):
    slow, fast = make_subpopulation(RATES[0], 0.03), make_subpopulation(RATES[1], 0.05)
    joint = np.exp(
        -0.5 * np.column_stack([slow.compute_objectives(method), fast.compute_objectives(method)])
    ) * [0.3, 0.7]
    result = run_model(slow.make_control_text(method) + TABLE, slow.frame)
    assert result.final.individuals.objectives == pytest.approx(-2 * np.log(joint.sum(axis=1)), abs=1e-5)
    table, most_probable = result.tables["out"], joint.argmax(axis=1)[slow.frame.ID - 1]
    assert {*most_probable} == {0, 1}
    assert np.array_equal(table.EST, most_probable + 1)
    np.testing.assert_allclose(table.PRED, 10 * np.exp(-RATES[most_probable] * slow.frame.TIME))


def test_simulation_draws_each_subject_from_one_subpopulation():
    frame = make_study_data(1000)
    text = (
        f"{MIXTURE}$SIMULATION (77) ONLYSIMULATION\n$TABLE ID EST NUM K ETA2 ETA3 NOAPPEND NOPRINT FILE=out"
    )
    table = run_model(text, frame).tables["out"]
    assert (table.groupby("ID").NUM.nunique() == 1).all()
    assert (table.NUM == 1).mean() == pytest.approx(0.3, abs=4 * np.sqrt(0.3 * 0.7 / 1000))
    expected = np.where(table.NUM == 1, RATES[0] * np.exp(table.ETA2), RATES[1] * np.exp(table.ETA3))
    np.testing.assert_allclose(table.K, expected)
