"""Searches from 20 seeded starts, with parameters perturbed by up to a factor of 5"""

import math
from pathlib import Path

import numpy as np
from harness import WORKLOADS, BenchmarkConfig, print_table

import nmpy

_STARTS, _FACTOR, _TOLERANCE = 20, 5, 0.1


def run_benchmark(config: BenchmarkConfig) -> None:
    headings = "Workload", f"Starts within {_TOLERANCE} of the lowest OFV", "Seeds that miss, and by how much"
    print_table(headings, (_measure_row(config, name) for name in config.select_names(WORKLOADS)))


def _measure_row(config: BenchmarkConfig, name: str) -> tuple[object, ...]:
    control = config.copy_workload(name)
    control.write_text(control.read_text().replace("$COVARIANCE", ""))
    values = nmpy.run(control, search=False, write=False).estimates["estimate"].to_dict()
    objectives = [
        _fit_from_initial(control, _perturb_estimates(values, control.read_text(), seed))
        for seed in range(_STARTS)
    ]
    best = min(nmpy.run(control, write=False).ofv, *objectives)
    misses = [f"{seed}: {ofv - best:.2f}" for seed, ofv in enumerate(objectives) if ofv > best + _TOLERANCE]
    return name, f"{_STARTS - len(misses)} of {_STARTS}", ", ".join(misses)


def _perturb_estimates(values: dict[str, float], text: str, seed: int) -> dict[str, float]:
    """A THETA that is the logarithm of a parameter moves by the logarithm of its factor."""
    factors = _FACTOR ** np.random.default_rng(seed).uniform(-1, 1, len(values))
    return {
        name: value + math.log(factor)
        if f"EXP(THETA({name.removeprefix('THETA')})" in text
        else value * factor
        for (name, value), factor in zip(values.items(), factors, strict=True)
    }


def _fit_from_initial(control: Path, initial: dict[str, float]) -> float:
    try:
        return nmpy.run(control, initial=initial).ofv
    except nmpy.NmpyError:
        return math.inf
