"""Preemption, reclaim and reservation, through the real Eviction API."""

import pytest

from maar.api import keys, kinds
from tests.support.actions import end_pod
from tests.support.events import wait_for_event
from tests.support.lone_scheduler import Scene
from tests.support.objects import GPU
from tests.support.proxied_scheduler import proxied_scheduler
from tests.support.waiting import stays, wait_until
from tests.support.world import policy, policy_file

SETTINGS = policy(
    "enqueue, allocate, backfill, preempt, reclaim",
    gang={"enablePreemptable": False, "enableReclaimable": False},
    swap={"proportion": "capacity"},
)
LOW, HIGH = {"priority": 1}, {"priority": 9}


@pytest.fixture(scope="module")
def proxy(control_plane):
    with proxied_scheduler(control_plane, policy_file(SETTINGS)) as proxy:
        yield proxy


@pytest.fixture
def scene(control_plane, proxy):
    with Scene(control_plane.kube) as scene:
        yield scene


def test_a_full_queue_loses_one_victim_and_never_exceeds_its_cap(scene):
    scene.nodes("n", cpu=16)
    scene.queue("team", capability={"cpu": 4})
    team = {"queue": "team", "minResources": {"cpu": 1}}
    for index in range(4):
        scene.gang(f"low-{index}", group=LOW | team)
    wait_until(lambda: len(scene.bound()) == 4)
    scene.group("high", **HIGH, **team)
    wait_until(lambda: scene.status("high").get("phase") == "Inqueue")
    assert scene.leaving() == [], "nobody leaves for pods that do not exist"
    scene.pods("high")
    [victim] = wait_until(scene.leaving)
    message = wait_for_event(scene.kube, scene.namespace, victim, "Evict")
    assert f"for {scene.key('high')}: its priority 9 is above 1" in message
    scene.wait_for_reason("high", "room is being made")
    assert "high" not in scene.counts()
    scene.finish_deletions()
    wait_until(lambda: "high" in scene.counts())
    assert (len(scene.bound()), scene.leaving()) == (4, [])


def test_a_queue_takes_back_what_it_deserves_only_when_its_gang_then_fits(scene):
    scene.nodes("n1", "n2", gpu=4)
    scene.queue("fixed", reclaimable=False)
    scene.queue("borrower")
    scene.queue("owner", deserved={GPU: 8})
    for name in ("fixed", "borrower"):
        scene.gang(name, gpu=4, group={"queue": name})
    scene.wait_for({"fixed": 1, "borrower": 1})
    scene.gang("both", 2, gpu=4, group={"queue": "owner"})
    scene.wait_for_reason("both", GPU)
    assert scene.leaving() == []
    scene.kube.delete(kinds.POD_GROUP, scene.key("both"))
    scene.gang("one", gpu=4, group={"queue": "owner"})
    assert wait_until(scene.leaving) == ["borrower-0"]
    scene.finish_deletions()
    scene.wait_for({"fixed": 1, "one": 1})


def test_a_disruption_budget_is_totalled_before_anyone_leaves(scene):
    scene.nodes("n", cpu=4)
    metadata = {"name": "budget", "namespace": scene.namespace}
    spec = {"minAvailable": 3, "selector": {"matchLabels": {"app": "low"}}}
    scene.add(kinds.DISRUPTION_BUDGET, {"metadata": metadata, "spec": spec})

    def allow(count):
        status = {"observedGeneration": 1, "disruptionsAllowed": count, "expectedPods": 4}
        status |= {"currentHealthy": 4, "desiredHealthy": 4 - count}
        scene.kube.patch(
            kinds.DISRUPTION_BUDGET, scene.key("budget"), {"status": status}, subresource="status"
        )

    # The budget comes first, so that the scheduler knows of it before anyone needs room.
    allow(1)
    scene.gang("low", 4, minimum=1, group=LOW, labels={"app": "low"})
    scene.wait_for({"low": 4})
    # A budget protects no pod that has yet to start.
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for index in range(4):
        scene.kube.patch(
            kinds.POD, scene.key(f"low-{index}"), {"status": ready}, subresource="status"
        )
    scene.gang("high", 2, group=HIGH)
    scene.wait_for_reason("high", "PodDisruptionBudget")
    assert scene.leaving() == []
    allow(2)
    wait_until(lambda: scene.leaving() == ["low-2", "low-3"])


def test_a_refused_eviction_stops_the_plan_and_another_victim_is_tried(scene, proxy):
    scene.nodes("n", cpu=2)
    for name in "xy":
        scene.gang(name, group=LOW)
    scene.wait_for({"x": 1, "y": 1})
    before = len(proxy.seen("post", "pods/eviction"))
    with proxy.answering(429, "post", "pods/eviction", times=1):
        scene.gang("high", group=HIGH)
        assert len(wait_until(scene.leaving)) == 1
    assert len(proxy.seen("post", "pods/eviction")) - before == 2


@pytest.mark.parametrize(
    ("code", "stays_marked"),
    [
        pytest.param(429, False, id="refused"),
        pytest.param(504, True, id="it may yet take effect"),
    ],
)
def test_a_victim_loses_its_mark_only_if_its_eviction_surely_failed(
    scene, proxy, code, stays_marked
):
    scene.nodes("n", cpu=1)
    scene.gang("low", group=LOW)
    job = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "name": "low", "uid": "1"}
    owners = {"ownerReferences": [job | {"controller": True}]}
    scene.kube.patch(kinds.POD, scene.key("low-0"), {"metadata": owners})
    scene.wait_for({"low": 1})
    with proxy.answering(code, "post", "pods/eviction"):
        scene.gang("high", group=HIGH)
        scene.wait_for_reason("high", "making room failed")
        for kind, name in ((kinds.POD, "low-0"), (kinds.POD_GROUP, "low")):
            metadata = scene.kube.get(kind, scene.key(name))["metadata"]
            assert (keys.EVICTED in metadata.get("annotations", {})) == stays_marked


def test_freed_room_goes_to_its_gang_across_a_restart(control_plane, scene):
    scene.nodes("n", cpu=2)
    for name in "xy":
        scene.gang(name, group=LOW)
    scene.wait_for({"x": 1, "y": 1})
    scene.gang("middle", 2, group={"priority": 5})
    wait_until(lambda: scene.leaving() == ["x-0", "y-0"])
    control_plane.children["scheduler"].kill()
    scene.kube.delete(kinds.POD, scene.key("x-0"), gracePeriodSeconds=0)
    scene.gang("high", group=HIGH)
    control_plane.children["scheduler"].start()
    scene.wait_for_reason("high", f"held for {scene.key('middle')}")
    assert scene.counts() == {}
    with_room = {"annotations": {keys.PREEMPTABLE: "false"}}
    scene.kube.patch(kinds.POD_GROUP, scene.key("middle"), {"metadata": with_room})
    scene.finish_deletions()
    scene.wait_for({"middle": 2})


def test_a_large_gang_keeps_room_as_it_frees_and_lends_it(scene):
    scene.nodes("n", cpu=64, gpu=4)
    safe = {keys.PREEMPTABLE: "false"}

    def small(name, estimate):
        annotations = safe | {keys.RUNNING_ESTIMATE: estimate}
        scene.gang(name, gpu=1, group=LOW | {"annotations": annotations})

    for name in "ab":
        small(name, "1h")
    scene.wait_for({"a": 1, "b": 1})
    scene.gang("large", 4, gpu=1, group=HIGH)
    scene.wait_for_reason("large", "its predicted start is")
    small("long", "2h")
    small("short", "10m")
    scene.wait_for_reason("long", "has reserved it")
    scene.wait_for({"a": 1, "b": 1, "short": 1})
    for name in ("a", "short"):
        end_pod(scene.kube, scene.key(f"{name}-0"))
    stays(lambda: scene.counts() == {"b": 1})
    end_pod(scene.kube, scene.key("b-0"))
    scene.wait_for({"large": 4})
