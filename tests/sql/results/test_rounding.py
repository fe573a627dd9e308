from rulewood.formatting import percent
from rulewood_sql.results.replies import rounded


def test_a_rate_keeps_four_digits_unless_it_would_then_print_differently():
    assert rounded(1 / 3) == 0.3333
    assert rounded(12.3456) == 12.35
    assert rounded(410 / 443) == 0.92551
    assert percent(rounded(99_999 / 100_000)) == ">99.9%"


def test_a_rounded_rate_prints_as_the_exact_one_does():
    rates = [part / whole for whole in range(1, 450) for part in range(whole + 1)]
    assert [rate for rate in rates if percent(rounded(rate)) != percent(rate)] == []
