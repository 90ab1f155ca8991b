import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support.synthetic_run import CONTROL, DATA, FOCE, RESULT, TIMESTAMP, parse_problem, write_synthetic_run

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.output import listing, xml
from nmpy.results.estimation import CovarianceResult, Status, Termination
from nmpy.results.subproblem import SubproblemResult


def test_sections_are_in_the_order_that_parsers_expect(tmp_path):
    expected_fragments = [
        "Wed Mar  4 05:06:07 UTC 2026\n" + CONTROL.format(options=FOCE),
        "\nNM-TRAN MESSAGES\n",
        "\n1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION 7.5.1\n This file was written by nmpy",
        "\n PROBLEM NO.:         1\n a line\n",
        "\n TOT. NO. OF INDIVIDUALS:        3\n0LENGTH OF THETA:   2\n0OMEGA HAS BLOCK FORM:\n  1\n  1  1\n",
        "\n  0.0000E+00     0.1000E+01     0.1000E+07\n -0.5000E+00    -0.5000E+00    -0.5000E+00\n",
        "\n #TBLN:      1\n #METH: First Order Conditional Estimation with Interaction\n",
        "\n NPARAMETR:  1.0000E+00  1.0000E-01  1.0000E-02  1.0000E-01  1.0000E+00\n",
        "\n #TERM:\n0MINIMIZATION SUCCESSFUL\n NO. OF FUNCTION EVALUATIONS USED:        9\n",
        "\n ETASHRINKSD(%)  5.0000E+01  1.0000E+01\n ETASHRINKVR(%)  7.5000E+01  1.9000E+01\n",
        "\n #TERE:\n Elapsed estimation  time in seconds:     0.00\n Elapsed covariance  time",
        "*       12.500       *",
        "FINAL PARAMETER ESTIMATE",
        "\n ETA2\n+        5.00E-01  3.00E-01\n",  # 0.03 / (0.2 * 0.3), and the root of 0.09
        "STANDARD ERROR OF ESTIMATE",
        "\n         2.00E-01 .........\n",
        "\n SG11\n+        5.00E-03 .........  0.00E+00  0.00E+00  0.00E+00  2.50E-03\n",
        "\n         5.00E-01  1.00E+00  1.00E+00  1.00E+00  1.50E+00\n",  # eigenvalues: 1 ± 0.5
        "\n #CPUT: Total CPU Time in Seconds,        1.500\nStop Time:\nWed Mar",
    ]
    remaining_text = write_synthetic_run(tmp_path).read_text()
    for fragment in expected_fragments:
        assert fragment in remaining_text
        remaining_text = remaining_text.partition(fragment)[2]


def test_print_selects_iterations_and_includes_the_last(tmp_path):
    assert re.findall(r"0ITERATION NO\.: +(\d+)", write_synthetic_run(tmp_path).read_text()) == [
        "0",
        "2",
        "3",
    ]


def test_an_evaluation_has_no_termination_message(tmp_path):
    text = write_synthetic_run(tmp_path, termination=Termination(Status.EVALUATED)).read_text()
    assert "with Interaction (Evaluation)\n" in text
    assert "#TERM" not in text and "#TERE" not in text


def test_failures_name_the_parameters(tmp_path):
    text = write_synthetic_run(
        tmp_path,
        termination=Termination(
            Status.STALLED, near_boundary=("SIGMA(1,1)",), unconverged_parameters=("THETA1",)
        ),
        covariance=CovarianceResult(None, failed_matrix="R", unidentifiable_parameters=("OMEGA(2,1)",)),
    ).read_text()
    assert "0MINIMIZATION TERMINATED\n DUE TO ROUNDING ERRORS (ERROR=134)\n" in text
    assert "IS NEAR ITS BOUNDARY\n  AT OR NEAR A BOUND: SIGMA(1,1) NOISE\n  NOT SETTLED: THETA1 BASE" in text
    assert (
        "SINGULAR\n  NOT DETERMINED BY THE DATA: OMEGA(2,1)\n0COVARIANCE STEP ABORTED\n Elapsed cov" in text
    )
    assert "STANDARD ERROR OF ESTIMATE" not in text


@pytest.mark.parametrize(
    ("options", "status", "phrase"),
    [
        ("METHOD=ITS", Status.NOT_TESTED, "\n OPTIMIZATION WAS NOT TESTED FOR CONVERGENCE\n"),
        ("METHOD=IMP EONLY=1", Status.CONVERGED, "\n EXPECTATION ONLY PROCESS WAS COMPLETED\n"),
        ("METHOD=SAEM", Status.OUT_OF_EVALUATIONS, "\n STOCHASTIC PORTION WAS NOT COMPLETED\n"),
    ],
)
def test_em_methods_have_specific_termination_messages(tmp_path, options, status, phrase):
    assert phrase in write_synthetic_run(tmp_path, options, termination=Termination(status)).read_text()


def test_a_replicate_shows_its_seeds():
    text = listing.format_subproblem(
        parse_problem(CONTROL.format(options=FOCE)), SubproblemResult(2, seeds=((77, 0),)), 1
    )
    assert (
        "SUBPROBLEM NO.:           2\n\n SIMULATION STEP PERFORMED\n SOURCE  1:\n    SEED1:            77"
        in text
    )


def test_input_error_listing_has_the_position_and_no_version():
    error = InputError(Diagnostic("no such record", Position("run.ctl", 2)))
    text = listing.format_input_error("$PROB\n$NONE\n", error, TIMESTAMP)
    assert " AN ERROR WAS FOUND IN THE CONTROL STATEMENTS.\n \n  run.ctl:2: no such record\n" in text
    assert "VERSION" not in text


def test_xml_escapes_comments_and_keeps_full_precision():
    control = CONTROL.format(options=FOCE) + "; ]]> & <a> é\x1a\n"
    result = SubproblemResult(0, (replace(RESULT, objective=1 / 3),))
    text = xml.format_header(control, (), TIMESTAMP) + xml.format_subproblem(
        parse_problem(control), DATA, result, 1
    )
    root = ElementTree.fromstring((text + xml.format_footer(1, TIMESTAMP)).encode())
    assert root.findtext("{*}control_stream").endswith("; ]]> & <a> é \n")
    assert float(root.findtext(".//{*}final_objective_function")) == 1 / 3
    assert [float(element.text) for element in root.iterfind(".//{*}omega/*/*")] == [0.04, 0.03, 0.09]
    assert [float(element.text) for element in root.iterfind(".//{*}thetase/*")] == [0.2, 1e10]
