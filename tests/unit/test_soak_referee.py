"""The fault suite must be able to fail."""

import pytest

from maar.api import cards, keys
from maar.pods.evictions import Eviction, EvictionReason
from tests.soak.faults import AIMED_FATAL, AIMED_SURVIVABLE, FATAL, SURVIVABLE, Aimed
from tests.soak.moments import MOMENTS
from tests.soak.referee import Referee
from tests.soak.run import Outcome, plan
from tests.support import objects


def pod(name, uid, *, job="j", queue="q", node="n", cpu=20, priority=0, status=None, **options):
    labels = {keys.JOB_NAME: job, keys.JOB_QUEUE: queue} | options.pop("labels", {})
    status = {"phase": options.pop("phase", "Running")} | (status or {})
    annotations = {
        keys.JOB_RETRY_COUNT: str(options.pop("attempt", 0)),
        keys.JOB_VERSION: str(options.pop("version", 0)),
    } | options
    body = objects.pod(
        name, cpu=cpu, labels=labels, annotations=annotations, nodeName=node, priority=priority
    )
    body["metadata"]["uid"] = uid
    return body | {"status": status}


def small(name, **options):
    return pod(name, name, cpu=1, **options)


def rival(**options):
    status = {"phase": "Pending", "nominatedNodeName": "n"}
    return small("rival", **{"job": "r", "node": None, "priority": 1, "status": status} | options)


def deleted(body):
    return body | {"metadata": body["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


def evicted(body):
    condition = {"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI"}
    return deleted(body) | {"status": {"phase": "Running", "conditions": [condition]}}


def referee_of(*history):
    """Each pod is deleted when the next of its name comes."""
    referee, last = Referee("default"), {}
    referee.capacity = {("n", "cpu"): 32, ("card", "MiB"): 100, ("capped", "pods"): 1}
    referee.racks = {"n": "rack-0", "near": "rack-0", "far": "rack-1"}
    referee.reclaims = {("owner", "q")}
    for body in history:
        if old := last.get(body["metadata"]["name"]):
            referee.changed(old, deleted=True)
        last[body["metadata"]["name"]] = body
        referee.changed(body)
    return referee


def verdicts_of(referee):
    return [fault.partition(":")[0] for fault in referee.faults]


def verdicts(*history):
    return verdicts_of(referee_of(*history))


def test_a_node_is_overfilled_only_by_pods_that_have_not_ended():
    assert verdicts(pod("a", "1"), pod("b", "2")) == ["overfilled"]
    assert verdicts(pod("a", "1", phase="Succeeded"), pod("b", "2")) == []


def test_a_pod_may_be_made_again_only_after_a_release_or_a_loss_or_in_a_new_attempt():
    assert verdicts(pod("a", "1", phase="Succeeded"), pod("a", "2")) == ["duplicated"]
    assert verdicts(pod("a", "1", **{keys.RELEASED: "true"}), pod("a", "2")) == []
    assert verdicts(pod("a", "1", **{keys.SIMULATED_FAILURE: "Evicted"}), pod("a", "2")) == []
    assert verdicts(pod("a", "1"), pod("a", "2", attempt=1)) == []


def test_a_victim_may_be_made_again_and_its_peers_only_by_a_restart():
    eviction = rival(), small("a"), small("b"), evicted(small("a"))
    assert verdicts(*eviction, pod("a", "2")) == []
    assert verdicts(*eviction, pod("b", "2", version=1)) == []
    assert verdicts(*eviction, pod("b", "2")) == ["duplicated"]
    assert verdicts(small("b"), pod("b", "2", version=1)) == ["duplicated"]


@pytest.mark.parametrize(
    ("other", "wanted"),
    [
        pytest.param(rival(), [], id="a higher priority"),
        pytest.param(rival(priority=0), ["not outranked"], id="an equal priority"),
        pytest.param(rival(priority=0, queue="owner"), [], id="a queue that reclaims"),
        pytest.param(rival(queue="other"), ["not outranked"], id="any other queue"),
        pytest.param(rival(status=None), ["not outranked"], id="no room is made for it"),
    ],
)
def test_a_pod_is_evicted_only_for_a_gang_that_outranks_it(other, wanted):
    assert verdicts(other, evicted(small("a"))) == wanted


def test_a_protected_pod_is_neither_evicted_nor_deleted_as_a_victim():
    protection = {keys.PREEMPTABLE: "false"}
    mark = {keys.EVICTED: Eviction(0, EvictionReason.PREEMPTED, "").encode()}
    assert verdicts(rival(), evicted(small("a", **protection))) == ["protected"]
    assert verdicts(rival(), deleted(small("a", **protection, **mark))) == ["protected"]
    assert verdicts(rival(), deleted(small("a", **protection))) == []


def test_an_eviction_does_not_leave_a_part_of_a_gang_for_long():
    referee = referee_of(rival(), evicted(small("a")), small("b"))
    assert [referee.judge_split("j", 2, now) for now in (0, 60)] == [True, True]
    assert referee.faults == []
    referee.judge_split("j", 2, 600)
    assert referee.faults == ["split: j holds 1 of 2 places"]
    referee.changed(evicted(small("b")))
    assert not referee.judge_split("j", 2, 601)


def test_a_victim_pays_no_retry():
    referee = referee_of(rival(), evicted(small("a")))
    referee.judge_victims_retries("j", 0)
    assert referee.faults == []
    referee.judge_victims_retries("j", 1)
    assert verdicts_of(referee) == ["charged"]


def test_the_pods_that_stay_in_a_partition_share_a_rack():
    def member(name, node, partition="0"):
        return small(name, node=node, labels={keys.PARTITION_ID: partition})

    assert verdicts(member("a", "n"), member("b", "far")) == ["scattered"]
    assert verdicts(member("a", "n"), member("b", "near"), member("c", "far", "1")) == []
    assert verdicts(deleted(member("a", "n")), member("b", "far")) == []


def test_a_card_is_not_overfilled():
    def sharer(name, memory_mib):
        shares = cards.format_shares([[cards.CardShare("card", memory_mib, 0)]])
        return small(name, **{cards.IDS: shares})

    assert verdicts(sharer("a", 60), sharer("b", 40)) == []
    assert verdicts(sharer("a", 60), sharer("b", 41)) == ["overfilled"]


def test_a_queue_is_not_filled_past_its_cap():
    first = small("a", queue="capped")
    assert verdicts(first, small("b", queue="capped", node=None)) == []
    assert verdicts(first, small("b", queue="capped", node="far")) == ["overfilled"]


def claim(uid, device, pod_uid):
    allocation = {"devices": {"results": [{"pool": "n", "device": device}]}}
    status = {"allocation": allocation, "reservedFor": [{"uid": pod_uid}]}
    return {"metadata": {"uid": uid}, "status": status}


def test_a_device_is_held_by_one_claim_at_a_time():
    referee = Referee("default")
    referee.claim_changed(claim("a", "gpu-0", "1"))
    referee.claim_changed(claim("a", "gpu-0", "1"), deleted=True)
    referee.claim_changed(claim("b", "gpu-0", "2"))
    assert referee.faults == []
    referee.claim_changed(claim("c", "gpu-0", "3"))
    assert referee.faults == ["held twice: n/gpu-0"]


def test_a_device_is_not_held_for_long_without_a_pod_on_a_node():
    referee = Referee("default")
    referee.changed(pod("a", "1"))
    referee.claims_listed([claim("a", "gpu-0", "1"), claim("b", "gpu-1", "2")])
    for now in (0, 60, 600):
        referee.judge_idle_claims(now)
    assert referee.faults == ["held by nobody: ['n/gpu-1']"]


def test_a_seed_gives_the_same_plan_with_every_kind_of_fault():
    assert plan(7, 200) == plan(7, 200) != plan(8, 200)
    assert len(plan(7, 200)) == 200
    assert set(plan(7, 200)) == {*FATAL, *SURVIVABLE, *AIMED_FATAL, *AIMED_SURVIVABLE}


def test_without_claims_no_fault_is_aimed_at_them():
    aimed = {each.moment for each in plan(7, 200, has_claims=False) if isinstance(each, Aimed)}
    assert aimed == {each for each in MOMENTS if not each.needs_claims}


@pytest.mark.parametrize(
    ("history", "allocated", "wanted"),
    [
        pytest.param([rival(), small("a"), small("b")], [], [], id="nobody is evicted yet"),
        pytest.param(
            [rival(), evicted(small("a")), small("b")],
            [],
            ["between two evictions", "between eviction and bind"],
            id="one of two is evicted",
        ),
        pytest.param(
            [rival(), evicted(small("a")), evicted(small("b"))],
            [],
            ["between eviction and bind"],
            id="both are evicted",
        ),
        pytest.param([rival(), evicted(small("a")), rival(node="n")], [], [], id="it is bound"),
        pytest.param(
            [small("a", node=None), small("b", node=None)],
            ["a"],
            ["between two allocations"],
            id="one of two has devices",
        ),
        pytest.param(
            [small("a", node=None), small("b", node=None)],
            ["a", "b"],
            ["between allocation and bind"],
            id="both have devices",
        ),
        pytest.param([small("a"), small("b")], ["a", "b"], [], id="both are bound"),
    ],
)
def test_the_referee_tells_which_moment_it_is(history, allocated, wanted):
    referee = referee_of(*history)
    referee.claims_listed([claim(uid, f"gpu-{uid}", uid) for uid in allocated])
    assert [each.name for each in MOMENTS if each.is_now(referee)] == wanted


def test_a_run_fails_if_every_fault_missed_some_moment():
    outcome = Outcome()
    outcome.moments["at dawn"] += True
    outcome.moments["at dusk"] += False
    assert outcome.untested() == ["untested: no fault struck at dusk"]
