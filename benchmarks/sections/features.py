"""Each feature on a small and a large generated study, in seconds on one thread"""

from collections.abc import Iterator
from dataclasses import replace

import models
from harness import BenchmarkConfig, format_objective, print_table, profile_run
from studies import EVALUATION, FOCEI, Study, format_simulation_records, format_table_record

_FIT = FOCEI + "$COVARIANCE\n"
_SUBJECTS = 100, 2000
FEATURES = {
    "linear": Study(steps=_FIT),
    "three-compartments": Study(models.THREE_COMPARTMENTS, _FIT, samples=20),
    "matrix-exponential": Study(models.TRANSIT, _FIT),
    "explicit-ode": Study(models.SATURABLE, _FIT),
    "stiff-ode": Study(models.STIFF, _FIT),
    "linear-steady-state": Study(steps=_FIT, steady_state=True),
    "ode-steady-state": Study(models.SATURABLE, _FIT, steady_state=True),
    "33-thetas": Study(models.make_covariate_model(30), _FIT),
    "block-of-10": Study(models.make_full_block_model(10), _FIT, samples=30),
    "occasions": Study(models.OCCASIONS, _FIT, samples=16),
    "laplace": Study(steps=_FIT.replace("INTERACTION", "INTERACTION LAPLACE")),
    "mixture": Study(models.MIXTURE, _FIT),
    "cwres": Study(steps=EVALUATION + format_table_record("CWRES"), samples=50),
    "npde": Study(steps=EVALUATION + format_table_record("NPDE ESAMPLE=300")),
    "100-simulations": Study(steps=format_simulation_records(100)),
    "wide-table": Study(
        steps=EVALUATION + format_table_record("AMT DV WT OCC IPRED PRED CL V KA ETAS(1:LAST)"), samples=100
    ),
    "400-lines": Study(
        models.make_chain_model(compartment_count=40, eta_count=20), format_simulation_records(1)
    ),
}


def run_benchmark(config: BenchmarkConfig) -> None:
    phases = "Parse", "Read", "Estimate", "Covariance", "Simulation, table items", "Write"
    print_table(("Feature", "Records", *phases, "Passes", "Peak MB", "OFV"), _measure_rows(config))


def _measure_rows(config: BenchmarkConfig) -> Iterator[tuple[object, ...]]:
    for name in config.select_names(FEATURES):
        for subjects in _SUBJECTS:
            study = replace(FEATURES[name], subjects=subjects)
            run = profile_run(study.write_files(config.create_directory()))
            times = run.parse, run.read, run.estimation, run.covariance, run.columns, run.write
            yield (
                name,
                study.records,
                *times,
                round(run.passes),
                round(run.megabytes),
                format_objective(run.ofv),
            )
