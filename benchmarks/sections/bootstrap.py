"""The whole `nmpy bootstrap` command on w1"""

from harness import NMPY, BenchmarkConfig, print_table, time_command

_SAMPLE_COUNT, _WORKER_COUNT = 1000, 2


def run_benchmark(config: BenchmarkConfig) -> None:
    options = "--samples", str(_SAMPLE_COUNT), "--workers", str(_WORKER_COUNT)
    seconds = time_command([*NMPY, "bootstrap", config.copy_workload("w1"), *options])
    print_table(
        ("Samples", "Processes", "Seconds", "Fits per second"),
        [(_SAMPLE_COUNT, _WORKER_COUNT, seconds, _SAMPLE_COUNT / seconds)],
    )
