"""What an explanation holds besides its suggestions."""

import pytest

from maar.api.autoscaling import GROUP_LABEL
from maar.api.policy import Policy
from maar.api.times import format_time
from maar.explain.report import Holder, Place, State
from maar.explain.text import lines_of
from maar.scheduler.cache.diagnosis import Reason
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.objects import GPU, node
from tests.support.paths import ROOT
from tests.support.world import START, policy


def test_the_whole_answer_as_it_is_printed():
    spot = [{"key": "spot", "effect": "NoSchedule"}]
    world = ExplainedWorld(
        node("a", gpu=2),
        node("b", gpu=2),
        node("c", gpu=2, taints=spot),
        node("d", unschedulable=True),
    )
    world.gang("old", 3, gpu=1, group={"estimate": 3600})
    world.advance(600)
    world.submit("j", 3, gpu=1)
    assert "\n".join(lines_of(world.explain("job/j"))) == (
        f"""Job default/j is waiting.

Reason: 3/3 tasks in gang unschedulable: 1 of the 3 pods that must start together fit. For the \
next pod of task "worker": 2 nodes: less than 1 {GPU} free; 1 node: cordoned; 1 node: untolerated \
taint spot. Room is reserved for it as it frees; its predicted start is 2001-09-09T02:46:40Z
Place:  1 of 1 waiting in queue "default"
Start:  2001-09-09T02:46:40Z (in 50m0s), by the running gangs' estimates. Room is reserved for it

Nodes for 3 pods of task "worker" (1 cpu, 1 {GPU} each):
  4 in the cluster
  3 left, after 1: cordoned
  2 left, after 1: untolerated taint spot
  1 left, after 1: less than 1 {GPU} free
  with room for 1 such pod at most

Who holds what it needs:
  default/old  3 {GPU} in queue "default", until 2001-09-09T02:46:40Z

Any one of these would start it now (each checked by running the scheduler's core):
  1. lower minAvailable from 3 to 1
       kubectl patch vcjob j -n default --type=merge -p '{{"spec":{{"minAvailable":1}}}}'
  2. add the toleration {{key: spot, operator: Exists}} (delete it and submit it again)
  3. add 1 node like "a" (4 cpu, 2 {GPU})"""
    )


def test_its_place_follows_priority_and_then_age():
    world = ExplainedWorld(node("a"))
    world.gang("busy", 4)
    for name, priority in (("early", 0), ("j", 0), ("late", 0), ("urgent", 10)):
        world.advance(1)
        world.gang(name, group={"priority": priority})
    ahead = ("default/urgent", "default/early")
    assert world.explain("podgroup/j").place == Place("default", 3, 4, ahead)


def test_the_holders_are_those_on_nodes_that_suit_it_the_largest_first():
    world = ExplainedWorld(node("a", cpu=8, labels={"pool": "x"}), node("b"))
    pool = {"nodeSelector": {"pool": "x"}}
    world.pod("web/server", cpu=2, nodeName="a", schedulerName="default-scheduler")
    world.pod("web/elsewhere", cpu=4, nodeName="b", schedulerName="default-scheduler")
    world.gang("small", 1, **pool)
    world.gang("lab/large", 5, **pool)
    world.advance(1)
    world.gang("j", 2, **pool)
    assert world.explain("podgroup/j").holders == (
        Holder("lab/large", "5 cpu", "default"),
        Holder("other schedulers' pods in web", "2 cpu"),
        Holder("default/small", "1 cpu", "default"),
    )


def test_under_a_cap_the_holders_are_those_below_it():
    world = ExplainedWorld(node("a", cpu=64))
    world.queue("org", capability={"cpu": 7})
    for name in ("default", "sibling"):
        world.queue(name, parent="org")
    world.queue("outside")
    world.gang("far", 8, group={"queue": "outside"})
    for index in range(7):
        world.gang(f"near-{index}", group={"queue": "sibling"})
    world.advance(1)
    world.submit("j")
    answer = world.explain("job/j")
    assert {each.queue for each in answer.holders} == {"sibling"}
    assert (len(answer.holders), answer.more_holders) == (5, 2)


@pytest.mark.parametrize(
    ("estimate", "size", "rival", "says", "time"),
    [
        (100, 4, False, "(in 1m30s), by the running gangs' estimates", START + 100),
        (100, 4, True, "a rough prediction", START + 3700),
        (None, 4, False, "a rough prediction: nothing tells", START + 3600),
        (5, 4, False, "a rough prediction", START + 20),
        (100, 5, False, "never, unless something changes", None),
    ],
)
def test_the_expected_start_promises_no_more_than_is_known(estimate, size, rival, says, time):
    world = ExplainedWorld(node("a"))
    world.gang("busy", 4, group={"estimate": estimate})
    world.advance(9)
    if rival:
        world.gang("first", 4)
    world.advance(1)
    world.gang("j", size)
    start = world.explain("podgroup/j").start
    assert says in start.summary
    assert start.time == (format_time(time) if time else "")


def test_a_gang_whose_nodes_are_ordered_is_not_told_that_it_never_starts():
    world = ExplainedWorld(node("a"))
    world.gang("j", cpu=5)
    world.write_status()
    world.pods["default/j-0"]["status"]["conditions"][0]["reason"] = Reason.PROVISIONING.value
    assert world.explain("podgroup/j", record=False).start.summary.startswith("once the autoscaler")


def test_the_manual_has_every_reason():
    text = (ROOT / "docs/reference/reasons.md").read_text()
    assert [each for each in Reason if f"`{each}`" not in text] == []


@pytest.mark.parametrize(
    ("phase", "state", "summary"),
    [
        ("Running", State.RUNNING, "is running"),
        ("Pending", State.RUNNING, "has its nodes, and its pods are starting"),
        ("Aborted", State.SUSPENDED, "`maar job resume`"),
        ("Restarting", State.RESTARTING, "is restarting"),
        ("Completed", State.FINISHED, "has finished: Completed"),
        ("Failed", State.FINISHED, "has finished: Failed"),
    ],
)
def test_a_job_that_does_not_wait(phase, state, summary):
    world = ExplainedWorld(node("a"))
    world.submit("j")
    world.jobs["default/j"]["status"] = {"state": {"phase": phase}}
    answer = world.explain("job/j")
    assert (answer.state, summary in answer.summary, answer.suggestions) == (state, True, ())


@pytest.mark.parametrize(
    ("options", "state", "says"),
    [
        ({"nodeName": "a"}, State.RUNNING, 'has its node, "a"'),
        ({"schedulerName": "default-scheduler"}, State.FOREIGN, '"default-scheduler"'),
        ({}, State.WAITING, "It has no PodGroup yet"),
    ],
)
def test_a_pod_outside_any_gang(options, state, says):
    world = ExplainedWorld(node("a"))
    world.pod("p", **options)
    answer = world.explain("pod/p")
    assert (answer.state, says in "\n".join(lines_of(answer))) == (state, True)


@pytest.mark.parametrize("cap", [{}, {GPU: 1}], ids=["with its pods", "before admission"])
@pytest.mark.parametrize(("size", "is_beyond"), [(6, False), (7, True)])
def test_it_says_when_a_gang_exceeds_the_node_groups_maximum(cap, size, is_beyond):
    groups = {"nodeGroups": [{"name": "gpu", "maxSize": 3}]}
    sized = Policy.model_validate(policy().model_dump(exclude_none=True) | groups)
    world = ExplainedWorld(node("a", gpu=2, labels={GROUP_LABEL: "gpu"}), policy=sized)
    world.queue("default", capability=cap)
    world.submit("j", size, gpu=1)
    answer = world.explain("job/j")
    lack = "cannot fit even with the node groups at their maximum size (gpu: 3): at most 6 of the 7"
    assert (lack in answer.start.summary, answer.notes) == (is_beyond, ())
    more = suggested(answer)["cap+nodes" if cap else "nodes"].changes[-1].summary
    assert more.endswith('past the maximum of 3 for node group "gpu"') == is_beyond
