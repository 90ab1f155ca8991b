"""Real NONMEM runs, which are kept beside the checkout. Select these tests with `-m reference`."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from reference.known_differences import EXPECTED_FAILURES, KNOWN_DIFFERENCES

from nmpy.cli import main

pytestmark = pytest.mark.reference

SHARED_DIRECTORY = Path(__file__).parents[3] / "shared"
CASES = sorted(
    f"{path.parts[-3]}/{path.parts[-2]}" for path in SHARED_DIRECTORY.glob("reference/*/*/case.json")
)
# These take half a minute or more.
SLOW_CASES = (
    "advanced/ddmore-p241", "likelihood/ddmore-bdq", "em/nmsim-xgxr", "em/nonmem2rx-pmixture",
    "em/nonmem2rx-r2complb", "em/pmxfrem", "em/qptools-run103", "ode/ddmore-run126h", "ode/pmxploit-tmdd",
    "ode/ppkpd-run001",
)  # fmt: skip
UNSUPPORTED_CASES = {
    "bayes/": "METHOD=(BAYES|NUTS)",
    "design/": r"\$DESIGN",
    "advanced/modelling-filter-data": "the reserved variable G",
    "advanced/nm-sirsample": r"\$COVARIANCE SIRSAMPLE",
    "advanced/nm-c03-1": "the reserved variable G",
    "advanced/nm-repeat1": r"\$INFN",
    "advanced/nm-step-circexa": "verbatim code",
    "advanced/nm-superid2-sim": r"\$LEVEL",
} | {
    f"advanced/nm-{name}": "ADVAN16, for delay differential equations,"
    for name in ("dloidr", "epod", "iav", "logistic7c", "pdlidr", "simpledii16")
}


@pytest.mark.parametrize("group", ["core", "ode", "likelihood", "em", "simulation", "advanced"])
def test_the_runs_agree_with_nonmem(group, tmp_path):
    excluded = (*SLOW_CASES, *UNSUPPORTED_CASES, *KNOWN_DIFFERENCES)
    selected = [case for case in CASES if case.startswith(group) and not case.startswith(excluded)]
    command = shlex.join([sys.executable, "-m", "nmpy", "run", "--threads", "1"])
    options = ["--command", command, "--jobs", str(os.cpu_count())]
    options += ["--need", "0", "--json", tmp_path / "cases.json"]
    assert selected
    subprocess.run([sys.executable, SHARED_DIRECTORY / "tools" / "conform", *selected, *options], check=True)
    problems = {case["name"]: case["problems"] for case in json.loads((tmp_path / "cases.json").read_text())}
    failures = {case: problems[case] for case in selected if problems[case]}
    assert failures.keys() == EXPECTED_FAILURES.keys() & selected, failures


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith(tuple(UNSUPPORTED_CASES))])
def test_an_unsupported_feature_is_rejected_by_name(case, capsys):
    (feature,) = (feature for prefix, feature in UNSUPPORTED_CASES.items() if case.startswith(prefix))
    assert main(["check", str(SHARED_DIRECTORY / "reference" / case / "input" / "run.ctl")]) == 2
    assert re.search(f"{feature} is not supported", capsys.readouterr().err)
