"""Whole commands on w1, against importing NumPy and pandas"""

import sys

from harness import NMPY, BenchmarkConfig, iter_repetitions, print_table, time_command


def run_benchmark(config: BenchmarkConfig) -> None:
    control = config.copy_workload("w1")
    baseline = '`python -c "import numpy, pandas"`'
    commands = {
        baseline: lambda: time_command([sys.executable, "-c", "import numpy, pandas"]),
        "`nmpy run`, kernel cached": lambda: time_command([*NMPY, "run", control]),
        "`nmpy run`, new kernel": lambda: time_command(
            [*NMPY, "run", control], NMPY_CACHE=str(config.create_directory())
        ),
        "`nmpy check`": lambda: time_command([*NMPY, "check", control]),
        "`nmpy --help`": lambda: time_command([*NMPY, "--help"]),
    }
    time_command([*NMPY, "run", control])  # fills the kernel cache
    # Interleave the commands, so that load changes affect all equally.
    rounds = [
        {name: time_once() for name, time_once in commands.items()}
        for _ in iter_repetitions(config.repeats, time_limit=15)
    ]
    best = {name: min(times[name] for times in rounds) for name in commands}
    rows = ((name, time, time / best[baseline]) for name, time in best.items())
    print_table(("Command", "Seconds", "Ratio"), rows)
