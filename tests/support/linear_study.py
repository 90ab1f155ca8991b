"""A balanced study with a linear model, whose maximum likelihood is known in closed form."""

import numpy as np
import pandas as pd

SUBJECT_COUNT, VISIT_COUNT = 24, 4
LINEAR_CODE = "B = THETA(1) + THETA(2)*X\nY = B + ETA(1) + EPS(1)"


def simulate_study():
    """X raises the response, Z does nothing, and ARM 3 doubles it."""
    random = np.random.default_rng(7)
    subjects = pd.DataFrame(
        {"ID": np.arange(1, SUBJECT_COUNT + 1), "X": np.linspace(1, 4, SUBJECT_COUNT).round(2)}
    )
    subjects["Z"] = random.normal(size=SUBJECT_COUNT).round(2)
    subjects["ARM"] = np.resize([1, 2, 2, 3], SUBJECT_COUNT)
    means = (10 + subjects["X"]) * np.where(subjects["ARM"] == 3, 2, 1) + random.normal(size=SUBJECT_COUNT)
    data = subjects.loc[subjects.index.repeat(VISIT_COUNT)].reset_index(drop=True)
    return data.assign(DV=(np.repeat(means.to_numpy(), VISIT_COUNT) + random.normal(size=len(data))).round(3))


def write_run_files(
    directory, name, *, code=LINEAR_CODE, theta="10 0 FIX", omega="1", data="", estimation="METHOD=1"
):
    if not (directory / "study.csv").exists():
        simulate_study().to_csv(directory / "study.csv", index=False)
    path = directory / f"{name}.ctl"
    path.write_text(
        f"$PROBLEM a line\n$INPUT ID X Z ARM DV\n$DATA study.csv IGNORE=@ {data}\n$PRED\n{code}\n"
        f"$THETA {theta}\n$OMEGA {omega}\n$SIGMA 1\n$ESTIMATION {estimation}\n"
    )
    return path


def compute_minimum_ofv(*predictors):
    """Return the minimum OFV with an intercept and `predictors`, each with one value per subject."""
    dv = simulate_study()["DV"].to_numpy().reshape(SUBJECT_COUNT, VISIT_COUNT)
    means, design = dv.mean(axis=1), np.column_stack([np.ones(SUBJECT_COUNT), *predictors])
    between = VISIT_COUNT * np.mean((means - design @ np.linalg.lstsq(design, means)[0]) ** 2)
    within = dv.var(axis=1, ddof=1).mean()
    return SUBJECT_COUNT * (np.log(between) + (VISIT_COUNT - 1) * np.log(within) + VISIT_COUNT)


def compute_subject_means(item):
    return simulate_study().groupby("ID")[item].mean().to_numpy()
