"""Times a contestant to its last bind, and checks what it did."""

import time
from collections import defaultdict

import aiohttp
import msgspec

from maar.api import kinds
from maar.api.quantity import PODS, add_to, amounts_of

# The API server shares one encoding among watchers of a format. Asking for a format that no
# contestant uses costs each of them the same.
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_LONGEST_RACE_SECONDS = 900


def time_binds(plane, count, start):
    """Seconds from calling `start()` until `count` more pods are bound."""
    first_page = plane.kube.run(plane.kube.client.send("GET", "/api/v1/pods", query={"limit": "1"}))
    version = msgspec.json.decode(first_page)["metadata"]["resourceVersion"]
    last_bind = plane.kube.begin(_await_binds(plane.kube.client, count, version))
    try:
        began = time.monotonic()
        start()
        plane.children.wait_for(f"{count} binds", last_bind.done, seconds=_LONGEST_RACE_SECONDS)
        return last_bind.result() - began
    finally:
        last_bind.cancel()


async def _await_binds(client, count, version):
    credentials = await client.credentials()
    async with aiohttp.ClientSession(
        credentials.server,
        headers={"Accept": _METADATA_ONLY},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    ) as session:
        while True:
            query = {"watch": "1", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
            async with session.get("/api/v1/pods", params=query, ssl=credentials.tls) as response:
                async for line in response.content:
                    event = msgspec.json.decode(line)
                    assert event["type"] != "ERROR", event
                    version = event["object"]["metadata"]["resourceVersion"]
                    count -= event["type"] == "ADDED"
                    if not count:
                        return time.monotonic()


def check_placement(kube, count):
    """Exactly `count` pods are bound, and no node is overfilled. Returns those pods."""
    pods = kube.list(kinds.POD, fieldSelector="spec.nodeName!=")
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
