"""Fits a workload in nlmixr2."""

from typing import NamedTuple

from harness import BenchmarkConfig


class PeerFit(NamedTuple):
    ofv: float
    fit_seconds: float  # estimation and covariance, without R's start-up and model compilation


def fit_in_nlmixr2(config: BenchmarkConfig, workload: str) -> PeerFit:
    output = config.run_r_script("fit_nlmixr2.R", config.copy_workload(workload).parent, workload)
    return PeerFit(*map(float, output.splitlines()[-1].split()))
