"""The histories of networks and of devices, with caps for node groups and NamespaceQueues."""

import json
import math
from collections import Counter

from maar.api import keys, kinds
from maar.api.autoscaling import GROUP_LABEL
from maar.api.times import format_time
from maar.scheduler import decisions
from tests.support import objects
from tests.support.audited_world import is_live, requests, takes_room
from tests.support.device_histories import AuditedDeviceWorld, DeviceHistory
from tests.support.network_histories import NetworkHistory, NetworkWorld
from tests.support.world import START, World

GROUPS = ("a100", "h100")


def with_group_caps(queue, caps):
    queue["metadata"].setdefault("annotations", {})[keys.NODE_GROUP_LIMITS] = json.dumps(caps)
    return queue


class _GroupAudit(World):
    """Checks from the objects alone that no bind and no nomination goes beyond a group's cap.

    Every node and Queue that is put gets its group or its caps.
    """

    def __init__(self, *arguments, **options):
        self.node_groups, self.group_caps = {}, {}
        super().__init__(*arguments, **options)

    def put(self, kind, body):
        name = body["metadata"]["name"]
        if kind is kinds.NODE:
            # Nodes are in each group and in none, whatever their racks.
            group = self.node_groups.setdefault(name, (*GROUPS, *GROUPS, "")[ord(name[-1]) % 5])
            labels = body["metadata"]["labels"]
            labels.pop(GROUP_LABEL, None)
            labels |= {GROUP_LABEL: group} if group else {}
        elif kind is kinds.QUEUE:
            with_group_caps(body, self.group_caps.get(name, {}))
        return super().put(kind, body)

    def put_again(self, kind, name):
        if body := self._others.get((kind, name)):
            self.put(kind, body)

    def apply(self, decision):
        if isinstance(decision, decisions.Placed):
            before = self._by_group()
            super().apply(decision)
            self._check_growth(before, self._by_group())
        else:
            super().apply(decision)

    def _by_group(self, pods=None):
        used, pods = Counter(), pods or list(filter(takes_room, self.pods.values()))
        for group in GROUPS:
            inside = [each for each in pods if self.node_groups[each["spec"]["nodeName"]] == group]
            used.update({(*key, group): amount for key, amount in self.held(inside).items()})
        return used

    def _check_growth(self, before, after):
        for queue, name, group in after - before:
            cap = self.group_caps.get(queue, {}).get(group, {}).get(name, math.inf)
            assert after[queue, name, group] <= cap, (queue, name, group)


class _CappedNetworkWorld(_GroupAudit, NetworkWorld):
    """Some gangs of each Queue go through its NamespaceQueues, which have caps of their own."""

    def __init__(self, settings, random):
        self._random = random
        super().__init__(settings)

    def put(self, kind, body):
        if kind is kinds.QUEUE:
            body["spec"]["allowedNamespaces"] = ["*"]
        elif kind is kinds.NAMESPACE_QUEUE:
            self.queues[f"namespace/{body['metadata']['name']}"] = body["spec"] | {
                "parent": f"namespace/{body['spec']['parent']}".removeprefix("namespace/cluster/")
            }
        return super().put(kind, body)

    def _submit(self, name, tasks, minimum, spec, *, is_job):
        queue = spec["queue"]
        queue = self._random.choice([queue, f"namespace/{queue}-x", f"namespace/{queue}-y"])
        super()._submit(name, tasks, minimum, spec | {"queue": queue}, is_job=is_job)

    def held(self, pods):
        held = Counter()
        for pod in pods:
            held[self.path(pod)[-2], "cpu"] += requests(pod)["cpu"] / 1000
        return held

    def apply(self, decision):
        if isinstance(decision, decisions.Evicted):
            going = {pod.key for pod in decision.victims}
            staying = [p for key, p in self.pods.items() if is_live(p) and key not in going]
            incoming = [
                self.pods[pod.key] | {"spec": self.pods[pod.key]["spec"] | {"nodeName": node.name}}
                for pod, node, *_ in decision.placements
            ]
            after = self._by_group(staying + incoming)
            self._check_growth(after - self._by_group(incoming) if incoming else after, after)
        super().apply(decision)


class _Edits:
    """Caps and groups change as time passes."""

    def wait(self):
        if self.random.random() < 0.4:
            self.cap_the_groups(self.random.choice(self.queue_names))
        if self.random.random() < 0.2:
            name = self.random.choice(sorted(self.world.node_groups))
            self.world.node_groups[name] = self.random.choice([*GROUPS, ""])
            self.world.put_again(kinds.NODE, name)
        super().wait()

    def cap_the_groups(self, queue):
        capped = (each for each in GROUPS if self.random.random() < 0.85)
        self.world.group_caps[queue] = {each: self.any_cap() for each in capped}
        self.world.put_again(kinds.QUEUE, queue)

    def lift_the_caps(self):
        self.world.group_caps.clear()
        for name in self.queue_names:
            self.world.put_again(kinds.QUEUE, name)


class CappedNetworkHistory(_Edits, NetworkHistory):
    queue_names = "ab"

    def __init__(self, seed):
        super().__init__(seed)
        for name in self.queue_names:
            self.cap_the_groups(name)
            for each in ("top", "x", "y"):
                self._put_namespace_queue(name, each)

    def new_world(self, settings):
        return _CappedNetworkWorld(settings, self.random)

    def any_cap(self):
        return {"cpu": self.random.randint(0, 6)}

    def cap_a_queue(self):
        super().cap_a_queue()
        self._put_namespace_queue(self.random.choice("ab"), self.random.choice(["top", "x", "y"]))

    def check_that_it_comes_to_rest(self):
        """With the caps, and then without, so that every gang that fits the nodes must start."""
        super().check_that_it_comes_to_rest()
        self.lift_the_caps()
        for name in self.queue_names:
            self.world.put(kinds.QUEUE, _as_old(objects.queue(name, deserved={"cpu": 8})))
            for each in ("top", "x", "y"):
                self._put_namespace_queue(name, each, is_limited=False)
        super().check_that_it_comes_to_rest()

    def _put_namespace_queue(self, queue, name, *, is_limited=True):
        between, choice = self.random.randint, self.random.choice
        spec = {"parent": f"cluster/{queue}" if name == "top" else f"{queue}-top"}
        if is_limited:
            spec["capability"] = choice([{}, {"cpu": between(4, 10)}])
            spec["deserved"] = choice([{}, {"cpu": between(1, 4)}])
            spec["guarantee"] = {"resource": choice([{}, {}, spec["deserved"]])}
            spec["priority"] = between(0, 1)
            spec["dequeueStrategy"] = choice(["traverse", "traverse", "fifo"])
        body = objects.namespace_queue(f"{queue}-{name}", **spec)
        self.world.put(kinds.NAMESPACE_QUEUE, _as_old(body))


class _CappedDeviceWorld(_GroupAudit, AuditedDeviceWorld):
    pass


class CappedDeviceHistory(_Edits, DeviceHistory):
    queue_names = "abc"

    def __init__(self, seed, **options):
        super().__init__(seed, **options)
        for name in self.queue_names:
            self.cap_the_groups(name)

    def new_world(self, settings):
        return _CappedDeviceWorld(policy=settings)

    def any_cap(self):
        return {self.resource: self.random.randint(0, 4) * self.unit}

    def check_that_all_that_fit_start(self):
        self.lift_the_caps()
        super().check_that_all_that_fit_start()


def _as_old(body):
    """A queue's age breaks ties, so an edit must keep it."""
    body["metadata"]["creationTimestamp"] = format_time(START)
    return body
