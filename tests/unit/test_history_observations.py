"""What the history takes from a pod, and what it does not believe."""

import msgspec
import pytest

from maar.api import keys
from maar.api.times import format_time
from maar.api.views import PodView
from maar.history.observations import seen_pod
from maar.pods.evictions import Eviction, EvictionReason
from tests.support import objects
from tests.support.objects import GPU
from tests.support.pod_statuses import LOST, exited

BOUND, NOW = 1000, 2000
RECORD = {"uid": "u", "podGroup": "admitted", "queue": "q"}


def seen(record=None, status=None, mark=None, **options):
    annotations = {keys.ADMISSION: msgspec.json.encode(record).decode()} if record else {}
    annotations |= {keys.EVICTED: mark.encode()} if mark else {}
    body = objects.pod("p", group="named", nodeName="n", annotations=annotations, **options)
    body["metadata"] |= {"uid": "u", "creationTimestamp": format_time(BOUND)}
    pod = msgspec.convert(body | {"status": status or {}}, PodView)
    return seen_pod(pod, now=NOW, scheduler_names=["volcano"], offered_by=lambda _: ())


def test_the_record_of_the_bind_decides_gang_queue_and_devices():
    charged = {"resources": {"cpu": 1000, "deviceclass/gpu": 2}, "shared": {"c": {GPU: 1}}}
    pod = seen(RECORD | charged, cpu=3)
    assert (pod.gang, pod.queue, pod.shared) == ("default/admitted", "q", {"c": {GPU: 1}})
    assert pod.resources == {"cpu": 3000, "deviceclass/gpu": 2}


def test_a_copied_record_is_none_and_only_what_the_node_has_is_charged():
    pod = seen(RECORD | {"uid": "another"}, cpu=1, gpu=8)
    assert (pod.gang, pod.queue, pod.resources) == ("default/named", "", {"cpu": 1000})


def test_another_schedulers_pod_is_left_out():
    assert seen(RECORD, schedulerName="default-scheduler") is None


@pytest.mark.parametrize("status", LOST.values(), ids=LOST)
def test_what_its_node_did_is_no_failure(status):
    assert seen(RECORD, status).end.outcome == "Lost"


@pytest.mark.parametrize(("finished", "at"), [(1500, 1500), (5, BOUND), (9000, NOW)])
def test_a_failure_has_its_cause_and_a_time_that_is_possible(finished, at):
    container = exited(137, "OOM\0Killed", finishedAt=format_time(finished))
    end = seen(RECORD, {"phase": "Failed", "containerStatuses": [container]}).end
    assert (end.outcome, end.reason, end.exit_code, end.at) == ("Failed", "OOM Killed", 137, at)


@pytest.mark.parametrize("reason", EvictionReason)
def test_every_eviction_is_named_and_only_a_time_limit_is_a_failure(reason):
    end = seen(RECORD, {"phase": "Failed"}, Eviction(BOUND, reason, "why")).end
    assert reason in (end.outcome, end.reason)
    assert (end.outcome == "Failed") == (reason is EvictionReason.TIME_LIMIT)
