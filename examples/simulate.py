"""Writes the examples' simulated data, with NumPy and SciPy alone: python simulate.py [DIRECTORY]."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import RandomState  # its stream is the same in every version of NumPy
from scipy.integrate import solve_ivp
from scipy.linalg import expm

SEED = 2024
Rows = Iterator[dict[str, float]]


@dataclass(frozen=True)
class TrueParameters:
    """The simulation parameters, in the control stream's order. OMEGA and SIGMA are diagonal."""

    theta: tuple[float, ...]
    omega: tuple[float, ...]
    sigma: tuple[float, ...]

    def draw_eta_factors(self, rng: RandomState) -> np.ndarray:
        """One subject's EXP(ETA)."""
        return np.exp(rng.normal(0, np.sqrt(self.omega)))

    def draw_eps(self, rng: RandomState, count: int) -> np.ndarray:
        """One row for each EPS."""
        return rng.normal(0, np.sqrt(self.sigma), (count, len(self.sigma))).T


TRUTHS = {
    "kinetics/michaelis_menten": TrueParameters((20, 2, 30), (0.06, 0.04), (0.01, 0.0025)),
    "kinetics/warfarin": TrueParameters((1, 0.135, 8, 100, 0.05, 1.2), (0.07, 0.04, 0.01, 0.16), (0.01, 16)),
    "kinetics/transit": TrueParameters((2, 5, 50), (0.09, 0.09, 0.04), (0.01, 0.0004)),
    "kinetics/target_mediated": TrueParameters((0.25, 3, 2, 1, 0.2), (0.09, 0.04, 0.06), (0.02,)),
    "population/censored": TrueParameters((5, 50, 0.15), (0.09, 0.04), (1,)),
    "population/occasions": TrueParameters((5, 50), (0.09, 0.04, 0.04, 0.04, 0.04), (0.01,)),
    "population/mixture": TrueParameters((5, 50, 1.5, 0.3), (0.04, 0.04), (0.01,)),
    "population/time_to_event": TrueParameters((30, 1.5, -0.7), (0,), ()),
    "population/saem": TrueParameters((5, 20, 10, 60), (0.09, 0.09, 0.09, 0.09), (0.01,)),
    "residual_error/additive": TrueParameters((5, 50), (0.09, 0.04), (0.01,)),
    "residual_error/proportional": TrueParameters((5, 50), (0.09, 0.04), (0.02,)),
    "residual_error/combined": TrueParameters((5, 50), (0.09, 0.04), (0.01, 0.0025)),
    "residual_error/power": TrueParameters((5, 50, 0.5), (0.09, 0.04), (0.01,)),
    "residual_error/log_transformed": TrueParameters((5, 50), (0.09, 0.04), (0.04,)),
    "residual_error/autocorrelated": TrueParameters((5, 50, 0.5), (0.09, 0.04), (0.02,)),
}

TIMES = np.array([0.5, 1, 2, 4, 8, 12, 24, 36])


def make_observation_rows(times: np.ndarray, **columns: np.ndarray | float) -> Rows:
    yield from pd.DataFrame({"TIME": times, **columns}).to_dict("records")


def compute_bolus_concentrations(clearance: float, volume: float) -> np.ndarray:
    """Concentrations at TIMES after 100 mg into one compartment."""
    return 100 / volume * np.exp(-clearance / volume * TIMES)


def solve_linear_system(rates: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Amounts, one row for each compartment, after 100 mg into the first."""
    return 100 * expm(rates * times[:, None, None])[:, :, 0].T


def integrate_ode(
    compute_rates: Callable[..., Sequence[float]], start: Sequence[float], times: np.ndarray
) -> np.ndarray:
    span = (0, times[-1])
    return solve_ivp(lambda _, y: compute_rates(*y), span, start, "LSODA", times, rtol=1e-10, atol=1e-12).y


def simulate_michaelis_menten(subject: int, rng: RandomState) -> Rows:
    truth = TRUTHS["kinetics/michaelis_menten"]
    vmax, km, volume = truth.theta * np.insert(truth.draw_eta_factors(rng), 1, 1)
    dose = (50, 200, 800)[subject % 3]
    times = (dose / 20 + 6) * np.array([0.02, 0.1, 0.25, 0.4, 0.6, 0.8, 1, 1.2])
    (concentration,) = integrate_ode(lambda c: [-vmax / volume * c / (km + c)], [dose / volume], times)
    proportional, additive = truth.draw_eps(rng, len(times))
    yield {"TIME": 0, "AMT": dose}
    yield from make_observation_rows(times, DV=concentration * (1 + proportional) + additive)


def simulate_warfarin(subject: int, rng: RandomState) -> Rows:
    truth = TRUTHS["kinetics/warfarin"]
    ka, clearance, volume, base, kout, ic50 = truth.theta * np.insert(truth.draw_eta_factors(rng), [0, 3], 1)
    times = np.array([1, 3, 8, 24, 48, 72, 96, 144])

    def compute_rates(depot: float, concentration: float, activity: float) -> list[float]:
        synthesis = kout * base * (1 - concentration / (ic50 + concentration))
        return [-ka * depot, (ka * depot - clearance * concentration) / volume, synthesis - kout * activity]

    _, concentration, activity = integrate_ode(compute_rates, [100, 0, base], times)
    proportional, additive = truth.draw_eps(rng, len(times))
    yield {"TIME": 0, "AMT": 100, "CMT": 1}
    yield from make_observation_rows(times, CMT=2, DV=concentration * (1 + proportional))
    yield from make_observation_rows(times, CMT=3, DV=activity + additive)


def simulate_transit(subject: int, rng: RandomState) -> Rows:
    truth = TRUTHS["kinetics/transit"]
    mean_time, clearance, volume = truth.theta * truth.draw_eta_factors(rng)
    rates = 4 / mean_time * (np.eye(5, k=-1) - np.eye(5))
    rates[4, 4] = -clearance / volume
    concentration = solve_linear_system(rates, TIMES)[4] / volume
    proportional, additive = truth.draw_eps(rng, len(TIMES))
    yield {"TIME": 0, "AMT": 100}
    yield from make_observation_rows(TIMES, DV=concentration * (1 + proportional) + additive)


def simulate_target_mediated(subject: int, rng: RandomState) -> Rows:
    truth = TRUTHS["kinetics/target_mediated"]
    clearance, volume, base, kdeg, kint = truth.theta * np.r_[truth.draw_eta_factors(rng), 1, 1]
    dose, times = (30, 100, 300)[subject % 3], np.array([0.1, 1, 3, 7, 14, 21, 28])

    def compute_rates(drug: float, target: float, bound: float) -> list[float]:
        binding = 100 * drug * target - 50 * bound
        return [
            -clearance / volume * drug - binding,
            kdeg * (base - target) - binding,
            binding - kint * bound,
        ]

    drug, target, bound = integrate_ode(compute_rates, [dose / volume, base, 0], times)
    yield {"TIME": 0, "AMT": dose, "CMT": 1}
    for compartment, concentration in ((1, drug), (2, target + bound)):
        yield from make_observation_rows(
            times, CMT=compartment, DV=np.log(concentration) + truth.draw_eps(rng, len(times))[0]
        )


def simulate_censored(subject: int, rng: RandomState) -> Rows:
    truth, limit = TRUTHS["population/censored"], 0.25
    concentration = compute_bolus_concentrations(*truth.theta[:2] * truth.draw_eta_factors(rng))
    measured = concentration * (1 + truth.theta[2] * truth.draw_eps(rng, len(TIMES))[0])
    yield {"TIME": 0, "AMT": 100, "BLQ": 0}
    yield from make_observation_rows(TIMES, BLQ=1.0 * (measured < limit), DV=np.maximum(measured, limit))


def simulate_occasions(subject: int, rng: RandomState) -> Rows:
    truth = TRUTHS["population/occasions"]
    factors = truth.draw_eta_factors(rng)
    clearance, volume = truth.theta * factors[:2]
    for occasion, factor in enumerate(factors[2:], 1):
        measured = compute_bolus_concentrations(clearance * factor, volume) * (
            1 + truth.draw_eps(rng, len(TIMES))[0]
        )
        yield {"OCC": occasion, "TIME": 0, "EVID": 4, "AMT": 100}
        yield from make_observation_rows(TIMES[::2], OCC=occasion, EVID=0, DV=measured[::2])


def simulate_mixture(subject: int, rng: RandomState) -> Rows:
    truth = TRUTHS["population/mixture"]
    fast, volume, slow, slow_fraction = truth.theta
    concentration = compute_bolus_concentrations(
        *(slow if rng.uniform() < slow_fraction else fast, volume) * truth.draw_eta_factors(rng)
    )
    yield {"TIME": 0, "AMT": 100}
    yield from make_observation_rows(TIMES[::2], DV=concentration[::2] * (1 + truth.draw_eps(rng, 4)[0]))


def simulate_time_to_event(subject: int, rng: RandomState) -> Rows:
    scale, shape, effect = TRUTHS["population/time_to_event"].theta
    dose, follow_up = (0, 100, 200)[subject % 3], 52
    time = scale * (rng.exponential() / np.exp(effect * dose / 100)) ** (1 / shape)
    yield {"TIME": min(time, follow_up), "DOSE": dose, "DV": float(time < follow_up)}


def simulate_saem(subject: int, rng: RandomState) -> Rows:
    truth = TRUTHS["population/saem"]
    clearance, central, flow, peripheral = truth.theta * truth.draw_eta_factors(rng)
    rates = np.array([[-clearance - flow, flow], [flow, -flow]]) / [central, peripheral]
    concentration = solve_linear_system(rates, TIMES)[0] / central
    yield {"TIME": 0, "AMT": 100}
    yield from make_observation_rows(TIMES, DV=concentration * (1 + truth.draw_eps(rng, len(TIMES))[0]))


def simulate_errors(subject: int, rng: RandomState) -> Rows:
    """The same concentrations, measured with each kind of error."""
    kinds = {name.split("/")[1]: truth for name, truth in TRUTHS.items() if name.startswith("residual_error")}
    concentration = compute_bolus_concentrations(
        *kinds["additive"].theta * kinds["additive"].draw_eta_factors(rng)
    )
    eps = {kind: truth.draw_eps(rng, len(TIMES)) for kind, truth in kinds.items()}
    correlation = np.exp(-kinds["autocorrelated"].theta[2] * np.abs(TIMES - TIMES[:, None]))
    yield {"TIME": 0, "AMT": 100}
    yield from make_observation_rows(
        TIMES,
        ADD=concentration + eps["additive"][0],
        PROP=concentration * (1 + eps["proportional"][0]),
        COMB=concentration * (1 + eps["combined"][0]) + eps["combined"][1],
        POWER=concentration + concentration ** kinds["power"].theta[2] * eps["power"][0],
        LOGC=np.log(concentration) + eps["log_transformed"][0],
        AUTO=concentration * (1 + np.linalg.cholesky(correlation) @ eps["autocorrelated"][0]),
    )


# Per study: the directory, the subject simulator (whose name gives the file name), and the subject count.
STUDIES = [
    ("kinetics", simulate_michaelis_menten, 36),
    ("kinetics", simulate_warfarin, 32),
    ("kinetics", simulate_transit, 40),
    ("kinetics", simulate_target_mediated, 24),
    ("population", simulate_censored, 50),
    ("population", simulate_occasions, 40),
    ("population", simulate_mixture, 80),
    ("population", simulate_time_to_event, 300),
    ("population", simulate_saem, 60),
    ("residual_error", simulate_errors, 50),
]


def write_all(root: Path) -> None:
    for index, (directory, simulate_subject, count) in enumerate(STUDIES):
        rng = RandomState(SEED + index)
        frame = pd.DataFrame(
            {"ID": subject, **row}
            for subject in range(1, count + 1)
            for row in simulate_subject(subject, rng)
        )
        frame = frame.sort_values([label for label in ("ID", "OCC", "TIME") if label in frame], kind="stable")
        (root / directory).mkdir(parents=True, exist_ok=True)
        path = root / directory / f"{simulate_subject.__name__.removeprefix('simulate_')}.csv"
        frame.to_csv(path, index=False, na_rep=".", float_format="%.4g", lineterminator="\n")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
