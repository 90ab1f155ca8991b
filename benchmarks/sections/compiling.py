"""Compiling a large model, against the phenobarbital model"""

from pathlib import Path

from harness import BenchmarkConfig, iter_repetitions, print_table, profile_run
from models import make_chain_model
from studies import Study, format_simulation_records


def run_benchmark(config: BenchmarkConfig) -> None:
    large = Study(
        make_chain_model(compartment_count=40, eta_count=20), format_simulation_records(1), subjects=2
    )
    times = {
        "w1": _measure_compile_time(config, config.copy_workload("w1")),
        "40 compartments, 20 ETAs, 400 lines": _measure_compile_time(
            config, large.write_files(config.create_directory())
        ),
    }
    rows = ((name, time, time / times["w1"]) for name, time in times.items())
    print_table(("Model", "Seconds", "Ratio"), rows)


def _measure_compile_time(config: BenchmarkConfig, control: Path) -> float:
    return min(
        profile_run(control, NMPY_CACHE=str(config.create_directory())).compile
        for _ in iter_repetitions(config.repeats)
    )
