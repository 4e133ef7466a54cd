"""Gives a pod its devices on one node."""

from collections.abc import Sequence

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.devices import Budget, DeviceCosts, DeviceRequest
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Assignment, Floats, Ints, Node, Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import DeviceOrder


class DeviceAssigner:
    """It looks only at devices: the node must suit the pod in all else."""

    def __init__(self, nodes: Nodes, orders: Sequence[DeviceOrder]) -> None:
        self._nodes = nodes
        self._orders = orders

    def assign(
        self, pod: Pod, node: Node, releasing: Columns | None = None, quota: Amounts | None = None
    ) -> Assignment | None:
        if not pod.shape.devices:
            return Assignment.of(pod, node)
        own = pod.shape.without_devices
        quota = {name: amount - own.get(name, 0) for name, amount in (quota or {}).items()}
        spare = self._nodes.inventory.after(releasing).spare
        budgets = [
            Budget(spare, quota, self._in_use if releasing else self._costs(pod, each, node))
            for each in pod.shape.devices
        ]
        return _allocate(pod, node, budgets)

    def follow(self, planned: Assignment) -> Assignment | None:
        """With the planned devices if they are free, since others may be planned for its peers."""
        pod, node = planned.pod, planned.node
        own = {counter.index for hold in planned.holds for counter, _ in hold.amounts}

        def is_other(counters: Ints) -> Floats:
            return np.array([each not in own for each in counters.tolist()], np.float64)

        budget = Budget(self._nodes.inventory.spare, {}, is_other)
        return _allocate(pod, node, [budget] * len(pod.shape.devices))

    def _costs(self, pod: Pod, request: DeviceRequest, node: Node) -> DeviceCosts | None:
        answers = (each.device_costs(pod.shape, request, node) for each in self._orders)
        return next(filter(None, answers), None)

    def _in_use(self, counters: Ints) -> Floats:
        """A forecast takes the devices on which the least must still end."""
        inventory = self._nodes.inventory
        part: Floats = inventory.spare(counters) / np.maximum(
            inventory.allocatable.devices.at(counters), 1
        )
        return -part


def _allocate(pod: Pod, node: Node, budgets: list[Budget]) -> Assignment | None:
    devices: list[Allocation] = []
    for request, budget in zip(pod.shape.devices, budgets, strict=True):
        if (allocations := request.allocate(pod, node, budget)) is None:
            return None
        devices += allocations
    return Assignment.of(pod, node, tuple(devices))
