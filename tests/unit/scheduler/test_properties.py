"""Whatever happens to the cluster, the core keeps its promises."""

from collections import Counter
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from maar.api import keys, kinds
from maar.api.quantity import add_to, amounts_of
from maar.api.requests import pod_requests, template_spec
from maar.scheduler import decisions
from tests.support.objects import GPU
from tests.support.world import World, policy

EVICTIONS = "enqueue, allocate, backfill, preempt, reclaim"
WHOLE = {"enablePreemptable": False, "enableReclaimable": False}
TREE = {"proportion": "capacity"}
POLICIES = [
    policy(),
    policy(swap=TREE),
    policy(EVICTIONS),
    policy(EVICTIONS, gang=WHOLE),
    policy(EVICTIONS, gang=WHOLE, swap=TREE),
]
PARENTS = {"org": "root", "a": "org", "b": "org", "c": "root"}

node_names = st.sampled_from("wxyz")
amounts = st.dictionaries(st.sampled_from(["cpu", GPU]), st.integers(1, 10), max_size=2)
pod_sizes = st.fixed_dictionaries({"cpu": st.integers(0, 3), "gpu": st.integers(0, 2)})


def requests(pod):
    return pod_requests(template_spec(pod)) | {"pods": 1}


def takes_room(pod):
    phase = pod.get("status", {}).get("phase")
    return pod["spec"].get("nodeName") and phase not in ("Succeeded", "Failed")


def is_live(pod):
    return takes_room(pod) and "deletionTimestamp" not in pod["metadata"]


class AuditedWorld(World):
    """Checks each decision against the objects alone, never against the core's own tallies."""

    def __init__(self, settings):
        self.nodes, self.queues = {}, {}
        super().__init__(policy=settings)

    def put(self, kind, body):
        if kind is kinds.NODE:
            self.nodes[body["metadata"]["name"]] = amounts_of(body["status"]["allocatable"])
        elif kind is kinds.QUEUE:
            self.queues[body["metadata"]["name"]] = body["spec"]
        return super().put(kind, body)

    def path(self, pod):
        name = self.groups[f"default/{pod['metadata']['annotations'][keys.GROUP_NAME]}"]
        path = [name["spec"]["queue"]]
        while path[-1] in PARENTS:
            path.append(PARENTS[path[-1]])
        return path

    def use(self, pods):
        by_place = {}
        for pod in pods:
            for place in (pod["spec"]["nodeName"], *self.path(pod)):
                add_to(by_place.setdefault(place, {}), requests(pod))
        return by_place

    def fits(self, incoming, present):
        """`incoming` are pods with their nodes."""
        use = self.use([*incoming, *present])
        for place, asked in self.use(incoming).items():
            caps = amounts_of(self.queues.get(place, {}).get("capability"))
            for name in asked:
                limit = self.nodes[place].get(name, 0) if place in self.nodes else caps.get(name)
                if limit is not None and use[place][name] > limit:
                    return False
        return True

    def counted(self, gang):
        pods = self.members(gang)
        done = sum(pod.get("status", {}).get("phase") == "Succeeded" for pod in pods)
        return sum(map(bool, map(is_live, pods))), done

    def is_whole(self, gang):
        live, done = self.counted(gang)
        return not live or live + done >= self.groups[gang]["spec"]["minMember"]

    def _carry_out(self, decision):
        placements = getattr(decision, "placements", ())
        incoming = [self.pods[pod.key] for pod, _ in placements]
        incoming = [
            body | {"spec": body["spec"] | {"nodeName": node.name}}
            for body, (_, node) in zip(incoming, placements, strict=True)
        ]
        if isinstance(decision, decisions.Placed):
            assert self.fits(incoming, list(filter(takes_room, self.pods.values())))
            super()._carry_out(decision)
            assert self.is_whole(decision.gang.key)
        elif isinstance(decision, decisions.Evicted):
            going = {pod.key for pod in decision.victims}
            staying = [pod for key, pod in self.pods.items() if is_live(pod) and key not in going]
            assert self.fits(incoming, staying), "evicted in vain"
            minimum = self.groups[decision.gang.key]["spec"]["minMember"]
            assert sum(self.counted(decision.gang.key)) + len(incoming) >= minimum
            were_whole = {pod.gang.key for pod in decision.victims if self.is_whole(pod.gang.key)}
            super()._carry_out(decision)
            assert all(map(self.is_whole, were_whole))
        else:
            super()._carry_out(decision)


class Scheduling(RuleBasedStateMachine):
    @initialize(settings=st.sampled_from(POLICIES), grace=st.sampled_from([0, 5]))
    def start(self, settings, grace):
        self.world = AuditedWorld(settings)
        self.world.grace_seconds = grace
        self.numbers = count()
        self.one_shape = {}
        for name, parent in PARENTS.items():
            self.world.queue(name, parent=parent, deserved={"cpu": 3, GPU: 2})
        for name in "wx":
            self.world.node(name, cpu=4, gpu=2)

    @rule(
        size=st.integers(1, 5),
        spare=st.integers(0, 2),
        pod=pod_sizes,
        other=st.none() | pod_sizes,
        queue=st.sampled_from("abc"),
        priority=st.integers(1, 3),
        runs=st.integers(5, 200),
        estimate=st.none() | st.integers(5, 200),
        is_job=st.booleans(),
    )
    def submit(self, size, spare, pod, other, queue, priority, runs, estimate, is_job):
        name = f"g{next(self.numbers)}"
        group = {"queue": queue, "priority": priority, "runs": runs, "estimate": estimate}
        if other:
            tasks = {"a": (size, pod), "b": (spare + 1, other)}
            self.world.mixed(name, tasks, minimum=size + 1, **group)
        else:
            submit = self.world.job if is_job else self.world.gang
            submit(name, size + spare, minimum=size, group=group, **pod)
            self.one_shape[name] = (size, pod, queue)

    @rule(seconds=st.integers(1, 90))
    def wait(self, seconds):
        self.world.advance(seconds)

    @precondition(lambda self: any(map(is_live, self.world.pods.values())))
    @rule(data=st.data(), phase=st.sampled_from(["Succeeded", "Failed", "replaced"]))
    def end_a_pod(self, data, phase):
        key = data.draw(st.sampled_from([k for k, pod in self.world.pods.items() if is_live(pod)]))
        old = self.world.pods[key]
        if phase == "replaced":
            self.world.delete(kinds.POD, key)
            metadata = {k: v for k, v in old["metadata"].items() if k != "uid"}
            spec = {k: v for k, v in old["spec"].items() if k != "nodeName"}
            self.world.put(kinds.POD, {"metadata": metadata, "spec": spec})
        else:
            self.world.end(key, phase)

    @precondition(lambda self: self.world.groups)
    @rule(data=st.data())
    def cancel(self, data):
        key = data.draw(st.sampled_from(sorted(self.world.groups)))
        self.world.remove(key)
        self.one_shape.pop(kinds.split_key(key)[1], None)

    @rule(name=node_names, cpu=st.integers(1, 8), gpu=st.integers(0, 4))
    def resize_a_node(self, name, cpu, gpu):
        self.world.node(name, cpu=cpu, gpu=gpu, pods=6)

    @rule(name=node_names)
    def lose_a_node(self, name):
        if self.world.nodes.pop(name, None):
            self.world.delete(kinds.NODE, name)
            for key, pod in list(self.world.pods.items()):
                if pod["spec"].get("nodeName") == name:
                    self.world.delete(kinds.POD, key)

    @rule(
        name=st.sampled_from(sorted(PARENTS)),
        weight=st.integers(1, 4),
        capability=amounts,
        deserved=amounts,
        guarantee=st.just({}) | amounts,
    )
    def edit_a_queue(self, name, guarantee, **spec):
        self.world.queue(name, parent=PARENTS[name], guarantee={"resource": guarantee}, **spec)

    @rule()
    def restart_the_scheduler(self):
        self.world.restart()

    @invariant()
    def the_tallies_match_the_pods(self):
        world = self.world
        world.settle()
        use = world.use(filter(takes_room, world.pods.values()))
        for name, queue in world.cluster.queues.by_name.items():
            assert +Counter(queue.allocated) == Counter(use.get(name, {}))
        for name, node in world.cluster.nodes.by_name.items():
            used = {each: column[node.index] for each, column in world.cluster.nodes.used.items()}
            assert +Counter(used) == Counter(use.get(name, {}))

    @invariant()
    def every_waiting_pod_has_a_reason(self):
        self.world.settle()
        assert all(gang.wait for gang in self.world.cluster.gangs.values() if gang.waiting)

    def teardown(self):
        """Every gang that can fit starts in the end, and nothing is left on the books."""
        if not hasattr(self, "world"):
            return
        world = self.world
        guaranteed = any(
            spec.get("guarantee", {}).get("resource") for spec in world.queues.values()
        )
        world.advance(100_000)
        for name, (size, pod, queue) in self.one_shape.items():
            started = any(each["spec"].get("nodeName") for each in world.members(name))
            untouched = len(world.members(name)) >= size or not world.is_admitted(name)
            if untouched and not started and not guaranteed:
                assert not self._could_fit(size, pod, queue), world.wait(name)
        for key in list(world.groups):
            world.remove(key)
        world.settle()
        root = world.cluster.queues.root
        assert not any((*root.allocated.values(), *root.claimed.values(), *root.queued.values()))
        assert not (world.cluster.gangs or world.cluster.holds.by_gang or world.cluster.running)

    def _could_fit(self, size, pod, queue):
        need = {"cpu": pod["cpu"] * 1000, GPU: pod["gpu"], "pods": 1}
        need = {name: amount for name, amount in need.items() if amount}
        slots = (
            min(node.get(r, 0) // n for r, n in need.items()) for node in self.world.nodes.values()
        )
        caps = (
            self.world.queues.get(name, {}).get("capability") for name in (queue, PARENTS[queue])
        )
        allowed = (need.get(r, 0) * size <= n for cap in caps for r, n in amounts_of(cap).items())
        return sum(slots) >= size and all(allowed)


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(max_examples=150, stateful_step_count=40)
