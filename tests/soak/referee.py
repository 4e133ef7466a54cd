"""Follows every pod and claim, past the proxies, and notes what must never happen."""

import asyncio
import json
import time
from collections import Counter
from contextlib import aclosing
from dataclasses import dataclass

from maar.api import keys, kinds
from maar.kube.errors import ApiError
from tests.support.claims import consumers_of, devices_of, held_twice

_IDLE_SECONDS = 120


@dataclass(frozen=True)
class Member:
    uid: str
    key: str
    job: str
    attempt: str
    node: str | None
    cpus: int
    phase: str
    leaving: bool
    released: bool
    lost: bool
    stuck: bool
    deadline: str
    bound_at: str

    @classmethod
    def of(cls, pod):
        metadata, spec = pod["metadata"], pod["spec"]
        scheduled = (c for c in pod["status"].get("conditions", ()) if c["type"] == "PodScheduled")
        return cls(
            uid=metadata["uid"],
            key=kinds.key_of(pod),
            job=metadata["labels"][keys.JOB_NAME],
            attempt=metadata["annotations"][keys.JOB_RETRY_COUNT],
            node=spec.get("nodeName"),
            cpus=int(spec["containers"][0]["resources"]["requests"]["cpu"]),
            phase=pod["status"]["phase"],
            leaving="deletionTimestamp" in metadata,
            released=keys.RELEASED in metadata["annotations"],
            lost=metadata["annotations"].get(keys.SIMULATED_FAILURE) == "Evicted",
            stuck=metadata["annotations"].get(keys.SIMULATED_FAILURE) == "ErrImagePull",
            deadline=metadata["annotations"].get(keys.DEADLINE, ""),
            bound_at=next((each.get("lastTransitionTime", "") for each in scheduled), ""),
        )

    @property
    def takes_room(self):
        return bool(self.node) and self.phase in ("Pending", "Running")


class Referee:
    def __init__(self, namespace, *, node_cpus):
        self.faults = []
        self.members = {}
        """By UID. Other threads read it, so it is replaced and never changed."""
        self.claims = {}
        """Those that have devices, likewise."""
        self.binds = self.releases = self.allocations = 0
        self.deadlines = {}
        """By Job, the last that its pods were given."""
        self.maintenance = None
        """The spec of a NodeReservation of one node."""
        self._namespace = namespace
        self._node_cpus = node_cpus
        self._last = {}
        """The last pod of each name, in each attempt of its Job."""
        self._idle_since = {}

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

    def _judge(self, member):
        last = self._last.get((member.key, member.attempt))
        self._last[member.key, member.attempt] = member
        if last and last.uid != member.uid:
            self.releases += last.released
            if not (last.released or last.lost):
                self.faults.append(f"duplicated: {member.key} was made again, after {last}")
        if member.node and not (last and last.uid == member.uid and last.node):
            self.binds += 1
            self._judge_times(member)
            used = Counter()
            for each in self.members.values():
                used[each.node] += each.cpus * each.takes_room
            if used[member.node] > self._node_cpus:
                self.faults.append(f"overfilled: {member.node} has {used[member.node]} CPUs bound")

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
