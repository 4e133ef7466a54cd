"""Times a contestant to its last bind, and checks what it did."""

import asyncio
import time
from collections import defaultdict
from contextlib import contextmanager

import aiohttp
import msgspec
from prometheus_client.parser import text_string_to_metric_families

from maar.api import kinds
from maar.api.quantity import PODS, add_to, amounts_of

# The API server shares one encoding among watchers of a format. Asking for a format that no
# contestant uses costs each of them the same.
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_LONGEST_RACE_SECONDS = 1800
_READS = ("GET", "LIST", "WATCH")
_WRITTEN = ("pods", "events", "podgroups", "queues", "jobs", "podtemplates", "schedulerconfigs")
_QUIET_SECONDS = 3
_LEASES = 3
"""The operator's, the scheduler's and the API server's. They can be renewed in step for ever."""


class Binds:
    """The moment at which each bind was seen."""

    def __init__(self):
        self.moments = []
        self._news = asyncio.Condition()

    async def reached(self, count):
        """When that many were bound."""
        async with self._news:
            await self._news.wait_for(lambda: len(self.moments) >= count)
        return self.moments[count - 1]

    async def watch(self, client, version):
        credentials = await client.credentials()
        query = {"watch": "1", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
        async with aiohttp.ClientSession(
            credentials.server,
            headers={"Accept": _METADATA_ONLY},
            timeout=aiohttp.ClientTimeout(),
            raise_for_status=True,
        ) as session:
            while True:
                async with session.get("/api/v1/pods", params=query, ssl=credentials.tls) as reply:
                    async for line in reply.content:
                        event = msgspec.json.decode(line)
                        assert event["type"] != "ERROR", event
                        query["resourceVersion"] = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] == "ADDED":
                            await self._note()

    async def _note(self):
        self.moments.append(time.monotonic())
        async with self._news:
            self._news.notify_all()


@contextmanager
def watching_binds(kube):
    binds = Binds()
    watch = kube.begin(binds.watch(kube.client, _version(kube)))
    try:
        yield binds
    finally:
        if not watch.cancel():
            watch.result()


def finish(plane, work):
    """Runs the coroutine to its end, unless a process crashes first."""
    future = plane.kube.begin(work)
    plane.children.wait_for("the race to end", future.done, seconds=_LONGEST_RACE_SECONDS)
    return future.result()


def time_binds(plane, count, start):
    """Seconds from calling `start()` until `count` more pods are bound."""
    with watching_binds(plane.kube) as binds:
        began = time.monotonic()
        start()
        return finish(plane, binds.reached(count)) - began


def count_writes(kube):
    """Requests to change what is scheduled, or to report on it, by the API server's own count."""
    lines = kube.run(kube.client.send("GET", "/metrics")).decode().splitlines()
    requests = "\n".join(line for line in lines if line.startswith("apiserver_request_total{"))
    return sum(
        sample.value
        for family in text_string_to_metric_families(requests)
        for sample in family.samples
        if sample.labels["resource"] in _WRITTEN and sample.labels["verb"] not in _READS
    )


def await_last_write(kube):
    """Returns how many seconds from now it came, to about a tenth."""
    began = last = time.monotonic()
    version = int(_version(kube))
    while time.monotonic() < last + _QUIET_SECONDS:
        time.sleep(0.1)
        before, version = version, int(_version(kube))
        if version > before + _LEASES:
            last = time.monotonic()
    return last - began


def _version(kube):
    """Events are not cached, so even an empty list of them has etcd's latest revision."""
    page = kube.run(kube.client.send("GET", "/api/v1/namespaces/none/events"))
    return msgspec.json.decode(page)["metadata"]["resourceVersion"]


def check_placement(kube, count):
    """Exactly `count` pods take room, and no node is overfilled. Returns those pods."""
    pods = kube.list(kinds.POD, fieldSelector="spec.nodeName!=,status.phase!=Succeeded")
    assert len(pods) == count, f"{len(pods)} pods are bound, not {count}"
    used = defaultdict(dict)
    for pod in pods:
        total = used[pod["spec"]["nodeName"]]
        add_to(total, {PODS: 1})
        for container in pod["spec"]["containers"]:
            add_to(total, amounts_of(container["resources"].get("requests")))
    room = {
        node["metadata"]["name"]: amounts_of(node["status"]["allocatable"])
        for node in kube.list(kinds.NODE)
    }
    for node, total in used.items():
        for resource, amount in total.items():
            assert amount <= room[node].get(resource, 0), f"{node} has too little {resource}"
    return pods
