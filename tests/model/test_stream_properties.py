"""Seeded property tests of the records' parsers."""

import numpy as np
from fuzzing import make_fuzz_test, mutate_text, seeded_settings
from hypothesis import given
from hypothesis import strategies as st
from model.stream_support import build_stream_text, load_stream_text, parse_problem

from nmpy.common.errors import InputError
from nmpy.control import option_tables

OPTIONS = {
    "DATA": option_tables.DATA,
    "INPUT": (),
    "THETA": option_tables.THETA,
    "OMEGA": option_tables.VARIANCE,
    "OMEGAP": option_tables.VARIANCE,
    "PRIOR": option_tables.PRIOR,
    "ETAS": option_tables.ETAS,
    "MSFI": option_tables.MSFI,
    "SIMULATION": option_tables.SIMULATION,
    "ESTIMATION": option_tables.ESTIMATION,
    "COVARIANCE": option_tables.COVARIANCE,
    "TABLE": option_tables.TABLE,
    "SCATTERPLOT": option_tables.SCATTERPLOT,
    "SIZES": (),
}
FRAGMENTS = [
    *"(),=;&'\"*:/\n\0é²",
    "()",
    "''",
    "(1)",
    "(2)",
    "x2",
    "0",
    "1",
    "-1",
    ".5",
    "1E400",
    "INF",
    "DROP",
]
FRAGMENTS += ["ID", "DV", "CL", "ETA", "ETAS", "LAST", ".EQ.", "TIME/24", "$", "\nINCLUDE"]
VALID_STREAM = build_stream_text("""$DATA d.csv IGNORE=@ IGNORE=(WT.GT.9,ID=3) NULL=0 TRANSLATE=(TIME/24/2)
$THETA (0,1,5) (2 FIX)x2
$OMEGA BLOCK(2) .1 .01 .2
$OMEGA BLOCK SAME(2)
$OMEGA BLOCK(2) VALUES(.1,.01)
$SIGMA DIAGONAL(1) (.2 SD)
$SIMULATION (12) (34 UNIFORM) SUBPROBLEMS=2
$ESTIMATION METHOD=1 INTER MAXEVAL=99 MSFO=m FORMAT=s1PE12.5
$COVARIANCE MATRIX=S
$TABLE ID CL ETAS(1:LAST) FILE=t FORMAT=,F8.3
$SCATTERPLOT DV VS PRED BY ID""")
VALID_STREAM += """
$PROBLEM second
$INPUT ID TIME WT DV
$DATA d.csv (4F3.0) REWIND RECORDS=5
$MSFI m"""


@st.composite
def draw_record(draw):
    name = draw(st.sampled_from(list(OPTIONS)))
    fragment = st.sampled_from(FRAGMENTS) | st.sampled_from(
        [option.name for option in OPTIONS[name]] or FRAGMENTS
    )
    fragments = draw(st.lists(st.tuples(fragment, st.sampled_from(["", " ", " ", "="])), max_size=8))
    return f"${name} " + "".join(map("".join, fragments))


@make_fuzz_test
@given(st.lists(draw_record(), min_size=1, max_size=2))
def test_any_records_load_or_raise_input_error(records):
    assert_loaded_or_diagnosed(build_stream_text("\n".join(records)))


@make_fuzz_test
@given(mutate_text(VALID_STREAM, [*FRAGMENTS, "99999999999"]))
def test_a_mutated_stream_loads_or_raises_input_error(text):
    assert_loaded_or_diagnosed(text)


def assert_loaded_or_diagnosed(text):
    try:
        assert load_stream_text(text).problems
    except InputError as error:
        for position in (diagnostic.position for diagnostic in error.diagnostics if diagnostic.position.line):
            assert position.text == text.split("\n")[position.line - 1]
            assert position.column <= len(position.text)


@seeded_settings
@given(
    st.lists(st.floats(-1e5, 1e5), min_size=3, max_size=3, unique=True).map(sorted),
    st.sampled_from([",", " ", " , ", ",\n", " ; note\n"]),
    st.sampled_from(["E", "e", "D"]),
)
def test_a_theta_keeps_its_numbers(numbers, separator, exponent):
    (theta,) = parse_problem(
        f"$THETA ({separator.join(f'{n:.17E}'.replace('E', exponent) for n in numbers)})"
    ).thetas
    assert [theta.lower, theta.initial, theta.upper] == numbers


@seeded_settings
@given(st.integers(1, 5), st.integers(0, 2**32))
def test_every_form_of_a_block_gives_the_same_matrix(size, seed):
    root = np.random.default_rng(seed).normal(size=(size, size))
    matrix = root @ root.T + np.eye(size)
    deviations = np.sqrt(np.diag(matrix))
    correlations = matrix / np.outer(deviations, deviations) + np.diag(deviations - 1)
    for form, written in (("", matrix), ("CHOLESKY", np.linalg.cholesky(matrix)), ("SD CORR", correlations)):
        values = " ".join(map(str, written[np.tril_indices(size)]))
        np.testing.assert_allclose(
            parse_problem(f"$OMEGA BLOCK({size}) {form} {values}").omegas[0].initial, matrix
        )


@seeded_settings
@given(st.data())
def test_order_case_and_abbreviation_do_not_matter(data):
    options = {
        "METHOD": "1",
        "MAXEVALS": "99",
        "SIGDIGITS": "4",
        "INTERACTION": "",
        "NOABORT": "",
        "MSFO": "m",
    }
    words = []
    for name in data.draw(st.permutations(list(options))):
        word = data.draw(st.sampled_from([name, name.lower()]))[: data.draw(st.integers(3, len(name)))]
        words.append(word + (options[name] and data.draw(st.sampled_from(["=", " ", " = "])) + options[name]))
    written = data.draw(st.sampled_from([" ", ",", "\n\t", " &\n"])).join(words)
    in_full = "METHOD=1 MAXEVALS=99 SIGDIGITS=4 INTERACTION NOABORT MSFO=m"
    assert (
        parse_problem(f"$ESTIMATION {written}").estimations
        == parse_problem(f"$ESTIMATION {in_full}").estimations
    )
