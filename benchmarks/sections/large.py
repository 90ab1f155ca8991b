"""10,000 subjects and 1,000,000 records, FOCE with interaction, with a table"""

from harness import BenchmarkConfig, format_objective, print_table, profile_run
from studies import FOCEI, Study, format_table_record


def run_benchmark(config: BenchmarkConfig) -> None:
    study = Study(
        steps=FOCEI + format_table_record("DV IPRED PRED CWRES CL V ETAS(1:LAST)"),
        subjects=10_000,
        samples=99,
    )
    run = profile_run(study.write_files(config.create_directory()))
    times = {
        "Read (s)": run.read,
        "Fit (s)": run.fit_seconds,
        "Table items (s)": run.columns,
        "Write (s)": run.write,
    }
    row = times | {
        "Read and write over fit": (run.read + run.write) / run.fit_seconds,
        "Peak MB": run.megabytes,
        "OFV": format_objective(run.ofv),
    }
    print_table(list(row), [list(row.values())])
