"""Volcano's extender and tdm plugins, in the real scheduler."""

import threading
import time

import pytest
import yaml

from maar.api import keys, kinds
from tests.support.actions import create_open_queue
from tests.support.docs import yaml_example
from tests.support.extenders import Raw, Server
from tests.support.live_settings import change, condition
from tests.support.lone_scheduler import Scene, start_scheduler
from tests.support.objects import GPU
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def scheduler(control_plane, server):
    create_open_queue(control_plane.kube)
    flags = [f"--allow-url={server.url}/ok"]
    child = start_scheduler(control_plane, "actions: enqueue, allocate", flags=flags)
    wait_until(
        lambda: control_plane.kube.get(kinds.SCHEDULER_CONFIG, "default"), describe=child.log
    )
    yield child
    child.stop()
    assert "Traceback" not in child.log()


@pytest.fixture
def scene(control_plane, scheduler, server):
    server.requests.clear()
    server.routes = {
        "/ok/predicate": lambda _: {"status": "", "code": 0},
        "/ok/prioritize": lambda _: {"nodeScore": {}, "errorMessage": ""},
        "/ok/jobEnqueueable": lambda _: {"status": 1},
    }
    with Scene(control_plane.kube) as scene:
        yield scene


def configure(scene, url, **arguments):
    text = yaml_example("reference/volcano-extender.md", containing="name: extender")
    tiers = yaml.safe_load(text)["spec"]["tiers"]
    arguments |= {"urlPrefix": url, "httpTimeout": "30s"}
    tiers[-1]["plugins"][-1]["arguments"] |= {f"extender.{k}": v for k, v in arguments.items()}
    return condition(change(scene.kube, tiers=tiers))


def bodies(server, verb):
    return [each.body for each in server.requests if each.path == f"/ok/{verb}"]


def test_it_admits_filters_and_scores_with_volcanos_structs(scene, server):
    scene.nodes("hot", "mild", "cool", cpu=8, gpu=4)
    votes = {"status": -1}
    server.routes = {
        "/ok/jobEnqueueable": lambda _: votes,
        "/ok/predicate": lambda asked: {"status": "too hot" * (asked["node"]["Name"] == "hot")},
        "/ok/prioritize": lambda _: {"nodeScore": {"hot": 9000, "mild": 999.5}},
    }
    assert configure(scene, f"{server.url}/ok")["status"] == "True"
    scene.gang("x", 2, cpu="1500m", gpu=1)
    scene.wait_for_reason("x", f"extender {server.url}/ok does not let it be admitted")
    assert not bodies(server, "predicate")
    votes["status"] = 0
    scene.wait_for({"x": 2})
    assert set(scene.bound().values()) == {"mild"}

    job = bodies(server, "jobEnqueueable")[-1]["job"]
    assert (job["UID"], job["Queue"], job["MinAvailable"]) == (scene.key("x"), "default", 2)
    assert (job["TotalRequest"]["MilliCPU"], job["PodGroup"]["spec"]["minMember"]) == (3000, 2)
    task = bodies(server, "predicate")[0]["task"]
    assert (task["Job"], task["Status"], task["BestEffort"]) == (scene.key("x"), 1, False)
    assert task["Resreq"]["ScalarResources"] == {GPU: 1000, "pods": 1}
    assert task["Pod"]["spec"]["restartPolicy"] == "Never"
    assert {each["Name"] for each in bodies(server, "prioritize")[0]["nodes"]} == {"mild", "cool"}

    server.routes["/ok/predicate"] = lambda _: {"status": "too hot", "code": 2}
    scene.gang("y", gpu=1)
    scene.wait_for_reason("y", f"3 nodes: refused by extender {server.url}/ok: too hot")
    asked = [each["node"] for each in bodies(server, "predicate")]
    mild = [each for each in asked if each["Name"] == "mild"][-1]
    assert sorted(mild["Tasks"]) == [scene.key("x-0"), scene.key("x-1")]
    assert (mild["Idle"]["MilliCPU"], mild["Used"]["ScalarResources"][GPU]) == (5000, 2000)
    assert (mild["Allocatable"]["MaxTaskNum"], mild["Node"]["metadata"]["name"]) == (110, "mild")


@pytest.mark.parametrize("verb", ["predicate", "jobEnqueueable"])
@pytest.mark.parametrize(
    ("reply", "why"), [(Raw(status=500), "HTTP 500"), (Raw(b"<p>"), "its reply is not")]
)
def test_a_failure_refuses_unless_it_is_ignorable(scene, server, verb, reply, why):
    scene.nodes("a", "b", gpu=1)
    server.routes[f"/ok/{verb}"] = lambda _: reply
    configure(scene, f"{server.url}/ok")
    scene.gang("x", 2, gpu=1)
    scene.wait_for_reason("x", f"extender {server.url}/ok failed: {why}")
    configure(scene, f"{server.url}/ok", ignorable=True)
    scene.wait_for({"x": 2})


def test_a_slow_answer_holds_up_no_pod_that_it_does_not_manage(scene, server):
    scene.nodes("a", gpu=1)
    go = threading.Event()
    server.routes["/ok/predicate"] = lambda _: go.wait(60) and {}
    configure(scene, f"{server.url}/ok")
    scene.gang("slow", gpu=1)
    wait_until(lambda: bodies(server, "predicate"))
    scene.gang("plain")
    scene.wait_for({"plain": 1})
    go.set()
    scene.wait_for({"plain": 1, "slow": 1})


def test_an_address_that_is_not_allowed_is_refused_with_its_field(scene, server):
    applied = configure(scene, f"{server.url}/other")
    assert applied["status"] == "False"
    assert "arguments.extender.urlPrefix" in applied["message"]
    assert server.requests == []


def test_a_zone_is_cleared_when_its_window_closes(scene):
    def set_window(window):
        arguments = {"tdm.revocable-zone.night": window, "tdm.evict.period": "1s"}
        plugins = [{"name": "gang"}, {"name": "tdm", "arguments": arguments}]
        change(scene.kube, actions="enqueue, allocate, shuffle", tiers=[{"plugins": plugins}])

    def told():
        events = scene.kube.list(kinds.EVENT, scene.namespace)
        return [each for each in events if 'revocable zone "night", with node lent' in str(each)]

    scene.nodes("lent", cpu=1, labels={keys.REVOCABLE_ZONE: "night"})
    scene.nodes("own", cpu=1)
    hour = time.gmtime().tm_hour
    closed = f"{(hour + 3) % 24}:00-{(hour + 4) % 24}:00"
    set_window(closed)
    scene.gang("x", 2, annotations={keys.PREEMPTABLE: "true"})
    scene.wait_for_reason("x", 'in revocable zone "night", which is open only')
    set_window("0:00-0:00")
    scene.wait_for({"x": 2})
    set_window(closed)
    wait_until(lambda: scene.leaving() == ["x-0", "x-1"])
    wait_until(lambda: len(told()) == 2)
