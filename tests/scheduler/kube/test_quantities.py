import pytest
from hypothesis import given
from hypothesis import strategies as st

from podberth_scheduler.kube.quantities import QuantityError, measured, thousandths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("250m", 250),
        ("2", 2_000),
        (2, 2_000),
        (0.1, 100),
        ("0.1Gi", 107_374_182_400),
        ("107374182400m", 107_374_182_400),
        ("1e3", 10**6),
        ("1E3", 10**6),
        ("1e-3", 1),
        ("1E", 10**21),
        ("1k", 10**6),
        ("5.", 5_000),
        (".5", 500),
        ("+1", 1_000),
        ("1n", 1),
        ("1500u", 2),
        ("99Ei", (2**63 - 1) * 1000),
    ],
)
def test_every_form_of_quantity_is_read_exactly_and_rounded_up(text, expected):
    assert thousandths(text) == expected


def test_usage_in_nanocores_and_kibibytes_is_read():
    assert measured("139173580n") == pytest.approx(0.13917358)
    assert measured("14264488Ki") == 14_606_835_712


@pytest.mark.parametrize(
    "text",
    ["", "m", "1.2.3", "1K", "1 Gi", "1e", "1e3m", "-1", "NaN", "inf", "1_0", "٣", "1e999999", "9" * 65],
)
@pytest.mark.parametrize("read", [thousandths, measured])
def test_a_garbled_quantity_is_refused(read, text):
    with pytest.raises(QuantityError):
        read(text)


@given(st.from_regex(r"[0-9]{1,9}(\.[0-9]{0,6})?([numkMGTPE]|[KMGTPE]i|e-?[0-9])?", fullmatch=True))
def test_the_exact_and_the_fast_reading_agree(text):
    assert thousandths(text) == pytest.approx(measured(text) * 1000, abs=1, rel=1e-12)
