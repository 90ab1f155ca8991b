"""Two cores, on w3 with ten times the subjects"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from harness import BenchmarkConfig, format_objective, print_table, profile_run

_COPIES = 10


def run_benchmark(config: BenchmarkConfig) -> None:
    first, second = _create_enlarged_workload(config), _create_enlarged_workload(config)
    one, two = (profile_run(first, threads=threads, repeats=config.repeats) for threads in (1, 2))
    # Threads that spin while they wait would make this slower than one thread alone.
    with ThreadPoolExecutor() as pool:
        concurrent_runs = pool.map(
            lambda path: profile_run(path, threads=2, repeats=config.repeats), (first, second)
        )
        slower = max(concurrent_runs, key=lambda run: run.fit_seconds)
    runs = {"one thread": one, "two threads": two, "two runs at once, with two threads each": slower}
    print_table(
        ("Run", "Estimation and covariance (s)", "Speed against one thread", "OFV"),
        (
            (name, run.fit_seconds, one.fit_seconds / run.fit_seconds, format_objective(run.ofv))
            for name, run in runs.items()
        ),
    )


def _create_enlarged_workload(config: BenchmarkConfig) -> Path:
    control = config.copy_workload("w3")
    data = pd.read_csv(control.with_suffix(".csv"))
    copies = [data.assign(ID=data["ID"] + copy * data["ID"].max()) for copy in range(_COPIES)]
    pd.concat(copies).to_csv(control.with_suffix(".csv"), index=False)
    return control
