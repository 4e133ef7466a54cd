"""Random things happen to a small cluster, and the promises are checked. A seed replays it."""

import math
import random
from collections import Counter
from functools import partial

from maar.api import keys, kinds
from maar.api.quantity import amounts_of
from maar.api.times import format_time
from maar.scheduler.cache.durations import expected_end
from tests.support.audited_world import AuditedWorld, is_live, takes_room, works
from tests.support.objects import GPU
from tests.support.pod_statuses import CANNOT_START, LOST
from tests.support.world import policy

STEPS = 60
EVICTIONS = "enqueue, allocate, backfill, preempt, reclaim"
WHOLE = {"enablePreemptable": False, "enableReclaimable": False}
TREE = {"proportion": "capacity"}
IMPATIENT = {"repair.timeout": "20s", "reservation.timeout": "40s"}
POLICIES = [
    policy(),
    policy(swap=TREE, allocate=IMPATIENT),
    policy(EVICTIONS),
    policy(EVICTIONS, gang=WHOLE, allocate=IMPATIENT),
    policy(EVICTIONS, gang=WHOLE, swap=TREE),
]
PARENTS = {"org": "root", "a": "org", "b": "org", "c": "root"}


class History:
    def __init__(self, seed, *, restarts=True):
        self.restart = (lambda: self.world.restart()) if restarts else (lambda: None)
        self.random = random.Random(seed)
        self.world = AuditedWorld(POLICIES[seed % len(POLICIES)])
        self.world.grace_seconds = self.random.choice([0, 5])
        self.has_guarantees = self.random.random() < 0.3
        self.submitted = 0
        self.one_shape = {}
        self.last = None
        for name, parent in PARENTS.items():
            self.world.queue(name, parent=parent, deserved={"cpu": 5, GPU: 3})
        for name in "wx":
            self.world.node(name, cpu=8, gpu=4)

    def play(self, at_rest=lambda world: None):
        weights = {
            self.submit: 10,
            self.submit_another: 2,
            self.submit_a_driver: 1,
            self.wait: 5,
            self.end_a_pod: 2,
            self.lose_a_pod: 1,
            self.stick_a_pod: 1,
            self.free_a_pod: 0.5,
            self.scale_up: 0.5,
            self.cancel: 1,
            self.resize_a_node: 1,
            self.lose_a_node: 0.3,
            self.edit_a_queue: 1.5,
            self.restart: 0.5,
        }
        for event in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            event()
            # Otherwise the scheduler meets several changes at once.
            if self.random.random() < 0.8:
                self.check_the_tallies()
                self.check_that_no_hint_was_missed()
                at_rest(self.world)
        self.check_that_all_that_fit_start()
        self.check_that_nothing_is_left()
        return Counter(type(each) for each in self.world.decisions)

    def submit(self):
        between, self.submitted = self.random.randint, self.submitted + 1
        name, size, spare = f"g{self.submitted}", between(1, 4), self.random.choice([0, 0, 2])
        pod, other = ({"cpu": between(0, 3), "gpu": between(0, 2)} for _ in range(2))
        runs, queue = between(5, 200), self.random.choice("abc")
        estimate = self.random.choice([None, runs, runs, between(5, 200)])
        group = {"queue": queue, "priority": between(1, 3), "runs": runs, "estimate": estimate}
        if self.random.random() < 0.3:
            tasks = {"a": (size, pod), "b": (spare + 1, other)}
            self.world.mixed(name, tasks, minimum=size + 1, **group)
        else:
            submit = self.random.choice([self.world.job, self.world.gang])
            self.last = (
                partial(submit, size=size + spare, minimum=size, **pod),
                group,
                (size, pod, queue),
            )
            self._submit_last(name, estimate)

    def submit_another(self):
        """It is like the last of one shape, apart from its estimate."""
        if self.last:
            self.submitted += 1
            self._submit_last(f"g{self.submitted}", self.random.choice([None, 5, 200]))

    def submit_a_driver(self):
        """It declares more than its pods ask for, and the rest never comes."""
        self.submitted += 1
        group = {"queue": self.random.choice("abc"), "runs": self.random.randint(5, 2000)}
        group["minResources"] = {"cpu": self.random.randint(2, 6)}
        self.world.job(f"g{self.submitted}", 2, minimum=1, group=group)

    def _submit_last(self, name, estimate):
        submit, group, self.one_shape[name] = self.last
        submit(name, group=group | {"estimate": estimate})

    def wait(self):
        self.world.advance(self.random.randint(1, 60))

    def end_a_pod(self):
        if not (live := [key for key, pod in self.world.pods.items() if is_live(pod)]):
            return
        key, phase = self.random.choice(live), self.random.choice(["Succeeded", "Failed", None])
        old = self.world.pods[key]
        if phase:
            self.world.end(key, phase)
        else:
            self.world.delete(kinds.POD, key)
            self._replace(old, old["metadata"]["name"])

    def lose_a_pod(self):
        """It lingers, beside a replacement with a new name."""
        if pod := self._any_pod(works):
            self.world.report(kinds.key_of(pod), LOST[self.random.choice(sorted(LOST))])
            self._replace(pod, f"{pod['metadata']['name']}x")

    def stick_a_pod(self):
        if pod := self._any_pod(works):
            how = self.random.choice([*sorted(CANNOT_START), None, None, None])
            self.world.report(kinds.key_of(pod), CANNOT_START.get(how, {"phase": "Running"}))
            if how is None:
                deleted = pod["metadata"] | {"deletionTimestamp": format_time(self.world.now)}
                self.world.put(kinds.POD, pod | {"metadata": deleted})

    def free_a_pod(self):
        if pod := self._any_pod(lambda each: takes_room(each) and not works(each)):
            self.world.delete(kinds.POD, kinds.key_of(pod))
            self._replace(pod, pod["metadata"]["name"])

    def scale_up(self):
        """A running gang gets one more pod, and needs all of them."""
        if pod := self._any_pod(works):
            name = pod["metadata"]["annotations"][keys.GROUP_NAME]
            group, size = self.world.groups[f"default/{name}"], len(self.world.members(name)) + 1
            self.world.put(kinds.POD_GROUP, group | {"spec": group["spec"] | {"minMember": size}})
            self._replace(pod, f"{name}-more-{size}")
            self.one_shape.pop(name, None)

    def _any_pod(self, test):
        pods = list(filter(test, self.world.pods.values()))
        return self.random.choice(pods) if pods else None

    def _replace(self, old, name):
        own = ("uid", "deletionTimestamp")
        metadata = {k: v for k, v in old["metadata"].items() if k not in own} | {"name": name}
        spec = {k: v for k, v in old["spec"].items() if k != "nodeName"}
        self.world.put(kinds.POD, {"metadata": metadata, "spec": spec})

    def cancel(self):
        if self.world.groups:
            key = self.random.choice(sorted(self.world.groups))
            self.world.remove(key)
            self.one_shape.pop(kinds.split_key(key)[1], None)

    def resize_a_node(self):
        between = self.random.randint
        self.world.node(self.random.choice("wxyz"), cpu=between(1, 8), gpu=between(0, 4), pods=6)

    def lose_a_node(self):
        if self.world.nodes.pop(name := self.random.choice("wxyz"), None):
            self.world.delete(kinds.NODE, name)
            for key, pod in list(self.world.pods.items()):
                if pod["spec"].get("nodeName") == name:
                    self.world.delete(kinds.POD, key)

    def edit_a_queue(self):
        def amounts():
            names = self.random.sample(["cpu", GPU], self.random.randint(0, 2))
            return {name: self.random.randint(1, 10) for name in names}

        name = self.random.choice(sorted(PARENTS))
        self.world.queue(
            name,
            parent=PARENTS[name],
            weight=self.random.randint(1, 4),
            capability=amounts(),
            deserved=amounts(),
            guarantee={"resource": amounts() if self.has_guarantees else {}},
        )

    def check_the_tallies(self):
        world, nodes = self.world, self.world.cache.nodes
        world.settle()
        use = world.use(filter(takes_room, world.pods.values()))
        for name, queue in world.cache.queues.by_name.items():
            assert +Counter(queue.allocated) == Counter(use.get(name, {}))
        running = world.cache.running
        indexed = {
            (queue, priority, gang)
            for queue, levels in running.by_queue.items()
            for priority, gangs in levels.items()
            for gang in gangs
        }
        assert indexed == {(gang.queue, gang.priority, gang) for gang in running}
        timed = {gang for gang in running if expected_end(gang) < math.inf}
        assert {gang for _, _, gang in running.by_end} == timed
        for name, node in nodes.by_name.items():
            used = {each: column[node.index] for each, column in nodes.used.items()}
            assert +Counter(used) == Counter(use.get(name, {}))
        for gang in world.cache.gangs.values():
            assert gang.working == sum(map(works, world.members(gang.key)))
        assert all(gang.diagnosis for gang in world.cache.gangs.values() if gang.waiting)

    def check_that_no_hint_was_missed(self):
        """Whatever could help a gang has made it active, so trying all of them places nothing."""
        self.world.scheduler.queue.mark_stale()
        self.world.settle(most_stale=math.inf)
        assert self.world.scheduler.placed_by_flush == 0

    def check_that_all_that_fit_start(self):
        world = self.world
        world.advance(100_000)
        self.check_that_no_stuck_pod_keeps_others_and_then_free_them()
        for name, (size, pod, queue) in self.one_shape.items():
            members = world.members(name)
            started = any(each["spec"].get("nodeName") for each in members)
            complete = len(members) >= size or not world.is_admitted(name)
            if complete and not started:
                assert not self._could_fit(size, pod, queue), (name, world.diagnosis(name))

    def check_that_no_stuck_pod_keeps_others_and_then_free_them(self):
        world = self.world
        for key, pod in list(world.pods.items()):
            if takes_room(pod) and not works(pod):
                assert world.is_whole(f"default/{pod['metadata']['annotations'][keys.GROUP_NAME]}")
                assert key in world.cache.pods[key].gang.stuck
        for key, pod in list(world.pods.items()):
            if takes_room(pod) and not works(pod):
                world.delete(kinds.POD, key)
        world.advance(100_000)

    def check_that_nothing_is_left(self):
        world, cache = self.world, self.world.cache
        for key in list(world.groups):
            world.remove(key)
        world.settle()
        root = cache.queues.root
        assert not any(
            (*root.allocated.values(), *root.inqueue.values(), *root.unschedulable.values())
        )
        assert not (cache.gangs or cache.reservations.by_gang or cache.running or cache.leaving)
        assert cache.stuck.deadlines.next == math.inf
        assert not any(column.any() for column in cache.nodes.reserved.values())

    def _could_fit(self, size, pod, queue):
        need = {"cpu": pod["cpu"] * 1000, GPU: pod["gpu"], "pods": 1}
        need = {name: amount for name, amount in need.items() if amount}
        nodes, queues = self.world.nodes.values(), self.world.queues
        slots = (min(node.get(name, 0) // n for name, n in need.items()) for node in nodes)
        caps = (queues.get(name, {}).get("capability") for name in (queue, PARENTS[queue]))
        allowed = (need.get(r, 0) * size <= n for cap in caps for r, n in amounts_of(cap).items())
        return sum(slots) >= size and all(allowed) and self._is_unguaranteed(size, need, queue)

    def _is_unguaranteed(self, size, need, queue):
        """Whether it fits even if all other queues' guarantees are set aside in full."""
        world, path = self.world, (queue, PARENTS[queue])
        others = [spec for name, spec in world.queues.items() if name not in path]
        guarantees = [amounts_of(spec.get("guarantee", {}).get("resource")) for spec in others]
        cap = amounts_of(world.queues.get(path[1], {}).get("capability"))
        for name, amount in need.items():
            total = sum(node.get(name, 0) for node in world.nodes.values())
            aside = sum(each.get(name, 0) for each in guarantees)
            if amount * size + aside > min(total, cap.get(name, total)):
                return False
        return True


def restart(world):
    """Checks that the new scheduler decides nothing and writes nothing."""
    world.write_status()
    before = list(world.log)
    world.restart()
    assert (world.write_status(), world.log) == ([], before)
