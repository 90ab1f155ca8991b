import os
import signal

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support.linear_study import SUBJECT_COUNT, compute_subject_means, write_run_files

import nmpy
from nmpy.cli import main


@pytest.fixture
def control(tmp_path):
    return write_run_files(tmp_path, "run1")


def run_bootstrap(control, **options):
    return nmpy.bootstrap(control, **options).tables["samples"]


def make_interrupting_callback(count):
    def report_progress(completed_count, total_count):
        if completed_count == count:
            raise KeyboardInterrupt

    return report_progress


def test_intervals_are_the_percentiles_of_the_resampled_subjects_means(control):
    draws = [
        np.random.default_rng([5, number]).choice(SUBJECT_COUNT, SUBJECT_COUNT) for number in range(1, 42)
    ]
    means = compute_subject_means("DV")[draws].mean(axis=1)
    tables = nmpy.bootstrap(control, samples=41, seed=5, level=90, workers=1).tables
    assert tables["samples"]["THETA1"].to_numpy() == pytest.approx(means, rel=1e-3)
    assert list(tables["intervals"].index) == ["THETA1", "SIGMA(1,1)", "OMEGA(1,1)"]
    row = tables["intervals"].loc["THETA1"]
    assert [row["lower"], row["median"], row["upper"]] == pytest.approx(np.sort(means)[[2, 20, 38]], rel=1e-3)
    assert row["se"] == pytest.approx(means.std(ddof=1), rel=0.01)


def test_strata_keep_their_sizes(control):
    """Only the within-arm SD remains, which is a third of the total."""
    means, arms = pd.Series(compute_subject_means("DV")), compute_subject_means("ARM")
    expected_sd = (means - means.groupby(arms).transform("mean")).std(ddof=0) / np.sqrt(SUBJECT_COUNT)
    actual_sd = run_bootstrap(control, samples=60, stratify=["ARM"], workers=1)["THETA1"].std()
    assert actual_sd == pytest.approx(expected_sd, rel=0.3)


def test_unconverged_fits_are_counted_and_excluded(tmp_path, capsys):
    control = write_run_files(tmp_path, "run1", estimation="METHOD=1 MAXEVAL=1")
    assert main(["bootstrap", str(control), "--samples", "4", "--workers", "1"]) == 1
    assert "4 of 4 fits failed or did not converge" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "run1.bootstrap.intervals.csv")["lower"].isna().all()
    assert list(pd.read_csv(tmp_path / "run1.bootstrap.samples.csv")["status"]) == ["out of evaluations"] * 4


def test_an_interrupted_bootstrap_resumes_from_a_truncated_journal(control):
    uninterrupted = run_bootstrap(control, samples=8, workers=1)
    with pytest.raises(KeyboardInterrupt):
        run_bootstrap(control, samples=8, workers=1, progress=make_interrupting_callback(5))
    (journal,) = control.parent.glob(".nmpy/*.fits")
    journal.write_bytes(journal.read_bytes()[:-9])
    reported_counts = []
    resumed = run_bootstrap(
        control,
        samples=8,
        workers=1,
        progress=lambda completed_count, _: reported_counts.append(completed_count),
    )
    assert reported_counts == [5, 6, 7, 8]
    pd.testing.assert_frame_equal(resumed, uninterrupted, check_exact=True)
    assert not journal.exists()


def test_fits_of_other_data_are_not_resumed(control):
    with pytest.raises(KeyboardInterrupt):
        run_bootstrap(control, samples=3, workers=1, progress=make_interrupting_callback(2))
    write_run_files(control.parent, "run1", data="IGNORE=(ID.EQ.3)")
    assert "Resumed" not in nmpy.bootstrap(control, samples=3, workers=1).summary


def test_worker_processes_give_the_same_digits(control):
    serial, parallel = (run_bootstrap(control, samples=6, workers=count) for count in (1, 2))
    pd.testing.assert_frame_equal(parallel, serial, check_exact=True)


def test_a_dask_cluster_gives_the_same_digits_though_a_worker_is_killed(control):
    expected = run_bootstrap(control, samples=40, workers=1)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster, set_as_default=False) as client:
        (address, worker_pid), _ = client.run(os.getpid).items()

        def kill_worker(completed_count, total_count):
            if completed_count == 2:
                (control.parent / "study.csv").unlink(missing_ok=True)  # the workers need no file
                os.kill(worker_pid, getattr(signal, "SIGKILL", signal.SIGTERM))

        without_failure = run_bootstrap(control, samples=40, scheduler=cluster.scheduler_address)
        with_failure = run_bootstrap(
            control, samples=40, scheduler=cluster.scheduler_address, progress=kill_worker
        )
        assert address not in client.nthreads()
    pd.testing.assert_frame_equal(without_failure, expected, check_exact=True)
    pd.testing.assert_frame_equal(with_failure, expected, check_exact=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"samples": 0}, "samples must be"),
        ({"level": 0.95}, "per cent"),
        ({"workers": 0}, "workers must be"),
        ({"stratify": "SEX"}, "no item SEX"),
        ({"stratify": "DV"}, "changes within a subject"),
        ({"stratify": "ID"}, "no stratum has two"),
    ],
)
def test_invalid_options_are_rejected(control, options, cause):
    with pytest.raises(nmpy.InputError, match=cause):
        nmpy.bootstrap(control, **options)
