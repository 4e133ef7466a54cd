import csv
import io

import pytest
import typer
from typer.testing import CliRunner

from maar.cli.history_text import print_csv
from maar.cli.main import app
from maar.cli.periods import period, seconds_in


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("ada", "ada"),
        ('a,"b"', 'a,"b"'),
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1", "' =1"),
        ("a\r\n=1", "a  =1"),
        ("a;=1", "a;'=1"),
    ],
)
def test_no_cell_of_a_csv_is_a_formula(capsys, text, cell):
    print_csv([{"user": text, "resourceHours": {text: 1.5}}], ["user"])
    assert list(csv.reader(io.StringIO(capsys.readouterr().out))) == [["user", cell], [cell, "1.5"]]


@pytest.mark.parametrize(
    ("text", "hours"), [("7d", 168), ("1w1d1h", 193), ("90m", 1.5), ("0d", 0), ("0", 0)]
)
def test_a_duration_may_have_days_and_weeks(text, hours):
    assert seconds_in(text) == hours * 3600


@pytest.mark.parametrize("text", ["", "7", "-1h", "1d-1h", "d", "2026-13-01", "9999-01-01"])
def test_a_bad_start_is_refused(text):
    with pytest.raises(typer.BadParameter):
        period(text, None)


def test_a_time_keeps_its_zone():
    assert period("2020-01-31T09:00+02:00", None) == {"since": "2020-01-31T07:00:00Z"}


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("history", "maar job history"),
        ("usage --since 1d --until 2d", "must begin before"),
        ("usage --step 0s", "--step"),
        ("simulate", "--history"),
    ],
)
def test_a_mistake_is_named_before_any_cluster_is_asked(words, hint):
    result = CliRunner().invoke(app, [*words.split(), "--kubeconfig=/dev/null"])
    assert result.exit_code == 2 and hint in result.stderr
