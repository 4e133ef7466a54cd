"""What `maar explain` says of time limits and NodeReservations."""

import pytest

from maar.api import keys, kinds
from maar.api.times import format_time
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.objects import node
from tests.support.time_world import HOUR, limited_queue, reserve


@pytest.mark.parametrize("remedy", ["timeLimit", "nodeReservation"])
def test_a_job_behind_a_booking_is_told_its_start_and_each_command_starts_it(remedy):
    world = ExplainedWorld(node("a"))
    reserve(world, 2 * HOUR, 3 * HOUR, queues=["other"])
    world.submit("j")
    answer = world.explain("job/j")
    assert 'NodeReservation "work"' in answer.reason
    assert answer.start.time == format_time(world.now + 3 * HOUR)
    assert "1h58m0s" in suggested(answer)["timeLimit"].changes[0].summary
    world.run(suggested(answer)[remedy].changes[0].commands[0])
    assert world.running("j") == ["a"]


def test_during_maintenance_no_limit_helps():
    world = ExplainedWorld(node("a"))
    reserve(world, 0, HOUR)
    world.submit("j")
    (change,) = suggested(answer := world.explain("job/j"))["nodeReservation"].changes
    assert change.commands == ("kubectl delete nodereservation work",)
    assert "timeLimit" not in suggested(answer)


@pytest.mark.parametrize(("place", "words"), [(0, "lower its time"), (1, "raise the maximum")])
def test_a_limit_above_a_lowered_maximum(place, words):
    world = ExplainedWorld(node("a"))
    world.put(kinds.QUEUE, limited_queue("default", most="1h"))
    world.submit("j", annotations={keys.TIME_LIMIT: "2h"})
    (change,) = world.explain("job/j").suggestions[place].changes
    assert words in change.summary
    world.run(change.commands[0])
    assert world.running("j") == ["a"]
