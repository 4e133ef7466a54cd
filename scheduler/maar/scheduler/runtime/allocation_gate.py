"""Removes the scheduling gate that hides a pod from autoscalers until its queue has room."""

from maar.api import keys, kinds
from maar.api.views import PodView
from maar.kube.client import STRATEGIC_PATCH, Client
from maar.scheduler.cache.diagnosis import Reason

WITHIN_QUOTA = (Reason.NODES, Reason.PROVISIONING, Reason.EVICTIONS)
"""A pod that waits for one of these lacks only a node."""


async def open_gate(client: Client, view: PodView) -> None:
    """It does no harm if the gate has gone already."""
    gate = {"name": keys.ALLOCATION_GATE, "$patch": "delete"}
    patch = {"metadata": {"uid": view.metadata.uid}, "spec": {"schedulingGates": [gate]}}
    await client.patch(kinds.POD, view.metadata.key, patch, type=STRATEGIC_PATCH)
