"""The cost of a search, without the covariance step"""

from harness import WORKLOADS, BenchmarkConfig, format_objective, print_table, profile_run


def run_benchmark(config: BenchmarkConfig) -> None:
    headings = "Workload", "Evaluations", "Passes over each subject", "OFV"
    print_table(headings, (_measure_row(config, name) for name in config.select_names(WORKLOADS)))


def _measure_row(config: BenchmarkConfig, name: str) -> tuple[object, ...]:
    control = config.copy_workload(name)
    control.write_text(control.read_text().replace("$COVARIANCE", ""))
    run = profile_run(control)
    return name, run.evaluations, run.passes, format_objective(run.ofv)
