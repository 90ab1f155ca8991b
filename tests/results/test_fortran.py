import numpy as np
import pytest

from nmpy.results.fortran import format_number, parse_delimited_format, parse_descriptor


@pytest.mark.parametrize(
    ("value", "descriptor_text", "text"),
    [
        (12.345678, "1PE11.4", " 1.2346E+01"),
        (-9.99996, "1PE11.4", "-1.0000E+01"),
        (-0.0, "1PE11.4", " 0.0000E+00"),
        (-12.345, "E12.5", "-0.12345E+02"),
        (-12.345, "E11.5", "-.12345E+02"),
        (0, "E10.4", "0.0000E+00"),
        (-1212.345, "2PE13.6", "-12.12345E+02"),
        (1.2236e-102, "1PE12.4", "  1.223E-102"),
        (1.2236e-102, "1PE12.4E3", " 1.2236E-102"),
        (-234.56, "1PE12.4E3", "-2.3456E+002"),
        (-0.0123, "F10.3", "    -0.012"),
        (12, "F8.0", "     12."),
        (1, "1PF7.2", "  10.00"),
        (123456, "F6.1", "******"),
        (12.5, "1PG12.4", "   12.50    "),
        (0.05, "1PG12.4", "  5.0000E-02"),
        (9999.6, "G12.4", "  0.1000E+05"),
        (0, "G12.4", "   0.000    "),
        (42, "I6", "    42"),
        (np.nan, "1PE11.4", "        NaN"),
        (-np.inf, "1PE11.4", "  -Infinity"),
    ],
)
def test_scalar_formatting(value, descriptor_text, text):
    assert format_number(value, descriptor_text) == text


@pytest.mark.parametrize("digits", [2, 4, 8, 9, 12, 16])
def test_arrays_round_as_the_c_library_does(digits):
    generator = np.random.default_rng(1)
    powers = 10.0 ** np.arange(-90, 90)
    ties = (generator.integers(10**digits, 10 ** (digits + 1), 5000) + 0.5) / 10.0**digits
    random_values = generator.normal(size=20000) * generator.choice(powers, 20000)
    values = np.concatenate([random_values, ties, powers, np.nextafter(powers, 0), powers * 0.9999996, [0]])
    actual = parse_descriptor(f"1PE{digits + 8}.{digits}").format_array(values).T.tobytes().decode()
    assert actual == "".join(f"{value:{digits + 8}.{digits}E}" for value in values)


@pytest.mark.parametrize(
    ("option", "labels", "row"),
    [
        ("s1PE11.4", " ID          OMEGA(2,1)", "  1.0000E+00 -2.5000E-01"),
        (",1PE11.4", " ID         ,OMEGA(2,1)", "  1.0000E+00,-2.5000E-01"),
        ("T1PE11.4", " ID         \tOMEGA(2,1)", "  1.0000E+00\t-2.5000E-01"),
        ("s1PE10.3", " ID          OMEGA(2,1)", "  1.000E+00  -2.500E-01"),
        ("s34F13.4", " ID            OMEGA(2,1)", "        1.0000       -0.2500"),
        (";F12.4", " ID          ;OMEGA(2,1)", "       1.0000;     -0.2500"),
        ("cF8.2", "ID,OMEGA(2,1)", "1.00,-0.25"),
        ("QCSV", 'ID,"OMEGA(2,1)"', "1.000000000000000,-0.2500000000000000"),
        ("s1PE11.4:20&>", " ID          &\n>OMEGA(2,1)", "  1.0000E+00 &\n>-2.5000E-01"),
    ],
)
def test_delimited_formats(option, labels, row):
    assert parse_delimited_format(option).format_labels(["ID", "OMEGA(2,1)"]) == labels
    assert (
        b"".join(parse_delimited_format(option).format_rows([np.array([1.0]), np.array([-0.25])])).decode()
        == row + "\n"
    )


def test_overflowing_number_falls_back_to_scientific_notation():
    assert b"".join(parse_delimited_format("sF6.1").format_rows([np.array([1.0, 123456.0])])).split() == [
        b"1.0",
        b"1.2346E+05",
    ]


def test_non_finite_tiny_and_negative_zero_values_in_an_array():
    values = np.array([np.nan, np.inf, 7.2779e-127, -0.0])
    cells = b"".join(parse_delimited_format("s1PE11.4").format_rows([values])).split()
    assert cells == [b"NaN", b"Infinity", b"7.277E-127", b"0.0000E+00"]


@pytest.mark.parametrize("option", ["1PE11.4", "s", "sE11", "sX"])
def test_invalid_format_is_rejected(option):
    with pytest.raises(ValueError, match=r"1PE11\.4"):
        parse_delimited_format(option)
