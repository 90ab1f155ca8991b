"""Ten times the input: time from reading to the last table, and peak memory"""

from collections.abc import Callable

from harness import BenchmarkConfig, print_table, profile_run
from studies import FOCEI, Study, format_simulation_records, format_table_record

_FIT = FOCEI + "$COVARIANCE\n" + format_table_record("IPRED PRED")
SCALINGS: dict[str, tuple[int, Callable[[int], Study]]] = {
    "subjects": (1000, lambda size: Study(steps=_FIT, subjects=size)),
    "samples": (200, lambda size: Study(steps=_FIT, samples=size)),
    "doses": (100, lambda size: Study(steps=_FIT, additional_doses=size)),
    "replicates": (100, lambda size: Study(steps=format_simulation_records(size))),
}


def run_benchmark(config: BenchmarkConfig) -> None:
    headings = "What grows", "From", "Seconds", "Then", "Ratio", "MB", "Then", "Ratio"
    print_table(headings, (_measure_row(config, name) for name in config.select_names(SCALINGS)))


def _measure_row(config: BenchmarkConfig, name: str) -> tuple[object, ...]:
    size, study = SCALINGS[name]
    small, large = (
        profile_run(study(count).write_files(config.create_directory()), repeats=config.repeats)
        for count in (size, 10 * size)
    )
    time = small.data_seconds, large.data_seconds, large.data_seconds / small.data_seconds
    return name, size, *time, small.megabytes, large.megabytes, large.megabytes / small.megabytes
