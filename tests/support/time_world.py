"""Builders for time limits and NodeReservations, and histories that have both."""

import math

from maar.api import keys, kinds
from maar.api.times import format_time, parse_duration, parse_time
from maar.scheduler import decisions
from tests.support import objects
from tests.support.audited_world import is_live
from tests.support.histories import PARENTS, History

HOUR = 3600


def limit(text, **group):
    """The `group` of a gang in a World."""
    return {"annotations": {keys.TIME_LIMIT: text}, **group}


def limited_queue(name, *, default=None, most=None, **spec):
    body, given = objects.queue(name, **spec), {keys.DEFAULT_TIME_LIMIT: default}
    given[keys.MAX_TIME_LIMIT] = most
    body["metadata"]["annotations"] = {key: text for key, text in given.items() if text}
    return body


def node_reservation(name, start, end, selector=None, **spec):
    times = {"start": format_time(start), "end": format_time(end)}
    return {"metadata": {"name": name}, "spec": {"nodeSelector": selector or {}, **times, **spec}}


def reserve(world, start, end, selector=None, *, name="work", **spec):
    """In seconds from now."""
    body = node_reservation(name, world.now + start, world.now + end, selector, **spec)
    world.put(kinds.NODE_RESERVATION, body)


def annotate(world, kind, name, changes):
    body = (world.pods if kind is kinds.POD else world.groups)[f"default/{name}"]
    merged = body["metadata"]["annotations"] | changes
    annotations = {key: text for key, text in merged.items() if text is not None}
    world.put(kind, body | {"metadata": body["metadata"] | {"annotations": annotations}})


class TimedHistory(History):
    """Gangs have limits and edit them, and nodes are reserved. It checks from the objects alone."""

    def __init__(self, seed, *, restarts=True):
        super().__init__(seed, restarts=restarts)
        self.reservations = {}
        self._bind, self.world.bind = self.world.bind, self._checked_bind
        self._release, self.world.release = self.world.release, self._checked_release

    def submit(self):
        super().submit()
        if self.random.random() < 0.5:
            self._set_limit(f"g{self.submitted}")

    def cancel(self):
        if self.world.groups:
            self._set_limit(kinds.split_key(self.random.choice(sorted(self.world.groups)))[1])

    def wait(self):
        between, now = self.random.randint, self.world.now
        if self.random.random() < 0.4:
            name, start = self.random.choice(["r1", "r2"]), math.ceil(now) + between(-10, 150)
            self.reservations[name] = node_reservation(
                name,
                start,
                start + between(20, 200),
                self.random.choice([{}, *({"kubernetes.io/hostname": each} for each in "wx")]),
                queues=self.random.choice([[], [], ["org"], ["c"]]),
                leadTime=f"{between(0, 100)}s",
                evict=self.random.random() < 0.5,
            )
            self.world.put(kinds.NODE_RESERVATION, self.reservations[name])
        super().wait()

    def check_the_tallies(self):
        super().check_the_tallies()
        now = self.world.now
        for pod in filter(is_live, self.world.pods.values()):
            assert now < _deadline(pod)
            for spec in self._against(pod, pod["spec"]["nodeName"]):
                assert not (spec["evict"] and parse_time(spec["start"]) <= now)

    def _set_limit(self, name):
        text = self.random.choice([None, "10s", "45s", "2m"])
        annotate(self.world, kinds.POD_GROUP, name, {keys.TIME_LIMIT: text})

    def _replace(self, old, name):
        own = {k: v for k, v in old["metadata"]["annotations"].items() if k != keys.DEADLINE}
        super()._replace(old | {"metadata": old["metadata"] | {"annotations": own}}, name)

    def _group_of(self, pod):
        return self.world.groups[f"default/{pod['metadata']['annotations'][keys.GROUP_NAME]}"]

    def _against(self, pod, node):
        queue = self._group_of(pod)["spec"]["queue"]
        for spec in (each["spec"] for each in self.reservations.values()):
            is_selected = set(spec["nodeSelector"].values()) <= {node}
            is_guest = {queue, PARENTS[queue]} & set(spec["queues"])
            if is_selected and not is_guest and self.world.now < parse_time(spec["end"]):
                yield spec

    def _checked_bind(self, decision):
        self._bind(decision)
        now = self.world.now
        for pod, node, *_ in decision.placements:
            body = self.world.pods[pod.key]
            estimate = self._group_of(body)["metadata"]["annotations"].get(keys.RUNNING_ESTIMATE)
            end = min(
                _deadline(body) + 30, now + parse_duration(estimate) if estimate else math.inf
            )
            for spec in self._against(body, node.name):
                start = parse_time(spec["start"])
                is_early = now < start - parse_duration(spec["leadTime"])
                assert end <= start + 1 if end < math.inf else is_early

    def _checked_release(self, decision):
        if isinstance(decision, decisions.Expired):
            deadlines = (_deadline(self.world.pods[pod.key]) for pod in decision.pods)
            assert min(deadlines) <= self.world.now
        self._release(decision)


def _deadline(pod):
    text = pod["metadata"]["annotations"].get(keys.DEADLINE)
    return parse_time(text) if text else math.inf
