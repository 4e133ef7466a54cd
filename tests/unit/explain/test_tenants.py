"""A tenant's answers are whole, and name no other tenant."""

import json
import os

import pytest
from msgspec import convert, to_builtins

from maar.api import kinds
from maar.explain import idle_text, text
from maar.explain.answer import explain, explain_by_steps
from maar.explain.idle import idle_gpus
from maar.explain.report import Explanation, Holder
from maar.explain.tenant_queues import TenantQueues
from maar.scheduler import decisions
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.fair_share import stored_usage, use
from tests.support.objects import GPU, node
from tests.support.tenants import OTHER, OWN, SECRET, add_queue, scene
from tests.support.world import policy

SCENES = int(os.environ.get("MAAR_HISTORIES", "8"))


def told(world, name, *, tenant=OWN):
    world.write_status()
    answer = explain(world.snapshot(), kinds.POD_GROUP, f"{OWN}/{name}", world.now, tenant=tenant)
    assert not tenant or SECRET not in whole(answer, text)
    return answer


def whole(answer, wording):
    return json.dumps(answer.document()) + "\n".join(wording.lines_of(answer))


@pytest.mark.parametrize("seed", sorted({*range(SCENES), 17}))
def test_nothing_that_a_tenant_reads_names_another(seed):
    world = scene(seed)
    snapshot = world.snapshot()
    own = [key for key in world.groups if key.startswith(f"{OWN}/")]
    for key in [key for key in own if world.cache.gangs[key].diagnosis][:2]:
        answer = told(world, kinds.split_key(key)[1])
        full = told(world, kinds.split_key(key)[1], tenant="")
        assert answer.start == full.start
        assert suggested(answer).keys() == suggested(full).keys()
        assert (answer.place and answer.place.position) == (full.place and full.place.position)
        assert convert(json.loads(json.dumps(to_builtins(answer))), Explanation) == answer
    assert SECRET not in whole(idle_gpus(snapshot, world.now, tenant=OWN), idle_text)
    queues = TenantQueues(snapshot.of(kinds.QUEUE).values()).bodies_for(OWN)
    bodies = [body for key, body in (world.groups | world.pods).items() if key.startswith(OWN)]
    evictions = (each for each in world.decisions if isinstance(each, decisions.Evicted))
    whys = [why for each in evictions for p, why in each.victims.items() if p.key.startswith(OWN)]
    assert SECRET not in json.dumps([queues, bodies, whys])


@pytest.fixture
def world():
    return ExplainedWorld(node("a", cpu=16, gpu=4))


def test_place_and_start_come_before_the_remedies_and_no_step_names_another(world):
    world.gang(f"{OTHER}/secret-job", gpu=3)
    world.advance(1)
    world.gang("asked", gpu=2)
    world.advance(90)
    whole_answer = told(world, "asked")
    asked = world.snapshot(), kinds.POD_GROUP, f"{OWN}/asked", world.now
    steps = list(explain_by_steps(*asked, tenant=OWN))
    record, findings, *_ = steps
    assert (record.reason, record.place) == (whole_answer.reason, None)
    assert (findings.place, findings.start) == (whole_answer.place, whole_answer.start)
    assert {len(each.suggestions) for each in steps} == {*range(len(whole_answer.suggestions) + 1)}
    assert (findings.suggestions, len(whole_answer.suggestions) > 1) == ((), True)
    assert not any(SECRET in whole(each, text) for each in steps)


def test_others_are_one_sum_and_the_tenants_own_gangs_have_names(world):
    for name, gpus in ((f"{OTHER}/secret-1", 1), (f"{OTHER}/secret-2", 2), ("mine", 1)):
        world.gang(name, gpu=gpus)
    for name, priority in ((f"{OTHER}/secret-3", 2), ("earlier", 1), ("asked", 1)):
        world.advance(1)
        world.gang(name, gpu=4, group={"priority": priority})
    world.advance(90)
    answer = told(world, "asked")
    assert answer.holders == (
        Holder("other tenants", f"1 cpu, 4 {GPU}, held"),
        Holder("other tenants", f"3 {GPU}"),
        Holder("default/mine", f"1 {GPU}", "default"),
    )
    assert '3 of 3 waiting in queue "default", behind default/earlier and 1 more' in whole(
        answer, text
    )
    assert SECRET in whole(told(world, "asked", tenant=""), text)


def test_its_own_remedies_have_commands_and_the_others_are_for_an_administrator(world):
    world.queue("default", capability={GPU: 1})
    world.gang("g", 2, gpu=1)
    found = {kind: each.changes[0] for kind, each in suggested(told(world, "g")).items()}
    assert (found["minimum"].needs_administrator, found["cap"].needs_administrator) == (False, True)
    world.run(*found["cap"].commands)
    assert world.counts() == {"g": 2}


def test_the_list_of_a_queues_namespaces_is_not_repeated_in_a_command(world):
    add_queue(world, "default", [OTHER])
    world.gang("g")
    (change,) = suggested(told(world, "g"))["namespace"].changes
    assert (change.summary, change.commands) == ('let namespace "default" use queue "default"', ())


def test_a_queue_that_it_may_not_use_has_no_name(world):
    add_queue(world, "secret-queue", [OTHER], guarantee={"resource": {GPU: 4}})
    world.gang("g", gpu=1)
    (change,) = suggested(told(world, "g"))["guarantee"].changes
    assert change.summary == f"lower the guarantee of another queue from 4 to 3 {GPU}"


def test_those_who_go_first_by_fair_share_are_amounts(world):
    add_queue(world, "secret-queue", [OTHER])
    for name, queue in (
        ("runs", "default"),
        ("waits", "default"),
        (f"{OTHER}/secret-1", "default"),
        (f"{OTHER}/secret-2", "secret-queue"),
    ):
        world.gang(name, gpu=4, group={"queue": queue})
        world.advance(3600)
    lighter = told(world, "waits").lighter_users
    assert [(each.kind, each.name) for each in lighter] == [("queue", ""), ("namespace", "")]


def test_a_queues_record_of_use_keeps_only_the_tenants_namespace(world):
    for namespace in (OWN, OTHER):
        use(world, 3600, namespace=namespace, gpu=1)
    world.write_status()
    bodies = world.snapshot().of(kinds.QUEUE).values()
    (usage,) = (stored_usage(each, world.now) for each in TenantQueues(bodies).bodies_for(OWN))
    assert list(usage.namespaces) == [OWN]
    assert usage.recent_hours[GPU] > usage.namespaces[OWN].recent_hours[GPU] > 0


def test_a_victim_is_not_told_whose_gang_evicted_it():
    world = ExplainedWorld(node("a", gpu=4), policy=policy("enqueue, allocate, gangreclaim"))
    world.queue("secret-queue")
    world.gang("victim", 4, minimum=1, gpu=1)
    world.advance(1)
    world.gang(f"{OTHER}/secret-job", gpu=1, group={"queue": "secret-queue"})
    world.advance(600)
    (eviction,) = (each for each in world.decisions if isinstance(each, decisions.Evicted))
    (why,) = eviction.victims.values()
    assert why.startswith('Evicted for another gang: its queue takes back what "default" borrowed')


def test_a_namespace_sees_the_queues_whose_whole_path_allows_it(world):
    add_queue(world, "root")
    add_queue(world, "org", [OWN, OTHER], annotations={"note": SECRET})
    add_queue(world, "team", parent="org", capability={GPU: 2})
    add_queue(world, "secret-org", [OTHER])
    add_queue(world, "secret-team", [OWN], parent="secret-org")
    add_queue(world, "loop", parent="loop")
    shown = TenantQueues(world.snapshot().of(kinds.QUEUE).values()).bodies_for(OWN)
    assert list(map(kinds.key_of, shown)) == ["default", "loop", "org", "root", "team"]
    assert shown[-1]["spec"]["capability"] == {GPU: 2}
    assert SECRET not in json.dumps(shown)
