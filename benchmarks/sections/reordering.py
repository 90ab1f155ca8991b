"""The absolute change in OFV with THETAs, ETAs or subjects in reverse order"""

import re

import pandas as pd
from harness import WORKLOADS, BenchmarkConfig, format_objective, print_table

import nmpy


def run_benchmark(config: BenchmarkConfig) -> None:
    headings = "Workload", "THETAs", "ETAs", "Subjects"
    print_table(headings, (_measure_row(config, name) for name in config.select_names(WORKLOADS)))


def _measure_row(config: BenchmarkConfig, name: str) -> tuple[object, ...]:
    control = config.copy_workload(name)
    text = control.read_text().replace("$COVARIANCE", "")
    data = pd.read_csv(control.with_suffix(".csv"), na_values=".").fillna(0)
    control.write_text(text)
    original_ofv = nmpy.run(control, data=data).ofv

    def compute_ofv_change(stream: str, records: pd.DataFrame) -> str:
        control.write_text(stream)
        return format_objective(abs(nmpy.run(control, data=records).ofv - original_ofv))

    return (
        name,
        compute_ofv_change(_reverse_parameters(text, "THETA", "$THETA"), data),
        compute_ofv_change(_reverse_parameters(text, "ETA", "$OMEGA"), data),
        compute_ofv_change(text, data.sort_values("ID", ascending=False, kind="stable")),
    )


def _reverse_parameters(text: str, variable: str, record: str) -> str:
    """The record is one line, with one word for each estimate."""
    (line,) = (line for line in text.splitlines() if line.startswith(record))
    estimates = line.split()[1:]
    text = text.replace(line, " ".join([record, *reversed(estimates)]))
    return re.sub(
        rf"\b{variable}\((\d+)\)", lambda use: f"{variable}({len(estimates) + 1 - int(use[1])})", text
    )
