"""Stands in for Cluster Autoscaler.

`python -m maar.local.autoscaler KUBECONFIG MOST IDLE HARDWARE`

It grows one group of simulated nodes up to MOST, and removes a node after IDLE unneeded seconds.
"""

import asyncio
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import yaml

from maar.api import kinds
from maar.api.autoscaler_status import LAST_UPDATED
from maar.api.autoscaling import (
    ATOMIC_CLASS,
    CONSUMED_REQUEST,
    PROVISIONING_REQUEST,
    STATUS_CONFIG_MAP,
)
from maar.api.kinds import Object, key_of, object_key, split_key
from maar.api.times import format_time, parse_time
from maar.api.views import NodeView, PodSpec, PodView
from maar.kube.client import Client, connect
from maar.kube.errors import ApiError, ConflictError, NotFoundError
from maar.kube.informer import Informer
from maar.kube.logs import DEFAULT_VERBOSITY, Logger, configure_logging
from maar.kube.process import run_until_signalled
from maar.local.claims import ClaimedGpus
from maar.local.gpus import resource_slice
from maar.local.hardware import GpuMode, Hardware
from maar.local.scaling import GROUP, Layout, asks_for_a_node, is_in_group
from maar.pods.requests import template_spec

log = Logger("maar.local.autoscaler")

_LEAVING = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
_SCAN_SECONDS = 0.5
_BOOKING_SECONDS = 600


class Autoscaler:
    def __init__(
        self, client: Client, *, most: int, idle_seconds: float, hardware: Hardware
    ) -> None:
        self._client = client
        self._hardware = hardware
        self._most = most
        self._idle_seconds = idle_seconds
        self._nodes = Informer(client, kinds.NODE, msgspec.json.Decoder(NodeView).decode)
        self._pods = Informer(client, kinds.POD, msgspec.json.Decoder(PodView).decode)
        self._idle_since: dict[str, float] = {}
        self._published: set[str] = set()
        """The UIDs of the nodes that have their slice."""
        self._reported: tuple[int, float] | None = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (self._nodes, self._pods):
                tasks.create_task(informer.run())
                await informer.store.synced.wait()
            while True:
                try:
                    await self._scan()
                except ApiError as error:
                    log.warning("Failed to scale; will retry", error=error)
                await asyncio.sleep(_SCAN_SECONDS)

    async def _scan(self) -> None:
        requests = [(each, await self._pods_of(each)) for each in await self._open_requests()]
        gpus = await self._claimed_gpus()
        nodes, pods = self._nodes.store.objects.values(), self._pods_with(gpus)
        layout, answers = Layout.of(nodes, pods, most=self._most, hardware=self._hardware), []
        for request, sets in requests:
            namespace = request["metadata"]["namespace"]
            specs = sets and [(gpus.added_to(spec, namespace), count) for spec, count in sets]
            layout, answer = _answer(request, specs, layout, pods)
            answers.append((request, answer))
        for pod in filter(asks_for_a_node, pods):
            layout.place(pod.spec)
        for body in layout.added:
            with suppress(ConflictError):
                await self._client.create(kinds.NODE, body)
                log.detail(1, "Added a node", node=body["metadata"]["name"])
        await self._publish_slices()
        for request, answer in answers:
            await self._set_conditions(request, answer)
        await self._shrink(layout)
        await self._report(layout.size)

    async def _claimed_gpus(self) -> ClaimedGpus:
        templates, claims = [], []
        if self._hardware.gpu_mode is GpuMode.DRA:
            templates = await self._client.list(kinds.RESOURCE_CLAIM_TEMPLATE)
            claims = await self._client.list(kinds.RESOURCE_CLAIM)
        return ClaimedGpus(
            {key_of(each): each["spec"]["spec"] for each in templates},
            {key_of(each): each["spec"] for each in claims},
            per_node=self._hardware.gpus,
        )

    def _pods_with(self, gpus: ClaimedGpus) -> list[PodView]:
        """The bound ones first, so that a shared claim counts where it is allocated."""
        pods = sorted(self._pods.store.objects.values(), key=lambda pod: not pod.spec.node_name)
        return [
            pod
            if pod.finished
            else msgspec.structs.replace(pod, spec=gpus.added_to(pod.spec, pod.metadata.namespace))
            for pod in pods
        ]

    async def _publish_slices(self) -> None:
        """As the driver does, once it runs on a new node."""
        if self._hardware.gpu_mode is not GpuMode.DRA:
            return
        nodes = filter(is_in_group, self._nodes.store.objects.values())
        names = {node.metadata.uid: node.metadata.name for node in nodes}
        for uid in names.keys() - self._published:
            body = resource_slice(names[uid], self._hardware.gpus, node_uid=uid)
            await self._client.apply(kinds.RESOURCE_SLICE, body)
        self._published = set(names)

    async def _open_requests(self) -> list[Object]:
        """The booked ones first, since their room is theirs."""
        try:
            requests = await self._client.list(PROVISIONING_REQUEST)
        except NotFoundError:
            return []
        ours = (each for each in requests if each["spec"]["provisioningClassName"] == ATOMIC_CLASS)
        unended = (each for each in ours if not _true(each).keys() & {"Failed", "BookingExpired"})
        return sorted(unended, key=lambda each: "Provisioned" not in _true(each))

    async def _pods_of(self, request: Object) -> list[tuple[PodSpec, int]] | None:
        specs = []
        for pod_set in request["spec"]["podSets"]:
            key = object_key(request["metadata"]["namespace"], pod_set["podTemplateRef"]["name"])
            if not (found := await self._client.get(kinds.POD_TEMPLATE, key)):
                return None
            specs.append((template_spec(found["template"]), pod_set["count"]))
        return specs

    async def _set_conditions(self, request: Object, wanted: list[Object]) -> None:
        conditions = {c["type"]: c for c in request.get("status", {}).get("conditions", ())}
        news = [c for c in wanted if conditions.get(c["type"], {}).get("status") != c["status"]]
        if news:
            conditions |= {each["type"]: each for each in news}
            patch = {
                "metadata": {"resourceVersion": request["metadata"]["resourceVersion"]},
                "status": {"conditions": list(conditions.values())},
            }
            with suppress(NotFoundError, ConflictError):
                key = key_of(request)
                await self._client.patch(PROVISIONING_REQUEST, key, patch, subresource="status")

    async def _shrink(self, layout: Layout) -> None:
        """A node is tainted one scan before it goes, so that nothing is bound to it meanwhile."""
        now, known, self._idle_since = time.time(), self._idle_since, {}
        for name, node in list(self._nodes.store.objects.items()):
            if not is_in_group(node):
                continue
            others = [taint for taint in node.spec.taints if taint.key != _LEAVING["key"]]
            is_leaving = len(others) < len(node.spec.taints)
            if name not in layout.needed:
                self._idle_since[name] = known.get(name, now)
            is_due = now - self._idle_since.get(name, now) > self._idle_seconds
            if is_due and is_leaving:
                await self._client.delete(kinds.NODE, name, uid=node.metadata.uid)
                log.detail(1, "Removed a node", node=name)
            elif is_due != is_leaving:
                taints = [*others, _LEAVING] if is_due else others
                await self._client.patch(kinds.NODE, name, {"spec": {"taints": taints}})

    async def _report(self, size: int) -> None:
        # Also once a minute, or the scheduler would take the status for abandoned.
        if (news := (size, time.time() // 60)) == self._reported:
            return
        now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f +0000 UTC")
        health = {"status": "Healthy", "nodeCounts": {"registered": {"total": size, "ready": size}}}
        health_of_group = health | {
            "cloudProviderTarget": size,
            "minSize": 0,
            "maxSize": self._most,
        }
        status = {
            "time": now,
            "autoscalerStatus": "Running",
            "clusterWide": {"health": {"status": "Healthy"}},
            "nodeGroups": [{"name": GROUP, "health": health_of_group}],
        }
        namespace, name = split_key(STATUS_CONFIG_MAP)
        annotations = {LAST_UPDATED: now}
        metadata = {"namespace": namespace, "name": name, "annotations": annotations}
        data = {"status": yaml.safe_dump(status, sort_keys=False)}
        await self._client.apply(kinds.CONFIG_MAP, {"metadata": metadata, "data": data})
        self._reported = news


def _answer(
    request: Object, sets: list[tuple[PodSpec, int]] | None, layout: Layout, pods: list[PodView]
) -> tuple[Layout, list[Object]]:
    """The layout with the request's pods in it, if all of them fit, and its conditions."""
    if sets is None:
        return layout, [_condition("Failed", "FailedToCreatePods", "A PodTemplate is missing")]
    if provisioned := _true(request).get("Provisioned"):
        namespace, name = split_key(key_of(request))
        bound = (p.metadata for p in pods if p.spec.node_name and p.metadata.namespace == namespace)
        is_used = any(each.annotations.get(CONSUMED_REQUEST) == name for each in bound)
        if is_used or time.time() > parse_time(provisioned) + _BOOKING_SECONDS:
            return layout, [_condition("BookingExpired", "BookingEnded", "The booking has ended")]
    accepted = _condition("Accepted", "Accepted", "The request is accepted")
    if grown := layout.with_all(spec for spec, count in sets for _ in range(count)):
        reason = "CapacityIsProvisioned" if grown.size > layout.size else "CapacityIsFound"
        return grown, [accepted, _condition("Provisioned", reason, "The nodes are there")]
    lack = _condition("Provisioned", "CapacityIsNotFound", "The group cannot grow enough")
    return layout, [] if provisioned else [accepted, lack | {"status": "False"}]


def _true(request: Object) -> dict[str, str]:
    """Since when each of its true conditions is so."""
    conditions = request.get("status", {}).get("conditions", ())
    return {c["type"]: c["lastTransitionTime"] for c in conditions if c["status"] == "True"}


def _condition(type: str, reason: str, message: str) -> Object:
    since = {"lastTransitionTime": format_time(time.time())}
    return {"type": type, "status": "True", "reason": reason, "message": message} | since


async def _autoscale(kubeconfig: Path, most: int, idle_seconds: float, hardware: Hardware) -> None:
    async with connect(kubeconfig, agent="maar-autoscaler") as client:
        await Autoscaler(client, most=most, idle_seconds=idle_seconds, hardware=hardware).run()


if __name__ == "__main__":
    configure_logging(verbosity=DEFAULT_VERBOSITY, log_format="text")
    run_until_signalled(
        _autoscale(
            Path(sys.argv[1]),
            int(sys.argv[2]),
            float(sys.argv[3]),
            Hardware.from_argument(sys.argv[4]),
        )
    )
