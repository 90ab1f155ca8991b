"""NONMEM's printed time, on other machines, over nmpy's estimation and covariance"""

import json
import shlex
import statistics
import sys
from collections.abc import Iterable

from harness import NMPY, BenchmarkConfig, UnavailableError, print_table, run_command

_CLASSICAL = ("core", "ode", "likelihood")
# As in conform's own summary.
_MIN_NONMEM_SECONDS = 30  # seconds in NONMEM
_RESOLUTION = 0.01  # of a listing's times
_TIMEOUT = 1800  # seconds for one case


def run_benchmark(config: BenchmarkConfig) -> None:
    if config.conform is None:
        raise UnavailableError("it needs NONMEM reference runs that cannot be distributed (--conform)")
    tables = {"classical": _report_classical_cases, "em": _report_em_cases}
    for name in config.select_names(tables):
        tables[name](config)


def _report_classical_cases(config: BenchmarkConfig) -> None:
    agreeing, ratios = _run_conform(config, _CLASSICAL, threads=1)
    worst = min(ratios, key=ratios.__getitem__)
    headings = "Groups", "Cases that agree", "Timed", "Median ratio", "Worst ratio", "Worst case"
    row = (
        ", ".join(_CLASSICAL),
        agreeing,
        len(ratios),
        statistics.median(ratios.values()),
        ratios[worst],
        worst,
    )
    print_table(headings, [row])


def _report_em_cases(config: BenchmarkConfig) -> None:
    agreeing, two = _run_conform(config, ["em"], threads=2)
    _, one = _run_conform(config, two, threads=1)
    rows = [(name, one[name], two[name]) for name in two]
    rows.append(("Median", statistics.median(one.values()), statistics.median(two.values())))
    print_table((f"EM case, of the {agreeing} that agree", "One thread", "Two threads"), rows)


def _run_conform(
    config: BenchmarkConfig, prefixes: Iterable[str], threads: int
) -> tuple[str, dict[str, float]]:
    """Return the count of passing cases as text, and NONMEM's time over nmpy's for each timed one."""
    report = config.create_directory() / "cases.json"
    command = shlex.join([*NMPY, "run", "--threads", str(threads)])
    options = "--need", "0", "--timeout", str(_TIMEOUT), "--command", command, "--json", report
    run_command([sys.executable, config.conform, *prefixes, *options])
    cases = json.loads(report.read_text())
    passed = [case for case in cases if case["passed"]]
    return f"{len(passed)} of {len(cases)}", {
        case["name"]: case["nonmem_seconds"] / max(case["estimation_seconds"], _RESOLUTION)
        for case in passed
        if case["nonmem_seconds"] >= _MIN_NONMEM_SECONDS
    }
