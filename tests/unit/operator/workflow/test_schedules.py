"""When a schedule is due."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from maar.jobs.workflows.schedule import Calendar, latest_due, parse_schedule, parse_zone


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def times(text, start, count, zone=UTC):
    schedule, found = parse_schedule(text, zone), [seconds(start)]
    for _ in range(count):
        found.append(schedule.next_after(found[-1], origin=found[0]))
    return [datetime.fromtimestamp(each, zone) for each in found[1:]]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("30 2 * * *", "01-01 02:30, 01-02 02:30"),
        ("*/20 * * * ?", "01-01 00:20, 01-01 00:40, 01-01 01:00"),
        ("50/5 0 * * *", "01-01 00:50, 01-01 00:55, 01-02 00:50"),
        ("0 9 * FEB-mar mon", "02-04 09:00, 02-11 09:00"),
        ("@weekly", "01-06 00:00, 01-13 00:00"),
        ("@every 90m", "01-01 01:30, 01-01 03:00"),
        pytest.param("@every 5s", "01-01 00:01, 01-01 00:02", id="once a minute at most"),
        pytest.param("0 0 5 * fri", "01-04 00:00, 01-05 00:00", id="either day field"),
        pytest.param("0 0 */10 * fri", "01-04 00:00, 01-11 00:00", id="a step is no star"),
        pytest.param("0 0 1,* * fri", "01-04 00:00, 01-11 00:00", id="a star in a list is one"),
    ],
)
def test_the_next_times(text, wanted):
    found = times(text, "2030-01-01T00:00Z", wanted.count(",") + 1)
    assert ", ".join(f"{each:%m-%d %H:%M}" for each in found) == wanted


SPRING, AUTUMN = "2030-03-31T00:45+01:00", "2030-10-27T01:45+02:00"


@pytest.mark.parametrize(
    ("text", "start", "wanted"),
    [
        pytest.param("30 2 * * *", SPRING, "31 03:00 CEST, 01 02:30 CEST", id="a skipped time"),
        pytest.param("30 2 * * *", AUTUMN, "27 02:30 CEST, 28 02:30 CET", id="a repeated time"),
        pytest.param(
            "30 2 * * *", "2030-10-27T02:10+01:00", "28 02:30 CET", id="asked in the repeated hour"
        ),
        pytest.param("30 * * * *", SPRING, "31 01:30 CET, 31 03:30 CEST", id="hourly in spring"),
        pytest.param("30 * * * *", AUTUMN, "27 02:30 CEST, 27 02:30 CET", id="hourly in autumn"),
        pytest.param("30 */2 * * *", AUTUMN, "27 02:30 CEST, 27 02:30 CET", id="with a step"),
        pytest.param("@every 24h", SPRING, "01 01:45 CEST", id="an interval ignores the clock"),
    ],
)
def test_daylight_saving(text, start, wanted):
    found = times(text, start, wanted.count(",") + 1, ZoneInfo("Europe/Berlin"))
    assert ", ".join(f"{each:%d %H:%M %Z}" for each in found) == wanted


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("* * * *", "has 4 fields"),
        ("0 * * * * *", "has 6 fields"),
        ("60 * * * *", "use 0 to 59"),
        ("* * * * 7", "sun to sat"),
        ("* * L * *", "day of the month"),
        ("5-1 * * * *", "upward"),
        ("*/0 * * * *", "steps of 1"),
        (", * * * *", "empty"),
        ("0 0 30 2 *", "never comes"),
        ("CRON_TZ=UTC 0 * * * *", "spec.timeZone"),
        ("@dayly", "@daily"),
        ("@every 0s", "above zero"),
        ("1," * 600 + "1 * * * *", "too long"),
    ],
    ids=lambda each: each[:20],
)
def test_a_wrong_schedule_says_why(text, words):
    with pytest.raises(ValueError, match=words):
        parse_schedule(text)


@pytest.mark.parametrize("name", ["Europe/Berln", "", "Local", "localtime", "../etc/passwd"])
def test_a_wrong_zone(name):
    with pytest.raises(ValueError, match="is not a time zone"):
        parse_zone(name)


def random_field(dice, first, last):
    """Its text, and its values or None for any."""
    low, high = sorted(dice.randint(first, last) for _ in range(2))
    step = dice.randint(2, 7)
    return dice.choice(
        [
            ("*", None),
            (f"{low},{high}", (low, high)),
            (f"{low}-{high}/{step}", range(low, high + 1, step)),
            (f"{low}/{step}", range(low, last + 1, step)),
            (f"*/{step}", range(first, last + 1, step)),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_latest_time_is_the_one_that_a_scan_of_the_minutes_finds(seed):
    dice = random.Random(seed)
    fields = [random_field(dice, *each) for each in ((0, 59), (0, 23), (1, 31), (0, 6))]
    texts, (minutes, hours, days, weekdays) = zip(*fields, strict=True)
    schedule = parse_schedule("{} {} {} * {}".format(*texts))

    def matches(at):
        asked = [(at.day, days), (at.isoweekday() % 7, weekdays)]
        on_day = [value in values for value, values in asked if values]
        is_time = at.minute in (minutes or range(60)) and at.hour in (hours or range(24))
        return is_time and (not on_day or any(on_day))

    since = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(minutes=dice.randrange(500_000))
    span = dice.randrange(1, 10_000)
    scanned = (since + timedelta(minutes=each) for each in range(span, 0, -1))
    wanted = next((each.timestamp() for each in scanned if matches(each)), None)
    start = int(since.timestamp())
    assert latest_due(schedule, since=start, now=start + span * 60 + 59) == wanted


def test_decades_of_missed_minutes_cost_a_few_steps(monkeypatch):
    asked, next_after = [], Calendar.next_after
    monkeypatch.setattr(
        Calendar, "next_after", lambda *a, **k: asked.append(a) or next_after(*a, **k)
    )
    now = seconds("2030-01-01T00:00Z")
    assert latest_due(parse_schedule("* * * * *"), since=0, now=now + 30) == now
    assert len(asked) < 40
