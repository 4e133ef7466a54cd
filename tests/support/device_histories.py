"""Random things happen to a small cluster with claims or cards. A seed replays it."""

import math
import random
from collections import Counter

from maar.api import cards, keys, kinds
from maar.api.quantity import amounts_of
from maar.scheduler import decisions
from maar.scheduler.devices.cards.manager import Cards
from maar.scheduler.devices.claims.manager import Claims
from tests.support import devices
from tests.support.audited_world import is_live, takes_room
from tests.support.devices import DRIVER, GPUS, DeviceWorld, device, exactly, resource_slice
from tests.support.histories import EVICTIONS, IMPATIENT, TREE, WHOLE
from tests.support.load import JOB, shuffling
from tests.support.objects import GPU
from tests.support.world import policy

STEPS = 30
POLICIES = [
    policy(),
    policy(swap=TREE, allocate=IMPATIENT),
    policy(EVICTIONS, gang=WHOLE),
    policy(EVICTIONS, gang=WHOLE, swap=TREE),
    policy().with_preemption(),
    policy(swap=TREE).with_preemption(),
    shuffling(),
]
LARGE = f'device.attributes["{DRIVER}"].large'
ROOT = {"constraints": [{"matchAttribute": f"{DRIVER}/root"}]}
TEMPLATES = {
    "one": ([exactly()], {}),
    "two": ([exactly(2)], {}),
    "large": ([exactly(1, LARGE)], {}),
    "pair": ([exactly(2)], ROOT),
    "either": ([[exactly(2, LARGE), exactly()]], {}),
    "all": ([exactly(None)], {}),
    "share": ([exactly(of="shared", memory="30Gi")], {}),
    "far": ([exactly(of="far")], {}),
}
CARD_MIB = 16000


class AuditedDeviceWorld(DeviceWorld):
    """Checks each decision against the objects alone."""

    def held(self, pods):
        """By queue, what these pods hold of the resources that the histories cap."""
        held, uids = Counter(), {each["metadata"]["uid"]: each for each in pods}
        for claim in self.stored(kinds.RESOURCE_CLAIM).values():
            status = claim.get("status", {})
            users = [uids[c["uid"]] for c in status.get("reservedFor", ()) if c["uid"] in uids]
            for each in status["allocation"]["devices"]["results"] if users else ():
                held[self.queue_of(users[0]), GPUS] += each["driver"] == DRIVER
        for pod in pods:
            if told := pod["metadata"]["annotations"].get(cards.IDS):
                shares = (each for container in cards.parse_shares(told) for each in container)
                held[self.queue_of(pod), cards.VGPU_MEMORY] += sum(s.memory_mib for s in shares)
        return +held

    def queue_of(self, pod):
        name = pod["metadata"]["annotations"][keys.GROUP_NAME]
        return self.groups[f"default/{name}"]["spec"]["queue"]

    def caps(self, queue):
        return amounts_of(self.stored(kinds.QUEUE)[queue]["spec"].get("capability"))

    def is_whole(self, gang):
        pods = self.members(gang)
        live = sum(bool(is_live(each)) for each in pods)
        done = sum(each.get("status", {}).get("phase") == "Succeeded" for each in pods)
        return not live or live + done >= self.groups[gang]["spec"]["minMember"]

    def apply(self, decision):
        if isinstance(decision, decisions.Placed):
            before = self.held(list(filter(takes_room, self.pods.values())))
            super().apply(decision)
            after = self.held(list(filter(takes_room, self.pods.values())))
            for queue, name in after - before:
                assert after[queue, name] <= self.caps(queue).get(name, math.inf)
            assert self.is_whole(decision.gang.key)
        elif isinstance(decision, decisions.Evicted):
            going = {pod.key for pod in decision.victims}
            gangs = {pod.gang.key for pod in decision.victims}
            self._check_victims(decision, going)
            were_whole = list(filter(self.is_whole, gangs))
            super().apply(decision)
            assert all(map(self.is_whole, were_whole))
        else:
            super().apply(decision)

    def _check_victims(self, decision, going):
        """Nobody who stays holds a whole device that the gang is to get."""
        staying = {
            p["metadata"]["uid"] for k, p in self.pods.items() if is_live(p) and k not in going
        }
        planned = {
            result.device: each.holder
            for placement in decision.placements
            for each in placement.devices
            for result in getattr(each, "results", ())
            if result.consumed is None
        }
        for key, claim in self.stored(kinds.RESOURCE_CLAIM).items():
            status = claim.get("status", {})
            if any(each["uid"] in staying for each in status.get("reservedFor", ())):
                for each in status["allocation"]["devices"]["results"]:
                    assert planned.get("{driver}/{pool}/{device}".format(**each), key) == key


class DeviceHistory:
    def __init__(self, seed, *, restarts=True):
        self.restart = (lambda: self.world.restart()) if restarts else (lambda: None)
        # A new scheduler gives an overdue claim controller its full time again.
        self._is_controller_timely = not restarts
        self.random = random.Random(seed)
        self.has_cards = self.random.random() < 0.3
        self.resource, self.unit = (cards.VGPU_MEMORY, CARD_MIB) if self.has_cards else (GPUS, 1)
        self.world = world = self.new_world(POLICIES[seed % len(POLICIES)])
        world.grace_seconds = self.random.choice([0, 5])
        world.deallocates = self.random.random() < 0.5
        self.submitted = 0
        self.simple = {}
        """By name, the size, the devices a pod, and the queue of gangs that any device suits."""
        self.sizes = {}
        self.put_classes()
        for name, (requests, rules) in TEMPLATES.items():
            world.template(name, *requests, **rules)
        far = resource_slice(None, 2, pool="far", driver="far", allNodes=True)
        world.put(kinds.RESOURCE_SLICE, far)
        for name in "abc":
            world.queue(name, deserved={self.resource: 3 * self.unit})
        for name in "wx":
            self.put_node(name)

    def new_world(self, settings):
        return AuditedDeviceWorld(policy=settings)

    def play(self, at_rest=lambda world: None):
        weights = {
            self.submit: 10,
            self.wait: 4,
            self.world.deallocate: 3,
            self.end_a_pod: 2,
            self.cancel: 1,
            lambda: self.put_node(self.random.choice("wxyz")): 2,
            self.lose_a_node: 0.5,
            self.lose_a_slice: 0.5,
            self.edit_the_class: 0.7,
            self.edit_a_queue: 1.5,
            self.restart: 0.5,
        }
        for event in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            event()
            if self.random.random() < 0.8:
                self.check_the_tallies()
                self.check_that_no_hint_was_missed()
                at_rest(self.world)
        self.check_that_all_that_fit_start()
        self.check_that_nothing_is_left()
        return Counter(type(each) for each in self.world.decisions)

    def put_classes(self):
        self.world.put(kinds.DEVICE_CLASS, devices.device_class(extendedResourceName=GPU))
        for name in ("shared", "far"):
            self.world.put(
                kinds.DEVICE_CLASS, devices.device_class(name, f'device.driver == "{name}"')
            )

    def put_node(self, name):
        world, rng = self.world, self.random
        size = self.sizes[name] = rng.randint(1, 4)
        if self.has_cards:
            world.put(kinds.NODE, devices.vgpu_node(name, size, memory=CARD_MIB))
            return
        world.node(name, cpu=64)
        own = [
            device(f"gpu-{n}", attributes={"large": rng.random() < 0.5, "root": n // 2})
            for n in sorted(rng.sample(range(5), size))
        ]
        world.put(kinds.RESOURCE_SLICE, resource_slice(name, own))
        shared = [device("gpu", allowMultipleAllocations=True)]
        world.put(kinds.RESOURCE_SLICE, resource_slice(name, shared, driver="shared"))

    def submit(self):
        rng, self.submitted = self.random, self.submitted + 1
        name, size, spare = f"g{self.submitted}", rng.randint(1, 3), rng.choice([0, 0, 2])
        runs, queue = rng.randint(5, 300), rng.choice("abc")
        group = {"queue": queue, "priority": rng.randint(1, 3), "runs": runs}
        group["estimate"] = rng.choice([None, runs, runs])
        options, number = self._ask(name)
        if rng.random() < 0.25:
            tasks = {"a": (size, options), "b": (1, self._ask(f"{name}b")[0])}
            self.world.mixed(name, tasks, **group)
        else:
            self.world.gang(name, size + spare, minimum=size, group=group, **options)
            self.simple |= {name: (size, number, queue)} if number else {}
        for pod in self.world.members(name):
            metadata = pod["metadata"] | {"ownerReferences": [JOB]}
            self.world.put(kinds.POD, pod | {"metadata": metadata})

    def _ask(self, name):
        """A pod's options, and how many whole devices it takes if any suit it."""
        rng = self.random
        if self.has_cards:
            part = devices.vgpu(memory=rng.choice([4000, 9000]), cores=rng.choice([None, 40]))
            number = rng.randint(1, 2)
            whole = devices.limits(devices.vgpu(number)), number
            return rng.choice([whole, *((devices.limits(*[part] * n), 0) for n in (1, 1, 2))])
        match rng.choice([*TEMPLATES, "one", "two", "extended", "common"]):
            case "extended":
                return {"gpu": 1}, 1
            case "common":
                return self.world.claim(name, exactly(of=rng.choice(["gpu", "far"]))), 0
            case template:
                return devices.from_template(template), {"one": 1, "two": 2}.get(template, 0)

    def wait(self):
        seconds = self.random.randint(1, 90)
        if self._is_controller_timely:
            for _ in range(seconds // 20 + 1):
                self.world.deallocate()
                self.world.advance(20)
        else:
            self.world.advance(seconds)

    def end_a_pod(self):
        if not (live := [key for key, pod in self.world.pods.items() if is_live(pod)]):
            return
        old = self.world.pods[key := self.random.choice(live)]
        if phase := self.random.choice(["Succeeded", "Failed", None, None]):
            self.world.end(key, phase)
            return
        self.world.delete(kinds.POD, key)
        told = old["metadata"]["annotations"]
        kept = {each: told[each] for each in (keys.GROUP_NAME, keys.TASK_NAME) if each in told}
        metadata = {"name": old["metadata"]["name"], "namespace": "default", "annotations": kept}
        spec = {name: value for name, value in old["spec"].items() if name != "nodeName"}
        self.world.put(kinds.POD, {"metadata": metadata, "spec": spec})

    def cancel(self):
        if self.world.groups:
            self.world.remove(key := self.random.choice(sorted(self.world.groups)))
            self.simple.pop(kinds.split_key(key)[1], None)

    def lose_a_node(self):
        """Its slices stay."""
        if (name := self.random.choice("wxyz")) in self.world.stored(kinds.NODE):
            self.sizes.pop(name, None)
            self.world.delete(kinds.NODE, name)
            for key, pod in list(self.world.pods.items()):
                if pod["spec"].get("nodeName") == name:
                    self.world.delete(kinds.POD, key)

    def lose_a_slice(self):
        name = self.random.choice("wxyz")
        if not self.has_cards and self.sizes.pop(name, None):
            self.world.delete(kinds.RESOURCE_SLICE, f"{name}-{DRIVER}")

    def edit_the_class(self):
        """It goes, narrows, or is as at first."""
        self.put_classes()
        match self.random.randrange(4):
            case 0:
                self.world.delete(kinds.DEVICE_CLASS, devices.CLASS)
            case 1:
                narrow = f'device.driver == "{DRIVER}" && {LARGE}'
                body = devices.device_class(devices.CLASS, narrow, extendedResourceName=GPU)
                self.world.put(kinds.DEVICE_CLASS, body)

    def edit_a_queue(self):
        def amounts():
            amount = self.random.randint(1, 6) * self.unit
            return {self.resource: amount} if self.random.random() < 0.6 else {}

        name, weight = self.random.choice("abc"), self.random.randint(1, 4)
        self.world.queue(name, weight=weight, capability=amounts(), deserved=amounts())

    def check_the_tallies(self):
        world = self.world
        world.settle()
        held = world.held(list(filter(takes_room, world.pods.values())))
        for name in "abc":
            assert world.allocated(name).get(self.resource, 0) == held[name, self.resource]
        assert all(gang.diagnosis for gang in world.cache.gangs.values() if gang.waiting)

    def check_that_no_hint_was_missed(self):
        self.world.scheduler.queue.mark_stale()
        self.world.settle(most_stale=math.inf)
        assert self.world.scheduler.placed_by_flush == 0

    def check_that_all_that_fit_start(self):
        world = self.world
        self.put_classes()
        world.deallocates = True
        world.deallocate()
        world.advance(10_000)
        for name, (size, number, queue) in self.simple.items():
            members = world.members(name)
            if len(members) >= size and not any(each["spec"].get("nodeName") for each in members):
                has_room = sum(each // number for each in self.sizes.values()) >= size
                cap = world.caps(queue).get(self.resource, math.inf)
                assert not has_room or size * number * self.unit > cap, world.diagnosis(name)

    def check_that_nothing_is_left(self):
        world = self.world
        for key in list(world.groups):
            world.remove(key)
        for key in world.stored(kinds.RESOURCE_CLAIM):
            world.delete(kinds.RESOURCE_CLAIM, key)
        world.settle()
        cache, inventory = world.cache, world.cache.nodes.inventory
        assert not any((*cache.queues.root.allocated.values(), *cache.queues.root.inqueue.values()))
        assert not (cache.gangs or cache.deallocating or cache.shared.users)
        assert not (cache.tracker(Claims).known.users or cache.tracker(Cards).registry.members)
        for each in (inventory.used, inventory.long_running, inventory.foreign, inventory.reserved):
            assert not (each.devices.holds or each.devices.amounts.any())
            assert not any(column.any() for column in each.values())
        assert cache.nodes.total.get(self.resource, 0) == sum(self.sizes.values()) * self.unit
