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

# With more shapes than this, a gang's pods choose their devices without regard to each other.
_MOST_SHAPES = 8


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
        budgets = []
        for each in pod.shape.devices:
            costs = self._in_use if releasing else self._costs(pod, each, node)
            budgets.append(Budget(spare, quota, _sparing(_wanted_by_peers(pod, node), costs)))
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


def _wanted_by_peers(pod: Pod, node: Node) -> list[Ints]:
    """For each other request of its gang, the counters that it could draw on."""
    shapes = pod.gang.shapes if pod.gang else ()
    if not 1 < len(shapes) <= _MOST_SHAPES:
        return []
    requests = {each: None for shape in shapes for each in shape.devices}
    return [each.counters(node) for each in requests if each not in pod.shape.devices]


def _sparing(wanted: list[Ints], costs: DeviceCosts | None) -> DeviceCosts | None:
    """Devices that fewer peers can use come first, so that the choosier ones find theirs."""

    def ranks(counters: Ints) -> Floats:
        peers = np.sum([np.isin(counters, each) for each in wanted], axis=0)
        order = np.unique(costs(counters), return_inverse=True)[1] if costs else 0
        return np.asarray(peers * len(counters) + order, np.float64)

    return ranks if wanted else costs


def _allocate(pod: Pod, node: Node, budgets: list[Budget]) -> Assignment | None:
    devices: list[Allocation] = []
    for request, budget in zip(pod.shape.devices, budgets, strict=True):
        if (allocations := request.allocate(pod, node, budget)) is None:
            return None
        devices += allocations
    return Assignment.of(pod, node, tuple(devices))
