"""For each kind of blocker: the reason names it, and doing as suggested starts the job."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

from maar.api import keys, kinds
from maar.scheduler.cache.diagnosis import Reason
from tests.support import storage
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.objects import GPU, node, task, template
from tests.support.world import policy

HOST = "kubernetes.io/hostname"
TAINT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Case(NamedTuple):
    reason: Reason
    message: str
    suggestion: str
    by_hand: Callable | None = None
    """What to do besides running its commands."""
    subject: str = "job/j"


CASES = []


def case(arrange):
    CASES.append(pytest.param(arrange, id=arrange.__name__))


def busy(world, size=4, **options):
    world.gang("busy", size, **options)
    world.advance(1)


def priority_classes(world, *values):
    for value in values:
        world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": f"p{value}"}, "value": value})


@case
def too_few_devices_for_the_minimum(world):
    world.submit("j", 3, gpu=1)
    reason = f'fit. For the next pod of task "worker": 1 node: less than 1 {GPU} free'
    return Case(Reason.NODES, reason, "lower minAvailable from 3 to 2")


@case
def too_few_nodes(world):
    world.submit("j", 7, gpu=1)
    more = f'add 3 nodes like "a" (4 cpu, 2 {GPU})'
    return Case(Reason.NODES, "2 of the 7", more, lambda: [world.node(n, gpu=2) for n in "bcd"])


@case
def too_little_left_on_a_node(world):
    busy(world, 1, cpu="2500m")
    world.submit("j", cpu=2)
    smaller = "ask for at most 1500m cpu a pod, not 2"
    reason = "less than 2 cpu free (1500m at most)"
    return Case(Reason.NODES, reason, smaller, lambda: world.submit("j", cpu="1500m"))


@case
def a_pod_larger_than_any_node(world):
    world.submit("j", gpu=8)
    reason = f"no node is large enough for 8 {GPU} (the largest has 2)"
    smaller = f"ask for at most 2 {GPU} a pod, not 8"
    return Case(Reason.NODES, reason, smaller, lambda: world.submit("j", gpu=2))


@case
def a_cap(world):
    world.queue("default", capability={GPU: 1})
    world.submit("j", 2, gpu=1)
    reason = f'queue "default" is capped at 1 {GPU}; the gang needs 2 {GPU}'
    return Case(Reason.QUOTA, reason, f'raise the cap of queue "default" from 1 to 2 {GPU}')


@case
def an_ancestors_cap(world):
    world.queue("org", capability={"cpu": 3})
    world.queue("default", parent="org", capability={"cpu": 3})
    world.queue("other", parent="org")
    busy(world, 2, group={"queue": "other"})
    world.submit("j", 2)
    reason = 'queue "org" is capped at 3 cpu; the gang needs 2 cpu, and 1 is left'
    return Case(Reason.QUOTA, reason, 'raise the cap of queue "org" from 3 to 4 cpu')


@case
def a_cap_that_may_not_pass_its_parents(world):
    world.queue("org", capability={"cpu": 2})
    world.queue("default", parent="org", capability={"cpu": 1})
    world.submit("j", 3)
    both = 'raise the cap of queue "default" from 1 to 3 cpu, and of "org" above it'
    return Case(Reason.QUOTA, '"default" is capped at 1 cpu', both)


@case
def a_cap_that_gangs_ahead_fill_first(world):
    world.node("b", cpu=64)
    world.queue("default", capability={"cpu": 2})
    for name in ("first", "second", "j"):
        world.submit(name, cpu=2)
        world.advance(1)
    return Case(Reason.QUOTA, "0 is left", 'raise the cap of queue "default" from 2 to 6 cpu')


@case
def a_cap_and_too_few_nodes(world):
    world.queue("default", capability={"cpu": 4})
    world.submit("j", 6)
    both = 'raise the cap of queue "default" from 4 to 6 cpu and add 1 node like "a" (4 cpu)'
    return Case(Reason.QUOTA, "capped at 4 cpu", both, lambda: world.node("b"))


@case
def another_queues_guarantee(world):
    world.queue("other", guarantee={"resource": {"cpu": 3}})
    world.submit("j", 2)
    reason = "other queues are guaranteed the idle cpu; the gang needs 2 cpu, and 1 is left"
    return Case(Reason.QUOTA, reason, 'lower the guarantee of queue "other" from 3 to 2 cpu')


@case
def a_resource_quota(world):
    hard = {"hard": {"requests.cpu": "2"}}
    status = hard | {"used": {"requests.cpu": "1"}}
    metadata = {"name": "team", "namespace": "default"}
    world.put(kinds.RESOURCE_QUOTA, {"metadata": metadata, "spec": hard, "status": status})
    world.submit("j", 3)
    reason = 'ResourceQuota "team" has 1 requests.cpu left, and the gang needs 3'
    return Case(Reason.QUOTA, reason, 'raise ResourceQuota "team" to 4 requests.cpu')


@case
def gangs_ahead_that_take_new_nodes_first(world):
    busy(world)
    for name in ("first", "j"):
        world.submit(name, 4)
        world.advance(1)
    more = 'add 2 nodes like "a" (4 cpu)'
    return Case(Reason.ADMISSION, "short of cpu", more, lambda: [world.node(n) for n in "bc"])


@case
def a_taint(world):
    world.node("a", taints=[TAINT])
    world.submit("j")
    return Case(
        Reason.NODES,
        "1 node: untolerated taint spot",
        "add the toleration {key: spot, operator: Exists}",
        lambda: world.submit("j", tolerations=[{"key": "spot", "operator": "Exists"}]),
    )


@case
def a_selector(world):
    world.submit("j", nodeSelector={"rack": "1", "disk": "ssd"})
    return Case(
        Reason.NODES,
        "no label disk=ssd",
        "drop disk=ssd from the nodeSelector",
        lambda: world.submit("j", nodeSelector={"rack": "1"}),
    )


@case
def a_taint_and_a_selector(world):
    world.node("a", taints=[TAINT])
    world.submit("j", nodeSelector={"disk": "ssd"})
    return Case(
        Reason.NODES,
        "no label disk=ssd",
        "add the toleration {key: spot, operator: Exists} and drop disk=ssd from the nodeSelector",
        lambda: world.submit("j", tolerations=[{"key": "spot", "operator": "Exists"}]),
    )


@case
def node_affinity(world):
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["2"]}]}
    world.submit("j", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    drop = "drop the required node affinity"
    return Case(Reason.NODES, "required node affinity", drop, lambda: world.submit("j"))


@case
def anti_affinity(world):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {keys.JOB_NAME: "j"}}}
    world.submit("j", 3, affinity={"podAntiAffinity": {REQUIRED: [term]}})
    more = 'add 2 nodes like "a" (4 cpu)'
    reason = f"anti-affinity rules out this {HOST}"
    return Case(Reason.NODES, reason, more, lambda: [world.node(n) for n in "bc"])


@case
def a_spread(world):
    spread = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    world.submit("j", topologySpreadConstraints=[spread])
    soft = [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]
    return Case(
        Reason.NODES,
        "no label zone to spread over",
        "set whenUnsatisfiable to ScheduleAnyway in the topologySpreadConstraints",
        lambda: world.submit("j", topologySpreadConstraints=soft),
    )


@case
def a_host_port(world):
    pod = template(cpu=1)
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    world.submit("j", tasks=[task("worker", 2, pod)])
    return Case(Reason.NODES, "8080", "drop the host ports", lambda: world.submit("j", 2))


@case
def a_required_topology(world):
    world.node("b", labels={"rack": "2"})
    world.submit("j", 6, annotations={keys.REQUIRED_TOPOLOGY: "rack"})
    return Case(
        Reason.NODES,
        "no single rack has room",
        f"turn the annotation {keys.REQUIRED_TOPOLOGY} into {keys.PREFERRED_TOPOLOGY}",
        lambda: world.submit("j", 6, annotations={keys.PREFERRED_TOPOLOGY: "rack"}),
    )


@case
def cordons(world):
    mark = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    world.node("small", cpu=1, unschedulable=True, taints=[mark])
    world.node("wide", unschedulable=True, taints=[mark])
    world.submit("j", 6)
    return Case(Reason.NODES, "2 nodes: cordoned", "uncordon wide")


@case
def a_missing_claim(world):
    def create():
        world.put(*storage.volume("disk", phase="Bound"))
        world.put(*storage.claim("data", bound_to="disk"))

    world.submit("j", volumes=storage.uses("data"))
    bound = 'create claim "data", bound to a volume that any node can mount'
    return Case(Reason.VOLUMES, '"data" does not exist', bound, create)


@case
def a_reservation(world):
    priority_classes(world, 10, 1000)
    busy(world, 3)
    world.submit("large", 4, spec={"priorityClassName": "p10"})
    world.advance(120)
    priority_classes(world, 5, 100)
    world.gang("j")
    reason = "the room is held for default/large, which has reserved it"
    higher = 'raise its priority from 0 to 100, class "p100"'
    return Case(Reason.NODES, reason, higher, subject="podgroup/j")


@case
def work_that_it_could_preempt(world):
    world.configure(policy("enqueue, allocate, preempt, backfill"))
    priority_classes(world, 10, 100)
    busy(world, group={"priority": 10})
    world.submit("j", 2)
    return Case(Reason.NODES, "less than 1 cpu", 'raise its priority from 0 to 100, class "p100"')


@case
def a_closed_queue(world):
    world.patch(kinds.QUEUE, "default", {"status": {"state": "Closed"}})
    world.submit("j")
    return Case(Reason.QUEUE, 'queue "default" is Closed', 'open queue "default"')


@case
def a_missing_queue(world):
    world.submit("j", spec={"queue": "new"})
    reason = 'queue "new" does not exist'
    return Case(Reason.QUEUE, reason, 'create queue "new"', lambda: world.queue("new"))


@case
def a_queue_for_other_namespaces(world):
    annotations = {keys.ALLOWED_NAMESPACES: "theirs"}
    world.patch(kinds.QUEUE, "default", {"metadata": {"annotations": annotations}})
    world.submit("j")
    allow = 'let namespace "default" use queue "default"'
    return Case(Reason.QUEUE, 'does not list namespace "default"', allow)


@case
def a_gang_ahead_in_a_strict_queue(world):
    world.queue("default", dequeueStrategy="fifo")
    world.submit("first")
    world.advance(1)
    world.submit("whole", int(world.cache.nodes.total["cpu"]) // 1000)
    world.advance(1)
    world.submit("j")
    return Case(Reason.TURN, "first in, first out", 'let gangs pass one another in queue "default"')


@case
def too_few_members(world):
    world.gang("j", 2, minimum=5)
    reason = "the minimum of 5 lacks pods: 3"
    return Case(Reason.MEMBERS, reason, "lower minMember from 5 to 2", subject="podgroup/j")


@case
def scheduling_gates(world):
    world.submit("j", schedulingGates=[{"name": "example.com/wait"}])
    drop = "drop the schedulingGates"
    return Case(Reason.MEMBERS, "1 have scheduling gates", drop, lambda: world.submit("j"))


@case
def a_missing_pod_group(world):
    def create():
        world.gang("j", 0, minimum=1)

    world.pod("p", group="j")
    suggestion = 'create PodGroup "j", with minMember 1'
    return Case(Reason.GROUP, 'PodGroup "default/j" does not exist', suggestion, create, "pod/p")


@case
def a_faulty_sub_group_policy(world):
    world.gang("j", group={"subGroupPolicy": [{"labelSelector": {"matchLabels": 1}}]})
    return Case(
        Reason.UNSUPPORTED, "labelSelector", "drop the subGroupPolicy", subject="podgroup/j"
    )


@pytest.mark.parametrize("arrange", CASES)
def test_the_reason_names_the_blocker_and_the_suggestion_starts_the_job(arrange):
    world = ExplainedWorld(node("a", gpu=2, labels={"rack": "1"}))
    expected = arrange(world)
    answer = world.explain(expected.subject)
    assert (world.diagnosis("j").reason, world.running("j")) == (expected.reason, [])
    assert expected.message in answer.reason
    assert (answer.replayed_reason, answer.notes) == ("", ())
    offered = {" and ".join(c.summary for c in each.changes): each for each in answer.suggestions}
    assert expected.suggestion in offered
    for change in offered[expected.suggestion].changes:
        for command in change.commands:
            world.run(command)
    if expected.by_hand:
        expected.by_hand()
    assert world.running("j")


def test_a_gang_that_waits_for_its_victims_needs_no_change():
    world = ExplainedWorld(node("a"), policy=policy("enqueue, allocate, preempt"))
    world.grace_seconds = 30
    busy(world)
    world.gang("j", 2, group={"priority": 10})
    answer = world.explain("podgroup/j")
    assert "the pods that were evicted have not all ended" in answer.reason
    assert answer.start.summary == "once the pods that were evicted for it have ended"
    assert (suggested(answer), answer.notes) == ({}, ())
    world.advance(30)
    assert world.running("j")


def test_a_gang_that_backs_off_needs_no_change():
    world = ExplainedWorld(node("a"))
    world.gang("j")
    (*_, placed) = world.scheduler.step(world.now)
    pods = [each.pod for each in placed.placements]
    world.scheduler.start_failed(
        placed.gang, pods, Reason.ERROR, "the bind was refused: not today", world.now
    )
    answer = world.explain("podgroup/j")
    assert "not today" in answer.reason
    assert (suggested(answer), answer.replayed_reason) == ({}, "")
    assert answer.notes == ("The scheduler tries again by itself, after a pause.",)
    world.advance(2)
    assert world.running("j")
