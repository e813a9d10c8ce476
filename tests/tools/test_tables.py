import numpy as np
import pytest

from coldpost.tables import Table, paragraph


def column(values):
    return repr(Table(["name"], [[value] for value in values])).split()[1:]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([1011.6, 1012.1, 1005.1], "1,011.6 1,012.1 1,005.1"),
        ([0.5, -1011.6, -1012.1], "0.500 -1,011.6 -1,012.1"),
        ([999.2, 999.4, 1001.0], "999.2 999.4 1,001"),
        ([0.99951, 0.99962], "0.9995 0.9996"),
        ([1.7e9, 1.7e9 + 1], "1,700,000,000 1,700,000,001"),
        ([1234.5, 5678.9, 2.5e7], "1,230 5,680 2.50e+07"),
        ([0.12341, 0.12342, 0.9], "0.123 0.123 0.900"),
        ([0.3, 0.1 + 0.2], "0.300 0.300"),
        ([np.float32(1 / 3), np.float16(2), np.array(2 / 3)], "0.333 2.00 0.667"),
        ([np.nan, -np.inf, 0.0, 100.0, 12345, np.int8(3), True], "nan -inf 0 100 12345 3 True"),
    ],
)
def test_floats_show_enough_digits_and_no_more(values, shown):
    assert column(values) == shown.split()


def test_large_values_in_one_row_are_told_apart():
    assert repr(Table("abc", [[1011.6, 1012.1, 0.5]])).split()[3:] == [
        "1,011.6",
        "1,012.1",
        "0.500",
    ]


def test_long_text_is_cut_and_marked():
    table = Table(["x" * 100_000], [["<" * 100_000]])
    assert repr(table) == f"{'x' * 199}…\n{'<' * 199}…"
    assert len(table._repr_html_()) < 1500


def test_only_the_books_two_symbols_get_subscripts():
    text = "γ_q/T_loo, not my_T_loo, T_loose or <sub>"
    html = "γ<sub>q</sub>/T<sub>loo</sub>, not my_T_loo, T_loose or &lt;sub&gt;"
    assert html in paragraph(text)
    assert html in Table([text], [])._repr_html_()
    assert repr(Table([text], [])) == text
