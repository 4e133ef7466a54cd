"""The record that a Job's status keeps."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maar.api.job import MAX_PODS
from maar.operator.job.planning.record import Record, format_ranges, parse_ranges


@given(st.sets(st.integers(0, 40)))
def test_index_ranges_read_back(indexes):
    assert parse_ranges(format_ranges(indexes)) == indexes


def test_neighbours_share_a_range():
    assert format_ranges({0, 1, 2, 3, 7, 9, 10}) == "0-3,7,9-10"


@pytest.mark.parametrize(("text", "count"), [("junk", 0), ("5-2", 0), ("0-999999999", MAX_PODS)])
def test_a_range_edited_by_hand_does_no_harm(text, count):
    assert len(parse_ranges(text)) == count


def test_every_entry_reads_back_and_foreign_ones_are_kept():
    entries = {
        "succeeded-my-task": "0-2",
        "failed-failed": "3",
        "created-a": "4",
        "leaving-a": "5",
        "restart-2-7-up": "1",
        "timer-1800000000-PodFailed-RestartJob-my-task": "3",
        "timer-1800000000-Unknown-AbortJob-": "",
        "raised-TaskCompleted-a": "true",
        "command-1234": "AbortJob",
        "plugin-svc": "svc",
        "timer-of-someone-else": "x",
    }
    assert Record.parse(entries).entries() == entries
