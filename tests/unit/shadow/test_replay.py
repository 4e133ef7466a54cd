"""The workload that `maar shadow` records, and its replay under Maar."""

import random

import pytest

from maar.api import kinds
from maar.shadow import workload
from tests.support import objects
from tests.support.shadowing import START, Scene


def times(scene):
    return {
        work.key.partition("/")[2]: tuple(
            at and round(at - START) for at in (work.arrived, work.started, work.ended)
        )
        for work in scene.recording.works
    }


def waits(found):
    return {
        each["name"]: (each["observedWaitSeconds"], each["simulatedWaitSeconds"])
        for each in found["items"]
    }


def test_a_run_time_counts_from_when_the_gang_was_whole(tmp_path):
    scene = Scene().follow()
    scene.wait(5)
    scene.gang("x", 2, on="a", run_time="1s")
    scene.wait(30)
    scene.bind("x", "b", first=1)
    scene.wait(20)
    scene.finish("x-0", "x-1")
    scene.wait(5)
    replay = scene.replay(tmp_path)
    assert times(scene) == {"x": (5, 5, 25)}
    assert waits(replay["sooner"]) == {"default/x": (30, 0)}


def test_a_job_arrives_before_volcano_makes_its_pods_and_its_name_may_come_again(tmp_path):
    scene = Scene().follow()
    for _ in range(2):
        scene.wait(10)
        group = scene.job("train")
        scene.wait(20)
        scene.pod("train-0", group=group)
        scene.bind("train", "a")
        scene.wait(7)
        scene.finish("train-0")
        scene.delete(kinds.POD_GROUP, f"default/{group}")
        scene.delete(kinds.JOB, "default/train")
        scene.delete(kinds.POD, "default/train-0")
    replay = scene.replay(tmp_path)
    assert list(times(scene).values()) == [(10, 10, 17), (47, 47, 54)]
    assert (replay["sooner"]["count"], replay["sooner"]["seconds"]) == (2, 40)


def test_what_ran_at_the_start_keeps_its_nodes_until_it_really_ended(tmp_path):
    scene = Scene("abc")
    scene.gang("old", 2, on="ab")
    scene.finish("old-1")
    scene.pod("other", schedulerName="default-scheduler", nodeName="c")
    scene.follow().gang("new", 3)
    scene.wait(700)
    scene.finish("old-0")
    scene.wait(10)
    scene.finish("other")
    scene.bind("new", "abc")
    scene.wait(10)
    replay = scene.replay(tmp_path)
    assert times(scene)["new"] == (0, 710, None)
    assert [replay[each]["count"] for each in ("sooner", "later", "evictions")] == [0, 0, 0]


@pytest.mark.parametrize("was_running", [False, True])
def test_the_other_schedulers_evictions_free_no_room_in_the_replay(was_running, tmp_path):
    scene = Scene("a") if was_running else Scene("a").follow()
    scene.gang("x", on="a")
    if was_running:
        scene.follow()
    scene.wait(1)
    scene.gang("y")
    for _ in range(2):
        scene.wait(10)
        scene.evict("x-0")
        scene.replay(tmp_path)
        scene.pod("x-0", group="x")
        scene.bind("x", "a")
    scene.wait(9)
    scene.replay(tmp_path)
    assert times(scene)["y"] == (1, None, None)
    scene.finish("x-0")
    scene.wait(5)
    scene.replay(tmp_path)
    assert times(scene) == {"x": (0, 0, 30), "y": (1, 30, None)}


def test_where_maar_does_worse_is_reported_with_its_reason(tmp_path):
    scene = Scene().follow()
    scene.create(kinds.QUEUE, objects.queue("small", capability={"cpu": "4"}))
    scene.gang("x", 2, on="ab", spec={"queue": "small"})
    scene.wait(30)
    later = scene.replay(tmp_path)["later"]
    assert waits(later) == {"default/x": (0, 30)}
    assert "small" in later["items"][0]["why"]


def test_a_node_arrives_when_it_has_lost_its_taints(tmp_path):
    scene = Scene("a").follow()
    scene.gang("x", 2)
    scene.wait(10)
    taints = [{"key": "starting", "effect": "NoSchedule"}]
    scene.create(kinds.NODE, objects.node("b", taints=taints))
    scene.wait(10)
    scene.patch(kinds.NODE, "b", {"spec": {"taints": None}})
    scene.wait(10)
    scene.patch(kinds.NODE, "b", {"spec": {"taints": taints}})
    scene.replay(tmp_path)
    assert times(scene) == {"x": (0, 20, None)}


def test_the_workload_has_no_secrets(tmp_path):
    scene = Scene()
    container = {"name": "a", "image": "a", "env": [{"name": "A", "value": "hunter2"}]}
    secrets = {"containers": [container | {"args": ["hunter2"]}], "annotations": {"a": "hunter2"}}
    scene.gang("old", on="a", **secrets)
    scene.follow().gang("new", on="b", **secrets)
    scene.job("job", plugins={"ssh": ["--ssh-private-key=hunter2"]})
    scene.patch(
        kinds.JOB,
        "default/job",
        {"spec": {"tasks": [objects.task("w", 1, objects.template(**secrets))]}},
    )
    scene.wait(2)
    scene.finish("old-0")
    scene.replay(tmp_path)
    assert times(scene).keys() == {"old", "new", "job"}
    assert "hunter2" not in (tmp_path / "workload.json").read_text()


def test_the_workload_ends_at_its_limit_and_the_rest_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(workload, "LARGEST_BYTES", 100)
    scene = Scene().follow()
    scene.replay(tmp_path)
    scene.gang("x")
    scene.wait(20)
    assert not scene.shadow.is_recording
    assert scene.seconds("wouldHaveStarted") == {"x": 20}
    assert "the replay end at" in scene.shadow.report()["notes"][-1]


@pytest.mark.parametrize("seed", range(2))
def test_beside_a_scheduler_that_does_as_maar_does_there_is_nothing_to_report(seed, tmp_path):
    """First come, first served, with gangs of one size."""
    rng, scene = random.Random(seed), Scene("abcd").follow()
    free, waiting, running = ["ab", "cd"], [], {}
    for step in range(30):
        for name, (nodes, end) in list(running.items()):
            if end == step:
                scene.finish(f"{name}-0", f"{name}-1")
                free.append(nodes)
                del running[name]
        if rng.random() < 0.6:
            waiting.append(f"g{step:02}")
            scene.gang(waiting[-1], 2)
        while free and waiting:
            name, nodes = waiting.pop(0), free.pop()
            scene.bind(name, nodes)
            running[name] = nodes, step + rng.randint(1, 6)
        scene.wait(10)
    replay = scene.replay(tmp_path)
    assert replay["gangs"] > 10
    assert replay["simulatedMeanWaitSeconds"] == replay["observedMeanWaitSeconds"]
    assert (replay["sooner"]["count"], replay["later"]["count"]) == (0, 0)
    assert scene.seconds("wouldHaveStarted") == scene.seconds("splitGangs") == {}
