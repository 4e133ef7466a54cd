import pytest
from hypothesis import given
from hypothesis import strategies as st

from maar.api.times import format_duration, format_time, parse_duration, parse_time


@pytest.mark.parametrize(
    ("text", "seconds", "printed"),
    [
        ("0", 0, "0s"),
        ("10s", 10, "10s"),
        ("60s", 60, "1m0s"),
        ("1h", 3600, "1h0m0s"),
        ("30m1h", 5400, "1h30m0s"),
        ("+.5m", 30, "30s"),
        ("-1.5s", -1.5, "-1.5s"),
        ("1m5ms", 60.005, "1m0.005s"),
        ("1500us", 0.0015, "1.5ms"),
        ("7µs", 7e-6, "7µs"),
        ("2000ns", 2e-6, "2µs"),
    ],
)
def test_durations_are_read_and_printed_as_in_go(text, seconds, printed):
    assert parse_duration(text) == pytest.approx(seconds)
    assert format_duration(seconds) == printed


@pytest.mark.parametrize(
    "text",
    ["", "5", "1d", "5 m", "5M", "1h-5m", ".s", "1e3s", "1s" * 10**6],
    ids=lambda text: text[:8],
)
def test_a_mistyped_duration_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="is not a duration: write it like 90s"):
        parse_duration(text)


def test_a_duration_that_go_cannot_hold_is_refused():
    assert parse_duration("2562047h") == 2562047 * 3600
    with pytest.raises(ValueError, match="too long"):
        parse_duration("2562048h")


@given(micros=st.integers(-(10**13), 10**13))
def test_a_printed_duration_reads_back_to_the_microsecond(micros):
    assert round(parse_duration(format_duration(micros / 1e6)) * 1e6) == micros


@pytest.mark.parametrize(
    "text",
    [
        "2001-09-09T01:46:40Z",
        "2001-09-09t01:46:40z",
        "2001-09-09T03:46:40+02:00",
        "2001-09-09T01:46:40.000000000Z",
    ],
)
def test_every_form_of_a_timestamp_is_read(text):
    assert parse_time(text) == 10**9


def test_timestamps_are_written_in_utc():
    assert format_time(10**9 + 0.75) == "2001-09-09T01:46:40Z"
    assert format_time(10**9 + 0.75, micros=True) == "2001-09-09T01:46:40.750000Z"
