"""After a crash or a refusal at any write, no device is held twice, and none by nobody."""

import json
from contextlib import contextmanager

import pytest

from maar.api import kinds
from maar.local.controlplane import ControlPlane
from maar.scheduler.devices.claims.objects import FINALIZER
from tests.support import devices, objects
from tests.support.actions import backdate_crds, bind_pod, create_open_queue
from tests.support.claims import DeviceScene, devices_of, held_twice
from tests.support.lone_scheduler import start_scheduler
from tests.support.proxy import FaultProxy
from tests.support.versions import needs_claims
from tests.support.waiting import stays, wait_for_value, wait_until

pytestmark = needs_claims

FINALIZING, ALLOCATING = ("put", "resourceclaims"), ("put", "resourceclaims/status")
CREATING, TELLING = ("post", "resourceclaims"), ("patch", "pods/status")
BINDING = ("post", "pods/binding")
WRITES = [
    *(("own", each) for each in (FINALIZING, ALLOCATING, BINDING)),
    *(("extended", each) for each in (CREATING, ALLOCATING, TELLING, BINDING)),
]
each_write = pytest.mark.parametrize(("kind", "write"), WRITES, ids=lambda each: "".join(each))
BOTH = ["a/gpu-0", "a/gpu-1"]


@pytest.fixture(scope="module")
def plane(tools, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("claims"), tools, controllers=True) as plane:
        backdate_crds(plane.kube)
        create_open_queue(plane.kube)
        plane.kube.create(kinds.NODE, objects.node("a", cpu=100))
        yield plane


@pytest.fixture(scope="module")
def proxy(plane):
    with FaultProxy(plane) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def scheduler(plane, proxy):
    scheduler = start_scheduler(plane, kubeconfig=proxy.kubeconfig, flags=["--leader-elect=false"])
    yield scheduler
    scheduler.stop()
    assert "Traceback" not in scheduler.log()


@pytest.fixture
def scene(plane, scheduler):
    with DeviceScene(plane.kube) as scene:
        scene.gpus("a", 2)
        yield scene


@contextmanager
def stopped(scheduler):
    scheduler.kill()
    try:
        yield
    finally:
        scheduler.start()


def test_a_shared_claim_is_written_once_and_nothing_is_read(scene, proxy):
    shared, since = scene.claim("shared"), len(proxy.calls)
    scene.gang("g", 4, **shared)
    scene.wait_for({"g": 4})
    calls = [(each.verb, each.resource) for each in proxy.calls[since:] if each.name]
    calls = [each for each in calls if each[1].startswith("resourceclaims") or each == BINDING]
    assert calls == [FINALIZING, ALLOCATING, *[BINDING] * 4]


@each_write
def test_a_lost_reply_costs_nothing(scene, proxy, kind, write):
    with proxy.losing_replies(*write, times=2) as rule:
        scene.gang("g", 2, **getattr(scene, kind))
        scene.wait_for({"g": 2})
    assert rule.struck
    scene.wait_until_sound()
    assert len(scene.claims()) == 2


@pytest.mark.parametrize(
    ("kind", "write"),
    [pytest.param(*each, marks=[pytest.mark.extended] * (each[1] != TELLING)) for each in WRITES],
    ids=lambda each: "".join(each),
)
def test_a_refusal_leaves_nothing_held(scene, proxy, kind, write):
    with proxy.answering(403, *write, body="not today"):
        scene.gang("g", 2, **getattr(scene, kind))
        scene.wait_for_reason("g", "not today")
        wait_for_value(scene.held, [])
        assert scene.counts() == {}
    scene.wait_for({"g": 2})
    scene.wait_until_sound()
    wait_until(lambda: len(scene.claims()) == 2)


@pytest.mark.extended
@each_write
@pytest.mark.parametrize("fits", [True, False], ids=["it-still-fits", "it-no-longer-fits"])
def test_a_new_leader_finishes_or_undoes(scene, proxy, scheduler, kind, write, fits):
    """The first of these writes has happened, and the second has not."""
    with proxy.passing_only(int(fits or write != BINDING), *write) as rule:
        scene.gang("g", 2, **getattr(scene, kind))
        wait_until(lambda: rule.struck)
        if write == ALLOCATING:
            wait_until(scene.held)
        scheduler.kill()
    with stopped(scheduler):
        if not fits:
            scene.kube.patch(kinds.POD_GROUP, scene.key("g"), {"spec": {"minMember": 3}})
    if not fits:
        wait_for_value(scene.held, [])
        scene.gang("next", 2, **scene.own)
    scene.wait_for({"g" if fits else "next": 2})
    scene.wait_until_sound()
    assert scene.held() == BOTH


@pytest.mark.extended
def test_devices_stay_taken_while_a_write_has_no_answer(scene, proxy):
    with proxy.passing_only(0, *ALLOCATING) as rule:
        scene.gang("g", 2, **scene.own)
        wait_until(lambda: rule.struck == 2)
        proxy.cut(*ALLOCATING)
        wait_until(lambda: rule.struck > 2)
        scene.gang("other", **scene.own)
        scene.wait_for_reason("other", "too few devices")
    scene.wait_for({"g": 2})
    scene.wait_until_sound()


def test_a_claim_that_is_replaced_meanwhile_is_planned_anew(scene, proxy):
    with proxy.passing_only(0, *FINALIZING) as rule:
        scene.gang("g", **scene.claim("mine"))
        wait_until(lambda: rule.struck)
        scene.kube.delete(kinds.RESOURCE_CLAIM, scene.key("mine"))
        scene.claim("mine", devices.exactly(2))
    scene.wait_for({"g": 1})
    assert scene.held() == BOTH


def allocate(scene, name, device, *, pod, timestamp=None, **fields):
    """As an earlier leader, or a rival, would."""
    key, uid = scene.key(name), scene.kube.get(kinds.POD, scene.key(pod))["metadata"]["uid"]
    claim = scene.kube.patch(kinds.RESOURCE_CLAIM, key, {"metadata": {"finalizers": [FINALIZER]}})
    result = {"request": "a", "driver": devices.DRIVER, "pool": "a", "device": device, **fields}
    allocation = {"devices": {"results": [result]}, "allocationTimestamp": timestamp}
    consumer = {"resource": "pods", "name": pod, "uid": uid}
    scene.set_status(claim, allocation=allocation, reservedFor=[consumer])


@pytest.mark.extended
def test_a_rivals_write_that_the_watch_has_yet_to_show_is_not_missed(scene, proxy):
    scene.pods("rival", schedulerName="another", **scene.claim("theirs"))
    scene.gang("g", minimum=2, **scene.claim("mine"))
    scene.wait_for_reason("g", "lacks pods")
    with proxy.holding("watch", "resourceclaims"):
        allocate(scene, "theirs", "gpu-0", pod="rival-0")
        bind_pod(scene.kube, scene.key("rival-0"), "a")
        scene.kube.patch(kinds.POD_GROUP, scene.key("g"), {"spec": {"minMember": 1}})
        wait_until(lambda: held_twice(scene.claims()))
        stays(lambda: "g" not in scene.counts(), seconds=0.5)
    scene.wait_for({"g": 1, "rival": 1})
    assert scene.held() == BOTH


@pytest.mark.extended
def test_the_limit_for_binding_conditions_outlasts_a_restart(scene, scheduler):
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    with stopped(scheduler):
        scene.gang("g", **scene.claim("mine"))
        allocate(scene, "mine", "gpu-1", pod="g-0", timestamp="2001-01-01T00:00:00Z", **conditions)
    scene.wait_for({"g": 1})
    assert scene.held() == ["a/gpu-0"]
    assert "waited 10m" in scheduler.log()


@pytest.mark.extended
def test_an_api_server_that_drops_the_pods_claim_status_is_named(scene, proxy):
    with proxy.answering(200, *TELLING, body=json.dumps({"status": {}})):
        scene.gang("g", **scene.extended)
        scene.wait_for_reason("g", "DRAExtendedResource")
        wait_for_value(scene.held, [])


@pytest.mark.extended
def test_no_pod_is_bound_with_a_device_that_kube_scheduler_wrote_first(scene, plane, request):
    """kube-scheduler itself makes no such check, so its own pods may come second."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig)},
        "leaderElection": {"leaderElect": False},
    }
    path = plane.state / "kube-scheduler.json"
    path.write_text(json.dumps(config))
    request.addfinalizer(plane.children.start("rival", plane.kube_scheduler_command(path)).kill)
    theirs = scene.own | {"schedulerName": "default-scheduler"}
    scene.pods("theirs", **theirs)
    scene.wait_for({"theirs": 1})
    scene.add(kinds.RESOURCE_SLICE, devices.resource_slice("a", 40, pool="more"))
    for index in range(1, 15):
        scene.gang(f"g{index}", **scene.own)
        scene.pods("theirs", first=index, **theirs)
    wait_until(lambda: len(scene.bound()) == 29, describe=scene.bound)
    claims = sorted(scene.claims(), key=lambda each: int(each["metadata"]["resourceVersion"]))
    for place, claim in enumerate(claims):
        if not claim["metadata"]["name"].startswith("theirs"):
            (device,) = devices_of(claim)
            assert all(device not in devices_of(earlier) for earlier in claims[:place])
