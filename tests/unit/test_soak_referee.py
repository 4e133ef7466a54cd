"""The fault suite must be able to fail."""

from maar.api import keys
from tests.soak.faults import FATAL, SURVIVABLE
from tests.soak.referee import Referee
from tests.soak.run import plan
from tests.support import objects


def pod(name, uid, *, phase="Running", attempt=0, **annotations):
    annotations[keys.JOB_RETRY_COUNT] = str(attempt)
    body = objects.pod(
        name, cpu=20, labels={keys.JOB_NAME: "j"}, annotations=annotations, nodeName="n"
    )
    body["metadata"]["uid"] = uid
    return body | {"status": {"phase": phase}}


def verdicts(*history):
    """Each pod is deleted when the next of its name comes."""
    referee, last = Referee("default", node_cpus=32), {}
    for body in history:
        if old := last.get(body["metadata"]["name"]):
            referee.changed(old, deleted=True)
        last[body["metadata"]["name"]] = body
        referee.changed(body)
    return [fault.partition(":")[0] for fault in referee.faults]


def test_a_node_is_overfilled_only_by_pods_that_have_not_ended():
    assert verdicts(pod("a", "1"), pod("b", "2")) == ["overfilled"]
    assert verdicts(pod("a", "1", phase="Succeeded"), pod("b", "2")) == []


def test_a_pod_may_be_made_again_only_after_a_release_or_a_loss_or_in_a_new_attempt():
    assert verdicts(pod("a", "1", phase="Succeeded"), pod("a", "2")) == ["duplicated"]
    assert verdicts(pod("a", "1", **{keys.RELEASED: "true"}), pod("a", "2")) == []
    assert verdicts(pod("a", "1", **{keys.SIMULATED_FAILURE: "Evicted"}), pod("a", "2")) == []
    assert verdicts(pod("a", "1"), pod("a", "2", attempt=1)) == []


def claim(uid, device, pod_uid):
    allocation = {"devices": {"results": [{"pool": "n", "device": device}]}}
    status = {"allocation": allocation, "reservedFor": [{"uid": pod_uid}]}
    return {"metadata": {"uid": uid}, "status": status}


def test_a_device_is_held_by_one_claim_at_a_time():
    referee = Referee("default", node_cpus=32)
    referee.claim_changed(claim("a", "gpu-0", "1"))
    referee.claim_changed(claim("a", "gpu-0", "1"), deleted=True)
    referee.claim_changed(claim("b", "gpu-0", "2"))
    assert referee.faults == []
    referee.claim_changed(claim("c", "gpu-0", "3"))
    assert referee.faults == ["held twice: n/gpu-0"]


def test_a_device_is_not_held_for_long_without_a_pod_on_a_node():
    referee = Referee("default", node_cpus=32)
    referee.changed(pod("a", "1"))
    referee.claims_listed([claim("a", "gpu-0", "1"), claim("b", "gpu-1", "2")])
    for now in (0, 60, 600):
        referee.judge_idle_claims(now)
    assert referee.faults == ["held by nobody: ['n/gpu-1']"]


def test_a_seed_gives_the_same_plan_with_every_kind_of_fault():
    assert plan(7, 200) == plan(7, 200) != plan(8, 200)
    assert len(plan(7, 200)) == 200
    assert set(plan(7, 200)) == {*FATAL, *SURVIVABLE}
