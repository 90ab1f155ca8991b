"""This nmpy against the one that --baseline gives; a ratio above 1 means that this one is slower"""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness import (
    NMPY,
    WORKLOADS,
    BenchmarkConfig,
    UnavailableError,
    iter_repetitions,
    print_table,
    time_command,
)
from studies import Study

from sections.features import FEATURES

_STUDIES = FEATURES | {
    "imp": Study(steps="$ESTIMATION METHOD=IMP INTERACTION NITER=10 ISAMPLE=300 SEED=1\n"),
    "saem": Study(steps="$ESTIMATION METHOD=SAEM INTERACTION NBURN=60 NITER=40 SEED=1\n"),
}
_START_UP, _NEW_KERNEL = "start-up", "new-kernel"  # both run w1
_MIN_LISTING_SECONDS = 0.1  # listings round to 0.01 s, which is too coarse for a ratio of shorter times


class Installation(NamedTuple):
    command: Sequence[str | Path]
    cache_directory: Path


class Timing(NamedTuple):
    command_seconds: float
    listing_seconds: float  # the sum of the listing's estimation and covariance times


def run_benchmark(config: BenchmarkConfig) -> None:
    if config.baseline is None:
        raise UnavailableError("give the path of another nmpy command with --baseline")
    if not shutil.which(config.baseline):
        raise UnavailableError(f"--baseline {config.baseline} is not an executable file")
    installations = (
        Installation([config.baseline], config.create_directory()),
        Installation(NMPY, config.temporary_directory / "cache"),
    )
    headings = "Case", "Command: baseline (s)", "This (s)", "Ratio", "Fit: baseline (s)", "This (s)", "Ratio"
    print_table(headings, _measure_rows(config, installations))


def _measure_rows(
    config: BenchmarkConfig, installations: Sequence[Installation]
) -> Iterator[tuple[object, ...]]:
    for name in config.select_names([*WORKLOADS, *_STUDIES, _START_UP, _NEW_KERNEL]):
        if name in _STUDIES:
            control = _STUDIES[name].write_files(config.create_directory())
        else:
            control = config.copy_workload(name if name in WORKLOADS else "w1")
        # Alternate the installations, so that load changes affect both equally.
        rounds = [
            [_time_run(config, installation, control, name) for installation in installations]
            for _ in iter_repetitions(config.repeats)
        ]
        # The minimum also discards the first round's kernel compilation.
        baseline, current = (
            Timing(*map(min, zip(*timings, strict=True))) for timings in zip(*rounds, strict=True)
        )
        has_fit_time = baseline.listing_seconds >= _MIN_LISTING_SECONDS
        yield (
            name,
            *_append_ratio(baseline.command_seconds, current.command_seconds),
            *(_append_ratio(baseline.listing_seconds, current.listing_seconds) if has_fit_time else [""] * 3),
        )


def _time_run(config: BenchmarkConfig, installation: Installation, control: Path, case_name: str) -> Timing:
    """Run a copy of `control` by the command line alone, which every version of nmpy has."""
    control = shutil.copytree(control.parent, config.create_directory() / "run") / control.name
    cache_directory = config.create_directory() if case_name == _NEW_KERNEL else installation.cache_directory
    # Start-up includes finding the default thread count.
    options = () if case_name == _START_UP else ("--threads", "1")
    seconds = time_command([*installation.command, "run", control, *options], NMPY_CACHE=str(cache_directory))
    listing = control.with_suffix(".lst").read_text()
    return Timing(seconds, sum(map(float, re.findall(r"Elapsed \w+ +time in seconds: *(\S+)", listing))))


def _append_ratio(baseline_seconds: float, current_seconds: float) -> tuple[float, float, float]:
    return baseline_seconds, current_seconds, current_seconds / baseline_seconds
