"""Follows every pod and claim, past the proxies, and notes what must never happen."""

import asyncio
import json
import time
from collections import Counter
from contextlib import aclosing
from dataclasses import dataclass

from maar.api import cards, keys, kinds
from maar.api.quantity import parse_quantity
from maar.kube.errors import ApiError
from maar.pods.evictions import EvictionReason, mark_in
from tests.support.claims import consumers_of, devices_of, held_twice

_IDLE_SECONDS = 120
_SPLIT_SECONDS = 180


@dataclass(frozen=True)
class Member:
    uid: str
    key: str
    job: str
    attempt: str
    version: str
    queue: str
    priority: int
    partition: str | None
    node: str | None
    takes: dict[tuple[str, str], int]
    """By a node, card or queue, and a resource of it."""
    phase: str
    protected: bool
    nominated: bool
    leaving: bool
    evicted: bool
    released: bool
    lost: bool
    stuck: bool
    deadline: str
    bound_at: str

    @classmethod
    def of(cls, pod):
        metadata, spec = pod["metadata"], pod["spec"]
        scheduled = (c for c in pod["status"].get("conditions", ()) if c["type"] == "PodScheduled")
        labels = metadata["labels"]
        return cls(
            uid=metadata["uid"],
            key=kinds.key_of(pod),
            job=labels[keys.JOB_NAME],
            attempt=metadata["annotations"][keys.JOB_RETRY_COUNT],
            version=metadata["annotations"][keys.JOB_VERSION],
            queue=labels[keys.JOB_QUEUE],
            priority=spec.get("priority", 0),
            partition=labels.get(keys.PARTITION_ID),
            node=spec.get("nodeName"),
            takes=_takings(pod),
            phase=pod["status"]["phase"],
            protected=metadata["annotations"].get(keys.PREEMPTABLE) == "false",
            nominated=bool(pod["status"].get("nominatedNodeName")),
            leaving="deletionTimestamp" in metadata,
            evicted=_is_evicted(pod),
            released=keys.RELEASED in metadata["annotations"],
            lost=metadata["annotations"].get(keys.SIMULATED_FAILURE) == "Evicted",
            stuck=metadata["annotations"].get(keys.SIMULATED_FAILURE) == "ErrImagePull",
            deadline=metadata["annotations"].get(keys.DEADLINE, ""),
            bound_at=next((each.get("lastTransitionTime", "") for each in scheduled), ""),
        )

    @property
    def takes_room(self):
        return bool(self.node) and self.phase in ("Pending", "Running")

    @property
    def holds_its_place(self):
        return bool(self.node) and not (self.leaving or self.lost or self.stuck)


def _takings(pod):
    metadata, spec = pod["metadata"], pod["spec"]
    requests = spec["containers"][0]["resources"].get("requests", {})
    takes = {(spec.get("nodeName"), name): parse_quantity(n) for name, n in requests.items()}
    takes[metadata["labels"][keys.JOB_QUEUE], "pods"] = 1
    for share in cards.parse_shares(metadata["annotations"].get(cards.IDS, ""))[0]:
        takes[share.uuid, "MiB"] = share.memory_mib
    return takes


def _is_evicted(pod):
    """By the API server's word, or deleted with the scheduler's mark on it."""
    reasons = [each.get("reason") for each in pod["status"].get("conditions", ())]
    mark = mark_in(pod["metadata"]["annotations"])
    is_marked = mark is not None and mark.reason is EvictionReason.PREEMPTED
    is_leaving = "deletionTimestamp" in pod["metadata"] and pod["status"]["phase"] != "Succeeded"
    return is_leaving and (is_marked or "EvictionByEvictionAPI" in reasons)


class Referee:
    def __init__(self, namespace):
        self.faults = []
        self.capacity = {}
        """By the same keys as `Member.takes`."""
        self.racks = {}
        """By node. Each partition requires one rack."""
        self.reclaims = set()
        """Pairs of a queue, and one that is over its share when the first lacks room."""
        self.victims = Counter()
        """By Job, its pods that were evicted."""
        self.released = Counter()
        """Likewise."""
        self.longest_split_seconds = 0
        self.members = {}
        """By UID. Other threads read it, so it is replaced and never changed."""
        self.claims = {}
        """Those that have devices, likewise."""
        self.binds = self.allocations = 0
        self.deadlines = {}
        """By Job, the last that its pods were given."""
        self.maintenance = None
        """The spec of a NodeReservation of one node."""
        self._namespace = namespace
        self._last = {}
        """The last pod of each name, in each attempt of its Job."""
        self._idle_since = {}
        self._split_since = {}
        self._nominated = set()
        """The Jobs that room was made for."""

    async def follow(self, client):
        await follow(client, kinds.POD, self._namespace, self.listed, self.changed)

    async def follow_claims(self, client):
        await follow(
            client, kinds.RESOURCE_CLAIM, self._namespace, self.claims_listed, self.claim_changed
        )

    def claims_listed(self, claims):
        known = self.claims
        self.claims = {each["metadata"]["uid"]: each for each in claims if devices_of(each)}
        self.allocations += len(self.claims.keys() - known.keys())
        self.faults += [f"held twice: {device}" for device in held_twice(claims)]

    def claim_changed(self, claim, *, deleted=False):
        others = [each for uid, each in self.claims.items() if uid != claim["metadata"]["uid"]]
        self.claims_listed(others if deleted else [*others, claim])

    def judge_idle_claims(self, now=None):
        """A claim has devices a little before its pod is bound, and a little after its end."""
        now = time.monotonic() if now is None else now
        users = {uid for uid, member in self.members.items() if member.takes_room}
        idle = {k: v for k, v in self.claims.items() if users.isdisjoint(consumers_of(v))}
        self._idle_since = {uid: self._idle_since.get(uid, now) for uid in idle}
        for uid, since in self._idle_since.items():
            if now - since > _IDLE_SECONDS:
                self.faults.append(f"held by nobody: {devices_of(idle[uid])}")

    def listed(self, pods):
        self.members = {member.uid: member for member in map(Member.of, pods)}
        for member in self.members.values():
            self._judge(member)

    def changed(self, pod, *, deleted=False):
        member = Member.of(pod)
        others = {uid: each for uid, each in self.members.items() if uid != member.uid}
        self.members = others if deleted else others | {member.uid: member}
        self._judge(member)

    def members_of(self, job):
        return [each for each in self.members.values() if each.job == job]

    def judge_split(self, job, size, now=None):
        """Returns whether the gang is split now, as it may be for a while."""
        now = time.monotonic() if now is None else now
        count = sum(each.holds_its_place for each in self.members_of(job))
        if count in (0, size):
            self._split_since.pop(job, None)
            return False
        seconds = now - self._split_since.setdefault(job, now)
        self.longest_split_seconds = max(self.longest_split_seconds, seconds)
        if seconds > _SPLIT_SECONDS:
            self.faults.append(f"split: {job} holds {count} of {size} places")
        return True

    def judge_victims_retries(self, job, retries):
        """A pod that is released while no operator watches counts as deleted by a user."""
        if retries and not self.released[job]:
            self.faults.append(f"charged: {job} was only evicted, and spent {retries} retries")

    def _judge(self, member):
        last = self._last.get((member.key, member.attempt))
        self._last[member.key, member.attempt] = member
        if last and last.uid != member.uid:
            self._judge_replacement(last, member)
            last = None
        if member.nominated:
            self._nominated.add(member.job)
        if member.released and not (last and last.released):
            self.released[member.job] += 1
        if member.evicted and not (last and last.evicted):
            self.victims[member.job] += 1
            self._judge_eviction(member)
        if member.node and not (last and last.node):
            self.binds += 1
            self._judge_times(member)
            self._judge_room(member)
            self._judge_topology(member)

    def _judge_replacement(self, last, member):
        # A policy may answer an eviction with a restart, which is no new attempt.
        is_restarted = member.job in self.victims and last.version != member.version
        if not (last.released or last.lost or last.evicted or is_restarted):
            self.faults.append(f"duplicated: {member.key} was made again, after {last}")

    def _judge_eviction(self, victim):
        def outranks(rival):
            if rival.queue == victim.queue:
                return rival.priority > victim.priority
            return (rival.queue, victim.queue) in self.reclaims

        rivals = (each for each in self.members.values() if each.job in self._nominated)
        if victim.protected:
            self.faults.append(f"protected: {victim.key} was evicted")
        elif not any(map(outranks, rivals)):
            self.faults.append(f"not outranked: {victim.key} was evicted")

    def _judge_room(self, member):
        holders = [each for each in self.members.values() if each.takes_room]
        for key in member.takes.keys() & self.capacity.keys():
            if (used := sum(each.takes.get(key, 0) for each in holders)) > self.capacity[key]:
                self.faults.append(f"overfilled: {key[0]} has {used} {key[1]} bound")

    def _judge_topology(self, member):
        if member.partition is None:
            return
        peers = (each for each in self.members_of(member.job) if each.partition == member.partition)
        staying = (each for each in peers if each.holds_its_place and not each.released)
        if len(racks := {self.racks[each.node] for each in staying}) > 1:
            self.faults.append(f"scattered: the partition of {member.key} spans {sorted(racks)}")

    def _judge_times(self, member):
        if member.deadline:
            self.deadlines[member.job] = member.deadline
        spec = self.maintenance
        is_reserved = spec and member.node in spec["nodeSelector"].values()
        if is_reserved and spec["start"] <= member.bound_at < spec["end"]:
            self.faults.append(f"under maintenance: {member.node} got {member.key}")


async def follow(client, kind, namespace, listed, changed):
    query = {"fieldSelector": f"metadata.namespace={namespace}"}
    while True:
        try:
            pages = [page async for page in client.pages(kind, **query)]
            listed([json.loads(bytes(each)) for page in pages for each in page.items or ()])
            version = pages[-1].metadata.version
            await _watch(client, kind, changed, resourceVersion=version, **query)
        except ApiError:
            await asyncio.sleep(0.1)


async def _watch(client, kind, changed, **query):
    async with aclosing(client.watch(kind, quiet_seconds=60, **query)) as stream:
        async for lines in stream:
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":
                    return
                changed(event["object"], deleted=event["type"] == "DELETED")
