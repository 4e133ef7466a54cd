"""What `maar shadow` makes of another scheduler's doings."""

import gc
from html.parser import HTMLParser

import pytest

from maar.api import keys, kinds
from maar.api.times import format_time
from maar.operator.podgroup.adapters import coscheduling
from maar.shadow.gangs import Gang, Member
from maar.shadow.page import page_of
from maar.shadow.tally import MOST_LISTED
from tests.support import objects
from tests.support.shadowing import PREEMPTED, Scene

STARTS, SPLITS, EVICTIONS = "wouldHaveStarted", "splitGangs", "evictionsThatStartedNothing"


def test_a_wait_counts_only_while_there_is_room():
    scene = Scene().follow()
    scene.gang("first", 2, on="ab")
    scene.gang("second", 2)
    scene.wait(30)
    assert scene.seconds(STARTS) == {}
    scene.finish("first-0", "first-1")
    scene.wait(40)
    scene.bind("second", "ab")
    scene.wait(30)
    assert scene.seconds(STARTS) == {"second": 40}
    assert scene.seconds(SPLITS) == {}


def test_free_room_counts_for_one_gang_only():
    scene = Scene().follow()
    for name in ("x", "y", "z"):
        scene.gang(name, 2)
    scene.wait(60)
    assert scene.seconds(STARTS) == {"x": 60}


def test_of_two_gangs_that_block_each_other_maar_would_have_started_one():
    scene = Scene().follow()
    scene.gang("x", 2, on="a")
    scene.gang("y", 2, on="b")
    scene.wait(31)
    assert scene.seconds(STARTS) == {"x": 31}
    assert scene.seconds(SPLITS) == {"x": 30, "y": 30}
    first = scene.found(SPLITS)["items"][0]
    assert (first["pods"], first["minimum"], first["resourceSeconds"]) == (1, 2, {"cpu": 120})


def test_a_job_that_was_not_admitted_counts_without_its_pods():
    scene = Scene().follow()
    scene.job("train", 2)
    scene.wait(20)
    assert scene.seconds(STARTS) == {"train": 20}


def test_a_queues_cap_holds_for_maar_too():
    scene = Scene().follow()
    scene.create(kinds.QUEUE, objects.queue("small", capability={"cpu": "4"}))
    scene.gang("x", 2, spec={"queue": "small"})
    scene.wait(20)
    assert scene.seconds(STARTS) == {}


def test_a_pod_that_outstays_its_grace_period_still_has_its_room():
    scene = Scene("a").follow()
    scene.gang("old", on="a")
    leaving = {"metadata": {"deletionTimestamp": format_time(scene.now)}}
    scene.patch(kinds.POD, "default/old-0", leaving)
    scene.gang("new")
    scene.wait(30)
    assert scene.seconds(STARTS) == {}


def test_a_start_that_takes_an_eviction_names_the_victim():
    scene = Scene("a")
    scene.create(kinds.PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 10})
    scene.gang("low", on="a")
    scene.follow({"preemption": True})
    scene.gang("urgent", spec={"priorityClassName": "high"}, priority=10)
    scene.wait(20)
    (row,) = scene.found(STARTS)["items"]
    assert (row["name"], row["secondsByEvicting"], row["victims"]) == (
        "default/urgent",
        20,
        ["default/low"],
    )


def test_gangs_are_found_without_volcanos_kinds():
    scene = Scene().follow()
    scene.create(coscheduling.POD_GROUP, objects.pod_group("team", min_member=2))
    for index in range(2):
        scene.pod(f"team-{index}", labels={keys.COSCHEDULING_GROUP: "team"})
    scene.bind("team", "a")
    scene.wait(21)
    assert (scene.seconds(SPLITS), scene.seconds(STARTS)) == ({"team": 20}, {"team": 21})


def test_a_pod_that_gets_its_group_late_is_one_gang():
    scene = Scene().follow()
    scene.pod("lone")
    scene.create(kinds.POD_GROUP, objects.pod_group("podgroup-1"))
    joined = {"metadata": {"annotations": {keys.GROUP_NAME: "podgroup-1"}}}
    scene.patch(kinds.POD, "default/lone", joined)
    scene.wait(20)
    assert (scene.found("gangs"), scene.seconds(STARTS)) == (1, {"lone": 20})


def test_neither_binding_one_by_one_nor_ending_one_by_one_is_a_split():
    scene = Scene().follow()
    scene.gang("x", 2, on="a")
    scene.wait(3)
    scene.bind("x", "b", first=1)
    scene.finish("x-0")
    scene.wait(20)
    scene.delete(kinds.POD, "default/x-0")
    scene.wait(20)
    assert scene.seconds(SPLITS) == {}


def test_a_gang_that_loses_a_member_is_split():
    scene = Scene().follow()
    scene.gang("x", 2, on="ab")
    scene.evict("x-0")
    scene.wait(21)
    assert scene.seconds(SPLITS) == {"x": 20}


def test_a_gang_without_a_tasks_minimum_is_split():
    scene = Scene().follow()
    group = objects.pod_group("x", min_member=2, minTaskMember={"chief": 1, "worker": 1})
    scene.create(kinds.POD_GROUP, group)
    for index, task in enumerate(("worker", "worker", "chief")):
        scene.pod(f"x-{index}", group="x", task=task)
    scene.bind("x", "ab")
    scene.wait(21)
    assert scene.seconds(SPLITS) == {"x": 20}


def volcanos(action):
    message = f"Pod is evicted, because of {action}"
    return {"type": "Ready", "status": "False", "reason": "Evict", "message": message}


def comes_back(scene):
    scene.pod("low-0", group="low")
    scene.bind("low", "a")


@pytest.mark.parametrize(
    ("conditions", "then", "wasted", "useful"),
    [
        pytest.param([PREEMPTED], lambda s: s.bind("high", "ab"), 0, 1, id="a gang starts"),
        pytest.param([PREEMPTED], lambda s: s.bind("high", "a"), 1, 0, id="half a gang starts"),
        pytest.param([PREEMPTED], lambda s: s.bind("high", "bc"), 1, 0, id="it starts elsewhere"),
        pytest.param([PREEMPTED], comes_back, 1, 0, id="the victim comes back"),
        pytest.param([volcanos("reclaim")], lambda s: None, 1, 0, id="Volcano reclaims"),
        pytest.param([volcanos("shuffle"), PREEMPTED], lambda s: None, 0, 0, id="a shuffle"),
        pytest.param(
            [PREEMPTED | {"reason": "EvictionByEvictionAPI"}], lambda s: None, 0, 0, id="a drain"
        ),
    ],
)
def test_evictions(conditions, then, wasted, useful):
    scene = Scene("abc").follow()
    scene.gang("low", on="a")
    scene.gang("high", 2)
    scene.wait(5)
    scene.evict("low-0", *conditions)
    scene.wait(1)
    then(scene)
    scene.wait(61)
    found = scene.found(EVICTIONS)
    assert (found["count"], found["useful"], found["undecided"]) == (wasted, useful, 0)
    assert found["lostPodSeconds"] == 5 * wasted


def test_nothing_is_counted_or_judged_across_a_gap():
    scene = Scene("abc").follow()
    scene.gang("low", on="c")
    scene.gang("x", 2, on="a")
    scene.evict("low-0")
    scene.wait(20)
    scene.shadow.on_health("pods", "no answer", scene.now)
    scene.wait(100)
    assert scene.found("gaps")["seconds"] == 100
    scene.shadow.on_health("pods", None, scene.now)
    scene.wait(20)
    assert (scene.seconds(STARTS), scene.seconds(SPLITS)) == ({"x": 40}, {"x": 39})
    assert (scene.found(EVICTIONS)["count"], scene.found(EVICTIONS)["undecided"]) == (0, 1)
    assert [(g["seconds"], g["why"]) for g in scene.found("gaps")["items"]] == [
        (100, "pods: no answer")
    ]


def test_a_laptop_that_slept_is_a_gap():
    scene = Scene().follow()
    scene.gang("x", 2, on="a")
    scene.wait(20)
    scene.now += 3601
    scene.shadow.tick(scene.now)
    scene.wait(1)
    assert scene.found("gaps")["seconds"] == 3601
    assert scene.seconds(SPLITS) == {"x": 20}
    assert scene.seconds(STARTS)["x"] <= 21


def test_what_maar_would_refuse_is_told_once_and_stops_nobody_else():
    scene = Scene("abc").follow()
    for name in ("x", "y"):
        scene.job(name, plugins={"magic": []})
    scene.patch(kinds.JOB, "default/x", {"status": {"state": {"phase": "Pending"}}})
    scene.create(kinds.POD_GROUP, objects.pod_group("odd", min_member="many"))
    scene.gang("sound")
    scene.wait(20)
    rows = {row["kind"]: row for row in scene.found("refusals")["items"]}
    assert scene.found("refusals")["count"] == 2
    assert (rows["Job"]["effect"], rows["Job"]["objects"]) == ("refused", 2)
    assert "magic" in rows["Job"]["message"]
    assert "spec.minMember" in rows["PodGroup"]["message"]
    assert scene.seconds(STARTS) == {"sound": 20}


def test_users_text_stays_text_in_the_page():
    scene, text = Scene().follow(), "<script>alert(1)</script>$warning"
    scene.gang("x", 2, on="a", spec={"queue": text})
    scene.pod("other", schedulerName=text)
    scene.wait(20)
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(page_of(scene.shadow.report()))
    assert "script" not in tags
    assert sum(text in each for each in texts) == 2


def test_memory_holds_only_what_the_cluster_has_and_the_worst_findings():
    scene, many = Scene().follow(), 2 * MOST_LISTED + 50
    for index in range(many):
        scene.gang(f"g{index}", 2, on="a")
        for _ in range(2 + (index == 7)):
            scene.now += 10
            scene.shadow.tick(scene.now)
        for pod in range(2):
            scene.delete(kinds.POD, f"default/g{index}-{pod}")
        scene.delete(kinds.POD_GROUP, f"default/g{index}")
    scene.wait(1)
    found = scene.found(SPLITS)
    assert (found["count"], found["seconds"]) == (many, 10 * many + 10)
    assert (len(found["items"]), found["items"][0]["name"]) == (MOST_LISTED, "default/g7")
    gc.collect()
    assert not [
        each
        for each in gc.get_objects()
        if isinstance(each, Gang | Member) and "default/g" in repr(each)
    ]
