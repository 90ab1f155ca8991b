"""Estimation and covariance against nlmixr2, on one thread"""

from harness import WORKLOADS, BenchmarkConfig, format_objective, print_table, profile_run
from peer import fit_in_nlmixr2


def run_benchmark(config: BenchmarkConfig) -> None:
    headings = "Workload", "nlmixr2 (s)", "nmpy (s)", "Ratio", "nlmixr2's OFV minus nmpy's"
    # nlmixr2 needs over five minutes for w2, so only --only selects it.
    names = config.select_names(WORKLOADS if config.only else ("w1", "w3", "w4"))
    print_table(headings, (_measure_row(config, name) for name in names))


def _measure_row(config: BenchmarkConfig, name: str) -> tuple[object, ...]:
    peer_result = fit_in_nlmixr2(config, name)
    nmpy_result = profile_run(config.copy_workload(name), repeats=config.repeats)
    return (
        name,
        peer_result.fit_seconds,
        nmpy_result.fit_seconds,
        peer_result.fit_seconds / nmpy_result.fit_seconds,
        format_objective(peer_result.ofv - nmpy_result.ofv),
    )
