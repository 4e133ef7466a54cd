"""NamespaceQueues divide what a namespace gets, and bear on no other namespace."""

import pytest

from maar.api import keys, kinds
from maar.scheduler.cache.diagnosis import Reason
from tests.support.objects import namespace_queue, node, queue
from tests.support.world import World, policy
from tests.unit.scheduler.test_metrics import ObservedWorld
from tests.unit.scheduler.test_restart import restart

PREEMPTING = policy().with_preemption()
FOUR = {"cpu": 4}


def shared(rules=None, *, of=World, **spec):
    """8 CPUs, and a Queue that the namespaces `a` and `b` may divide."""
    world = of(node("n", cpu=8), policy=rules)
    world.queue("lab", allowedNamespaces=["a", "b"], **spec)
    return world


def put(world, key, parent="cluster/lab", **spec):
    namespace, name = kinds.split_key(key)
    world.put(kinds.NAMESPACE_QUEUE, namespace_queue(name, namespace, parent=parent, **spec))


def submit(world, key, own, size=1, minimum=None, **group):
    world.gang(key, size, minimum=minimum, group={"queue": f"namespace/{own}", **group})


def requeue(world, key, to):
    group = world.groups[key]
    world.put(kinds.POD_GROUP, group | {"spec": group["spec"] | {"queue": to}})


@pytest.mark.parametrize(
    ("own", "parent", "lab", "running"), [(2, 4, 6, 2), (7, 4, 6, 4), (7, 7, 3, 3), (9, 9, 9, 8)]
)
def test_the_lowest_cap_on_the_way_up_holds(own, parent, lab, running):
    world = shared(capability={"cpu": lab})
    put(world, "a/team", capability={"cpu": parent})
    put(world, "a/x", "team", capability={"cpu": own})
    submit(world, "a/g", "x", 9, 1)
    assert world.counts() == {"g": running}
    restart(world)


@pytest.mark.parametrize(
    ("parents", "words"),
    [
        pytest.param({}, '"a/x" does not exist', id="missing"),
        pytest.param({"b/x": "cluster/lab"}, '"a/x" does not exist', id="in another namespace"),
        pytest.param({"a/x": "y"}, 'create NamespaceQueue "a/y"', id="no parent"),
        pytest.param({"a/x": "cluster/gone"}, 'have queue "gone" created', id="no Queue"),
        pytest.param({"a/x": "cluster/root"}, "cannot be the root", id="the root"),
        pytest.param({"a/x": "cluster/default"}, "spec.allowedNamespaces", id="not allowed"),
        pytest.param({"a/x": "y", "a/y": "x"}, "is itself or below it", id="a cycle"),
        pytest.param({"a/x": "b/y", "b/y": "cluster/lab"}, "does not exist", id="a foreign parent"),
        pytest.param(
            {"a/x": "cluster/b/y", "b/y": "cluster/lab"}, "does not exist", id="one in disguise"
        ),
        pytest.param(
            {f"a/{'x' * n}": "x" * (n + 1) for n in range(1, 6)} | {"a/xxxxxx": "cluster/lab"},
            "over 5 levels",
            id="too deep",
        ),
    ],
)
def test_work_waits_with_the_fault_and_starts_once_it_is_mended(parents, words):
    world = shared()
    for key, parent in parents.items():
        put(world, key, parent)
    submit(world, "a/g", "x")
    diagnosis = world.diagnosis("a/g")
    assert (diagnosis.reason, words in diagnosis.message) == (Reason.QUEUE, True), diagnosis
    put(world, "a/x")
    assert world.running("a/g")


@pytest.mark.parametrize(
    "reference", ["b/x", "namespace/../b/x", "namespace/b/x", "namespace/", "x"]
)
def test_no_reference_reaches_another_namespaces_queue(reference):
    world = shared()
    put(world, "b/x")
    world.gang("a/g", group={"queue": reference})
    assert world.diagnosis("a/g").reason is Reason.QUEUE


@pytest.mark.parametrize(
    "annotations", [{keys.ALLOWED_NAMESPACES: "b"}, {keys.ALLOWED_PRIORITY_CLASSES: ""}]
)
def test_it_is_no_way_round_the_queues_rules_for_tenants(annotations):
    world, body = shared(), queue("lab", allowedNamespaces=["*"])
    body["metadata"]["annotations"] = annotations
    world.put(kinds.QUEUE, body)
    put(world, "a/x")
    submit(world, "a/g", "x", priority=9)
    assert world.diagnosis("a/g").reason is Reason.QUEUE


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda w: w.queue("lab", allowedNamespaces=["b"]), id="no longer allowed"),
        pytest.param(lambda w: w.delete(kinds.QUEUE, "lab"), id="its Queue is deleted"),
        pytest.param(
            lambda w: w.put(
                kinds.QUEUE, queue("lab", allowedNamespaces=["a"]) | {"status": {"state": "Closed"}}
            ),
            id="its Queue is closed",
        ),
    ],
)
def test_running_work_runs_on_and_no_more_starts(change):
    world = shared()
    put(world, "a/x")
    submit(world, "a/old", "x")
    world.settle()
    change(world)
    submit(world, "a/new", "x")
    assert world.counts() == {"old": 1}
    restart(world)


@pytest.mark.parametrize(
    "trick",
    [
        pytest.param(lambda w: put(w, "a/x", "cluster/spare"), id="another parent"),
        pytest.param(lambda w: put(w, "a/x", "x"), id="a cycle"),
        pytest.param(lambda w: put(w, "a/x", capability={"cpu": "?"}), id="unreadable"),
        pytest.param(lambda w: w.delete(kinds.NAMESPACE_QUEUE, "a/x"), id="deleted"),
        pytest.param(lambda w: requeue(w, "a/first", "spare"), id="another Queue"),
        pytest.param(
            lambda w: (w.delete(kinds.NAMESPACE_QUEUE, "a/x"), requeue(w, "a/first", "spare")),
            id="deleted, and then another Queue",
        ),
    ],
)
def test_running_pods_stay_charged_to_their_queue(trick):
    world = shared(capability=FOUR)
    world.queue("spare", allowedNamespaces=["*"])
    for key in ("a/x", "a/y"):
        put(world, key)
    submit(world, "a/first", "x", 4)
    world.settle()
    submit(world, "a/second", "y")
    trick(world)
    assert world.counts() == {"first": 4}
    world.restart()
    assert world.counts() == {"first": 4}
    world.end("a/first")
    assert world.counts() == {"second": 1}


@pytest.mark.parametrize("neighbours_queue", ["lab", "default", "namespace/x"])
@pytest.mark.parametrize("count", [1, 6])
def test_its_spec_and_their_number_change_nothing_for_a_neighbour(neighbours_queue, count):
    def neighbours_log(**spec):
        world = shared(PREEMPTING)
        put(world, "b/x")
        for index in range(count if spec else 1):
            put(world, f"a/x{index}", **spec)
        for index in range(12):
            world.gang(f"b/g{index}", 2, group={"queue": neighbours_queue, "runs": 50})
            world.advance(5)
            submit(world, f"a/g{index}", f"x{index % count if spec else 0}", 2, runs=50)
            world.advance(5)
        world.advance(1000)
        return [line for line in world.log if "b/" in line and "admit" not in line]

    everything = {"cpu": 8}
    greedy = {"priority": 1000, "deserved": everything, "reclaimable": False}
    greedy["guarantee"] = {"resource": everything if count == 1 else {}}
    found, usual = neighbours_log(**greedy), neighbours_log()
    # With several, its own gangs go in another order, and so the places in line differ a little.
    assert found == usual if count == 1 else _moments(found) <= _moments(usual)


def _moments(log):
    return sum(float(line.split()[0]) for line in log)


@pytest.mark.parametrize("strategy", ["traverse", "fifo"])
def test_a_gang_that_waits_for_its_own_cap_holds_up_no_neighbour(strategy):
    world = shared(dequeueStrategy=strategy)
    put(world, "a/x", capability=FOUR)
    submit(world, "a/first", "x", 4)
    world.settle()
    submit(world, "a/second", "x", 4, priority=9)
    world.advance(100)
    world.gang("b/g", 4, group={"queue": "lab"})
    assert world.counts() == {"first": 4, "g": 4}


def test_a_guarantee_is_set_aside_from_the_namespaces_other_queues_only():
    world = shared()
    put(world, "a/x", deserved={"cpu": 6}, guarantee={"resource": {"cpu": 6}})
    put(world, "a/y")
    submit(world, "a/g", "y", 8, 1)
    assert world.counts() == {"g": 2}
    world.gang("b/other", 6, group={"queue": "lab"})
    assert world.counts() == {"g": 2, "other": 6}


def test_no_neighbour_is_evicted_to_keep_a_guarantee_idle():
    world = shared(PREEMPTING)
    put(world, "a/x", deserved={"cpu": 6}, guarantee={"resource": {"cpu": 6}})
    put(world, "a/y")
    world.gang("b/other", 4, group={"queue": "lab"})
    world.advance(1)
    submit(world, "a/g", "y", 2, priority=9)
    assert world.evicted() == []


def test_priority_picks_the_namespaces_next_gang():
    world = shared()
    put(world, "a/x")
    put(world, "a/y", priority=1)
    submit(world, "a/first", "x", 8)
    submit(world, "a/second", "y", 8)
    assert world.counts() == {"second": 8}


def test_fifo_holds_within_one_namespace_queue():
    world = shared()
    put(world, "a/x", dequeueStrategy="fifo")
    put(world, "a/y")
    for name, own, size in (
        ("busy", "y", 4),
        ("head", "x", 5),
        ("behind", "x", 1),
        ("free", "y", 1),
    ):
        submit(world, f"a/{name}", own, size)
        world.advance(1)
    assert world.counts() == {"busy": 4, "free": 1}
    assert world.diagnosis("a/behind").reason is Reason.TURN


@pytest.mark.parametrize(
    ("lender", "spec", "counts"),
    [
        pytest.param("a", {}, {"borrower": 4, "g": 4}, id="from a sibling"),
        pytest.param("a", {"reclaimable": False}, {"borrower": 8}, id="not reclaimable"),
        pytest.param("a", {"deserved": {"cpu": 8}}, {"borrower": 8}, id="within its share"),
        pytest.param("b", {}, {"borrower": 8}, id="never from another namespace"),
    ],
)
def test_it_takes_back_what_it_deserves(lender, spec, counts):
    world = shared(PREEMPTING)
    put(world, "a/x", deserved=FOUR)
    put(world, f"{lender}/y", **{"deserved": FOUR} | spec)
    submit(world, f"{lender}/borrower", "y", 8, 1)
    world.advance(1)
    submit(world, "a/g", "x", 4)
    world.advance(100)
    assert world.counts() == counts


def test_it_has_series_of_its_own_and_counts_in_its_queues():
    world = shared(of=ObservedWorld)
    put(world, "a/x", capability={"cpu": 2})
    submit(world, "a/g", "x", 3, 1)
    scrape = world.scrape()
    found = [
        scrape.value(f"maar_namespace_queue_{name}", queue_name="a/x", resource="cpu")
        for name in ("allocated", "request", "capacity")
    ]
    assert found == [2, 3, 2]
    assert scrape.value("volcano_queue_allocated_milli_cpu", queue_name="lab") == 2000
    assert not world.scrape(full=False).mentions("a/x")
