"""Gangs that wait for claimed devices or shared cards."""

import pytest

from maar.api import cards, kinds
from maar.explain.changes import edits_for
from maar.explain.claim_remedies import ClaimRemedies
from maar.explain.findings import Findings
from maar.explain.node_remedies import NodeRemedies
from maar.explain.replay import Replay
from maar.explain.subject import Subject
from maar.scheduler.devices.claims.manager import Claims
from tests.support import devices
from tests.support.devices import DRIVER, GPUS, DeviceWorld, device, exactly, limits, vgpu
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.world import policy

SMALL = [device(f"gpu-{n}", memory="40Gi", attributes={"model": "A100", "root": n}) for n in (0, 1)]
IS_H100 = f'device.attributes["{DRIVER}"].model == "H100"'


class World(ExplainedWorld, DeviceWorld):
    pass


@pytest.fixture
def world():
    world = World()
    world.gpu_node("a", SMALL)
    return world


def advice(answer, kind):
    (change,) = suggested(answer)[kind].changes
    return change


@pytest.mark.parametrize(
    ("request_", "reason", "kind", "how", "mended"),
    [
        (exactly(memory="80Gi"), "2 devices match the class; none has 80Gi", "capacity",
         "with 40Gi memory, not 80Gi,", exactly(memory="40Gi")),
        (exactly(4), "it needs 4", "devices", "with 2 devices, not 4,", exactly(2)),
        (exactly(1, IS_H100), "with model A100", "deviceSelector",
         f"without the selector `{IS_H100}`", exactly()),
        ([exactly(4), exactly(8)], "it needs 4", "devices", "with 2 devices, not 4,",
         [exactly(2), exactly(8)]),
    ],
)  # fmt: skip
def test_a_smaller_claim_starts_the_job(world, request_, reason, kind, how, mended):
    world.submit("j", **world.template("t", request_))
    answer = world.explain("job/j")
    assert reason in answer.reason
    assert answer.notes == ()
    first = answer.suggestions[0]
    assert (first.changes[0].kind, first.resubmit) == (kind, True)
    assert f'make ResourceClaimTemplate "t" again, {how} in' in first.changes[0].summary
    world.submit("j", **world.template("t", mended))
    assert world.devices("j")


def test_changes_to_one_claim_add_up(world):
    world.gang("j", 2, **world.claim("c", exactly(3, IS_H100)))
    assert "devices+deviceSelector" in suggested(world.explain("podgroup/j"))


def test_a_constraint_may_be_the_obstacle(world):
    constraints = [{"matchAttribute": f"{DRIVER}/root"}]
    world.submit("j", **world.template("t", exactly(2), constraints=constraints))
    assert {"devices", "constraint"} <= suggested(world.explain("job/j")).keys()


def test_a_device_taint_can_be_tolerated():
    world = World()
    world.gpu_node("a", [device("gpu-0", taints=[{"key": "hot", "effect": "NoSchedule"}])])
    world.submit("j", **world.template("t"))
    assert "{key: hot, " in advice(world.explain("job/j"), "deviceToleration").summary


@pytest.mark.parametrize(
    ("options", "missing"),
    [
        (lambda _: devices.from_template("t"), 'ResourceClaimTemplate "t"'),
        (lambda _: devices.from_claim("c"), 'ResourceClaim "c"'),
        (lambda world: world.template("t", exactly(of="tpu")), 'DeviceClass "tpu"'),
    ],
)
def test_what_is_missing_is_to_be_created(world, options, missing):
    world.submit("j", 2, **options(world))
    answer = world.explain("job/j")
    assert f"{missing} does not exist" in answer.reason
    summaries = [each.changes[0].summary for each in answer.suggestions if len(each.changes) == 1]
    assert any(each.startswith(f"create {missing}") for each in summaries)
    assert "gates" not in suggested(answer)


def test_the_cap_on_a_class_is_raised_for_a_job_that_has_no_pods_yet(world):
    world.queue("default", capability={GPUS: 1})
    world.submit("j", 2, **world.template("t"))
    answer = world.explain("job/j")
    assert not world.pods
    assert answer.narrowing[0].room == 2
    assert not suggested(answer)["cap"].admits_only
    world.run(*advice(answer, "cap").commands)
    assert len(world.devices("j")) == 2


@pytest.mark.parametrize("source", ["template", "claim"])
def test_holders_are_named_and_new_nodes_come_with_devices(world, source):
    world.gang("busy", **getattr(world, source)("theirs", exactly(2)))
    world.advance(1)
    world.submit("j", 3, **world.template("t"))
    answer = world.explain("job/j")
    assert [each.name for each in answer.holders] == ["default/busy"]
    assert f"2 {GPUS}" in answer.holders[0].holds
    assert advice(answer, "nodes").summary.startswith(f'add 2 nodes like "a" (64 cpu, 2 {GPUS}')


def test_a_higher_priority_takes_devices():
    world = World(policy=policy("enqueue, allocate, preempt, backfill"))
    world.gpu_node("a", 2)
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 9})
    world.gang("busy", **world.template("t", exactly(2)))
    world.advance(1)
    world.submit("j", **devices.from_template("t"))
    assert suggested(world.explain("job/j"))["priority"].evicts == 1


def test_cards_that_are_free_only_in_pieces():
    world = World(devices.vgpu_node("a"))
    world.gang("busy", 2, **limits(vgpu(memory=10000)))
    world.advance(1)
    world.submit("j", **limits(vgpu(memory=9000)))
    answer = world.explain("job/j")
    assert "too few cards" in answer.reason
    assert [each.name for each in answer.holders] == ["default/busy"]
    assert advice(answer, "nodes").summary.startswith('add 1 node like "a"')
    assert advice(answer, "request").summary.startswith(f"ask for at most 6000 {cards.VGPU_MEMORY}")


def test_a_filter_of_cards_can_be_dropped():
    world = World(devices.vgpu_node("a"))
    world.gang("j", annotations={cards.USE_TYPE: "H100"}, **limits(vgpu(memory=1000)))
    assert cards.USE_TYPE in advice(world.explain("podgroup/j"), "cards").summary


def state_of(cache):
    claims = cache.tracker(Claims)
    return (
        {key: (pod.state, pod.gate, pod.shape, pod.node) for key, pod in cache.pods.items()},
        {kind: dict(bodies) for kind, bodies in cache.objects.items()},
        {key: {pod.key for pod in pods} for key, pods in claims.known.users.items()},
        set(claims.known.templates),
        set(claims.catalog.devices),
        dict(cache.nodes.used.devices.holds),
        {name: amount for name, amount in cache.nodes.total.items() if amount},
        {name: amount for name, amount in cache.queues.root.allocated.items() if amount},
    )


@pytest.mark.parametrize("missing", [(), ("absent",)])
def test_a_dry_run_leaves_the_cache_as_it_was(world, missing):
    world.gang("busy", **world.template("one"))
    world.advance(1)
    options = world.template("t", exactly(2))["resourceClaims"] + world.claim("c")["resourceClaims"]
    world.submit("j", 1, resourceClaims=options + devices.from_template(*missing)["resourceClaims"])
    world.write_status()
    snapshot = world.snapshot()
    subject = Subject.of(snapshot, kinds.JOB, "default/j")
    replay = Replay(snapshot, subject, world.now)
    before = state_of(replay.cache)
    with replay.with_pods() as gang:
        findings = Findings(replay.scheduler, gang, gang.diagnosis, None, "")
        claims = ClaimRemedies(findings)
        remedies = [*claims.creations(), *claims.rewrites(), *NodeRemedies(findings, snapshot)]
    changes = [each.change(each.sizes[0]) for each in remedies]
    for some in (*([each] for each in changes), changes):
        outcome = replay.attempt(edits_for(snapshot, subject, some, world.now))
        assert state_of(replay.cache) == before
    assert outcome


def test_a_malformed_claim_of_another_job_spoils_no_answer(world):
    world.submit("j", **world.template("t", exactly(4)))
    world.submit("other", resourceClaims=[{"name": "gpu"}])
    assert "devices" in suggested(world.explain("job/j"))
