"""What the adapters make of other APIs' objects, and what they report back."""

import json
import uuid

import msgspec
import pytest

from maar.api import keys
from maar.api.kinds import Kind
from maar.api.podgroup import PodGroup
from maar.api.views import PodView
from maar.operator.podgroup import adapted, plan
from maar.operator.podgroup.adapted import Found
from maar.operator.podgroup.adapters import jobset, lws, native
from maar.operator.podgroup.adapters.base import Members
from maar.operator.podgroup.adapters.registry import BY_KIND, membership_of
from maar.operator.podgroup.workloads import WorkloadStatus
from maar.pods.evictions import Eviction, EvictionReason
from maar.scheduler.cache.gang_spec import spec_of
from tests.support import objects
from tests.support.gang_apis import (
    coscheduled_group,
    job_set,
    leader_worker_set,
    native_group,
    replicated,
    template,
)

NOW = 1e9
NATIVE = {"schedulingGroup": {"podGroupName": "g"}}
COSCHEDULED = {keys.COSCHEDULING_GROUP: "g"}


def pod(name="p", phase="Pending", *, ready=False, **options):
    body = objects.pod(name, cpu=1, **options)
    body["metadata"]["ownerReferences"] = [{"uid": "job", "controller": True}]
    body["status"] = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return msgspec.convert(body, PodView)


def of_jobset(job, phase="Pending", *, attempt=0, **options):
    labels = {jobset.NAME: "s", jobset.REPLICATED_JOB: job, jobset.ATTEMPT: str(attempt)}
    return pod(job, phase, labels=labels, **options)


def of_lws(index=0, *, revision="a", annotations=None, **options):
    labels = {lws.NAME: "s", lws.GROUP_INDEX: "0", lws.WORKER_INDEX: str(index)}
    labels[lws.REVISION] = revision
    return pod(f"s-{index}", labels=labels, annotations=annotations, **options)


def found(body):
    plural = f"{body['kind'].lower()}s"
    kind = Kind(body["apiVersion"], body["kind"], plural)
    return Found(kind, msgspec.convert(body, BY_KIND[kind].view))


def wanted(body, *pods, ended=None):
    gang = membership_of(pods[0])
    return adapted.wanted_group(gang, found(body), Members(gang.reference, pods, ended or {}))


def spec(body, *pods, **options):
    return wanted(body, *pods, **options).group["spec"]


def with_status(body, restarts=0, **counts):
    listed = [{"name": name} | each for name, each in counts.items()]
    return body | {"status": {"restarts": restarts, "replicatedJobsStatus": listed}}


def test_a_volcano_group_wins_and_then_a_chosen_one():
    assert adapted.gang_of(of_jobset("w", group="mine")) is None
    member = of_jobset("w")
    assert plan.joined_group_key(member) is None
    member.metadata.labels |= COSCHEDULED
    assert adapted.gang_of(member).adapter.prefix == "coscheduling"


def test_each_attempt_and_revision_has_its_own_group():
    pods = of_jobset("w"), of_jobset("w", attempt=1), of_lws(), of_lws(revision="b")
    assert len({membership_of(each).group_name for each in pods}) == 4
    assert membership_of(of_lws(0)) == membership_of(of_lws(1))


def test_a_jobs_group_is_not_taken_for_an_adapted_one():
    group = PodGroup.model_validate(wanted(job_set("s", replicated("w")), of_jobset("w")).group)
    assert adapted.is_adapted(group)
    group.metadata.name = f"jobset-s-{uuid.UUID(int=1)}"
    assert not adapted.is_adapted(group)


def test_the_owner_gives_the_queue_and_topology_but_nothing_of_the_schedulers_own():
    marks = dict.fromkeys((*keys.SCHEDULERS_OWN, keys.SUCCEEDED_MEMBERS, keys.POD_SETS), "x")
    marks |= {keys.QUEUE_NAME: "owners", keys.PREFERRED_TOPOLOGY: "rack"}
    member = pod(labels=COSCHEDULED, annotations=marks | {keys.QUEUE_NAME: "pods"})
    group = wanted(coscheduled_group("g", 1, annotations=marks), member).group
    assert group["spec"]["queue"] == "owners"
    assert group["metadata"]["annotations"].keys() == {keys.QUEUE_NAME, keys.PREFERRED_TOPOLOGY}
    assert spec(coscheduled_group("g", 1), member)["queue"] == "pods"


def test_a_group_is_patched_once_when_its_source_comes():
    member, body = of_jobset("w"), job_set("s", replicated("w", 2, 2))
    gang = membership_of(member)
    waiting = adapted.wanted_group(gang, Found(jobset.JOB_SET), Members(gang.reference, [member]))
    new = wanted(body, member).group
    patch = adapted.changes(PodGroup.model_validate(waiting.group), new)
    assert patch["metadata"]["annotations"][keys.MISSING_SOURCE] is None
    assert patch["metadata"]["ownerReferences"][0]["kind"] == "JobSet"
    assert patch["spec"]["subGroupPolicy"][0]["minSubGroups"] == 2
    assert adapted.changes(PodGroup.model_validate(new), new) == {}


STAGED = job_set("s", replicated("head"), replicated("w", size=3, after={"head": "Ready"}))


@pytest.mark.parametrize(
    ("body", "pods", "minimums"),
    [
        pytest.param(STAGED, ["head"], {"head": 1}, id="the workers are withheld"),
        pytest.param(
            with_status(STAGED, head={"ready": 1}), ["head"], {"head": 1, "w": 3}, id="due"
        ),
        pytest.param(
            STAGED, ["head", "w"], {"head": 1, "w": 3}, id="their pod precedes the status"
        ),
        pytest.param(
            with_status(STAGED, head={"succeeded": 1}), ["w"], {"w": 3}, id="a finished pod is gone"
        ),
        pytest.param(
            with_status(STAGED, head={"succeeded": 1}, w={"failed": 1}),
            ["head"],
            {"head": 1},
            id="the status is of the attempt that failed",
        ),
        pytest.param(
            job_set("s", replicated("head"), replicated("w", schedulerName="other")),
            ["head"],
            {"head": 1},
            id="a part is for another scheduler",
        ),
    ],
)
def test_a_jobsets_minimum_is_what_can_exist_now(body, pods, minimums):
    assert spec(body, *map(of_jobset, pods))["minTaskMember"] == minimums


def test_a_replacement_does_not_wait_for_successes_that_were_deleted():
    body = job_set("s", replicated("w", size=4))
    assert spec(body, of_jobset("w"), ended={"job": 3})["minMember"] == 1


def test_the_successes_of_a_complete_job_and_of_one_under_way_add_up():
    body = with_status(job_set("s", replicated("w", 2, 4)), w={"succeeded": 1})
    assert spec(body, of_jobset("w"), ended={"job": 3})["minMember"] == 1


def test_an_index_that_failed_for_good_has_ended():
    assert WorkloadStatus(succeeded=2, failed_indexes="1,3-5,10").ended == 7


def test_a_job_keeps_its_topology_once_members_are_gone():
    marks = {"volcano.sh/network-topology-highest-tier": "1"}
    body = job_set("s", replicated("w", 2, 4, of_job=marks))
    (policy,) = spec(body, of_jobset("w"), ended={"job": 3})["subGroupPolicy"]
    assert (policy["minSubGroups"], policy["networkTopology"]["highestTierAllowed"]) == (0, 1)


@pytest.mark.parametrize("text", ["rack", '{"w": "rack"}', '{"w": {"requried": "rack"}}'])
def test_a_subgroup_topology_that_cannot_be_read_stops_the_gang(text):
    metadata = {"name": "g", "annotations": {keys.SUBGROUP_TOPOLOGY: text}}
    group = PodGroup.model_validate({"metadata": metadata})
    assert keys.SUBGROUP_TOPOLOGY in spec_of(group).unsupported


def test_a_job_template_may_lower_the_minimum_of_each_job():
    body = job_set("s", replicated("w", 2, 4, of_job={keys.GROUP_MIN_MEMBER: "3"}))
    new = spec(body, of_jobset("w"))
    assert (new["minMember"], new["subGroupPolicy"][0]["subGroupSize"]) == (6, 3)


def test_a_job_that_gets_a_native_group_is_left_out():
    body = job_set("s", replicated("head"), workers := replicated("w", size=2))
    workers["template"]["spec"]["scheduling"] = {"policy": {"gang": {}}}
    assert spec(body, of_jobset("head"))["minTaskMember"] == {"head": 1}


def test_templates_that_name_two_queues_are_refused_unless_the_set_names_one():
    jobs = [replicated(name, annotations={keys.QUEUE_NAME: name}) for name in "ab"]
    marks = wanted(job_set("s", *jobs), of_jobset("a")).group["metadata"]["annotations"]
    assert 'the queues "a" and "b"' in marks[keys.UNSUPPORTED]
    decided = wanted(job_set("s", *jobs, annotations={keys.QUEUE_NAME: "c"}), of_jobset("a")).group
    assert keys.UNSUPPORTED not in decided["metadata"]["annotations"]


def test_a_group_keeps_its_spec_when_its_source_goes():
    member = pod(labels=COSCHEDULED)
    body = coscheduled_group("g", 4, annotations={keys.QUEUE_NAME: "q"})
    group, gang = PodGroup.model_validate(wanted(body, member).group), membership_of(member)
    lost = adapted.wanted_group(gang, Found(found(body).kind), Members(gang.reference, [member]))
    patch = adapted.changes(group, lost.group)
    assert (list(patch), list(patch["metadata"]["annotations"])) == (
        ["metadata"],
        [keys.MISSING_SOURCE],
    )


def test_a_replacement_does_not_wait_for_pods_in_automatic_groups():
    old = [of_jobset("w", "Running", group="podgroup-job")] * 3
    new = spec(job_set("s", replicated("w", 2, 2)), of_jobset("w"), *old)
    assert (new["minMember"], new["minTaskMember"], "minResources" in new) == (1, {"w": 1}, False)


@pytest.mark.parametrize(("nodes", "minimum"), [(["", ""], 2), (["a", ""], 4), (["a", "b"], 6)])
def test_followers_count_once_their_leader_has_a_node(nodes, minimum):
    marks = {jobset.EXCLUSIVE: "rack", jobset.COMPLETION_INDEX: "0"}
    leaders = [of_jobset("w", annotations=marks, nodeName=node) for node in nodes]
    new = spec(job_set("s", replicated("w", 2, 3), annotations=marks), *leaders)
    assert (new["minMember"], new["minResources"]["cpu"]) == (minimum, "6")


def test_a_suspended_jobset_is_stopped():
    suspended = STAGED | {"spec": STAGED["spec"] | {"suspend": True}}
    stopped = [wanted(each, of_jobset("head")).is_stopped for each in (STAGED, suspended)]
    assert stopped == [False, True]


def test_workers_are_withheld_until_their_leader_is_ready():
    body = leader_worker_set("s", 1, 4, policy="LeaderReady")
    pod_sets = json.loads(wanted(body, of_lws()).group["metadata"]["annotations"][keys.POD_SETS])
    assert [(each["count"], "withheld" in each) for each in pod_sets] == [(1, False), (3, True)]
    assert [spec(body, of_lws(ready=ready))["minMember"] for ready in (False, True)] == [1, 4]


def test_an_old_revision_keeps_its_size_and_its_subgroups():
    marks = {lws.SIZE: "4", "leaderworkerset.sigs.k8s.io/subgroup-size": "2"}
    old = spec(leader_worker_set("s", 1, 8), of_lws(annotations=marks))
    assert (old["minMember"], old["subGroupPolicy"][0]["minSubGroups"]) == (4, 2)


def test_a_rolling_update_changes_nothing_of_an_old_replica():
    marks = {keys.QUEUE_NAME: "new", keys.REQUIRED_TOPOLOGY: "rack"}
    new = template(cpu=8, annotations=marks, priorityClassName="high")
    old = [of_lws(index, annotations={lws.SIZE: "2"}) for index in range(2)]
    before = wanted(leader_worker_set("s", 1, 2), *old)
    assert wanted(leader_worker_set("s", 3, 4, pod=new), *old) == before


def test_an_old_leader_awaits_no_workers_in_a_set_whose_size_became_one():
    leader = of_lws(annotations={lws.SIZE: "4"})
    assert spec(leader_worker_set("s", 1, 1), leader)["minMember"] == 1


def test_a_replicas_group_is_not_rewritten_as_its_pods_get_nodes():
    body = leader_worker_set("s", 1, 2)
    bound = (of_lws(index, nodeName=f"n{index}") for index in range(2))
    assert wanted(body, *bound) == wanted(body, of_lws(0), of_lws(1))


def test_two_required_topologies_are_refused():
    marks = {lws.EXCLUSIVE: "rack", keys.REQUIRED_TOPOLOGY: "zone"}
    group = wanted(leader_worker_set("s", 1, 2, annotations=marks), of_lws()).group
    assert keys.REQUIRED_TOPOLOGY in group["metadata"]["annotations"][keys.UNSUPPORTED]


@pytest.mark.parametrize(
    ("mode", "is_whole"),
    [("Pod", False), ("PodGroup", True), ({"single": {}}, False), ({"all": {}}, True)],
)
def test_disruption_mode(mode, is_whole):
    member, source = pod(**NATIVE), found(native_group("g", 1, disruptionMode=mode))
    marks = adapted.missing_annotations(membership_of(member), source, member)
    assert (keys.RESTARTS_GANG in marks) == is_whole


def report(body, pods, condition="", *, annotations=None, now=NOW):
    """Applies the patch to `body`, and returns the status."""
    conditions = [{"type": condition, "status": "True", "message": "no room"}]
    metadata = {"name": "g", "annotations": annotations or {}}
    group = PodGroup.model_validate({"metadata": metadata, "status": {"conditions": conditions}})

    def patch():
        source = found(body)
        members = Members(None, pods)
        return BY_KIND[source.kind].status(source.kind, source.source, members, group, now)

    body["status"] = body.get("status", {}) | (patch() or {})
    assert patch() is None
    return body["status"]


def states(status):
    return {each["type"]: each["status"] for each in status["conditions"]}


@pytest.mark.parametrize(
    ("kind", "type", "in_the_end"),
    [
        (native.POD_GROUPS[0], "PodGroupInitiallyScheduled", "True"),
        (native.POD_GROUPS[-1], "PodGroupScheduled", "False"),
    ],
)
def test_the_scheduled_condition_of_each_version(kind, type, in_the_end):
    body, steps = native_group("g", 1, kind=kind), ("Unschedulable", "Scheduled", "Unschedulable")
    seen = [states(report(body, [pod()], each))[type] for each in steps]
    assert seen == ["False", "True", in_the_end]


def test_a_refusal_becomes_the_native_groups_condition():
    source, members = found(body := native_group("g", 1)), Members(None, [pod(**NATIVE)])
    group = adapted.refused_group(wanted(body, *members.pods).group, "the queue is closed")
    status = BY_KIND[source.kind].status(source.kind, source.source, members, group, NOW)
    (condition,) = status["conditions"]
    assert (condition["status"], condition["message"]) == ("False", "the queue is closed")


def test_a_preemption_is_reported_once():
    body, running = native_group("g", 1), [pod(phase="Running", nodeName="a")]
    mark = {keys.EVICTED: Eviction(NOW, EvictionReason.PREEMPTED, "for another").encode()}
    seen = [
        states(report(body, pods, annotations=mark, now=NOW + 5))["DisruptionTarget"]
        for pods in ([], running, [])
    ]
    assert seen == ["True", "False", "False"]


@pytest.mark.parametrize(
    ("phases", "phase"),
    [
        ("Pending", "Pending"),
        ("Pending Pending", "Scheduling"),
        ("Running Succeeded", "Running"),
        ("Running Failed", "Failed"),
        ("Succeeded Succeeded", "Finished"),
    ],
)
def test_coschedulings_phases(phases, phase):
    pods = [pod(phase=each) for each in phases.split()]
    assert report(coscheduled_group("g", 2), pods)["phase"] == phase
