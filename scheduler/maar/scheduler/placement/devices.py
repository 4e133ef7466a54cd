"""Gives a pod its devices on one node."""

from collections.abc import Sequence

import numpy as np

from maar.api.quantity import Amounts, raise_to
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.counters import Allocation, amounts_held
from maar.scheduler.cache.devices import Budget, DeviceCosts, DeviceRequest
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Assignment, Node, Nodes, quota_of
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import DeviceOrder
from maar.scheduler.plugins.group_caps import GroupCaps

# With more shapes than this, a gang's pods choose their devices without regard to each other.
_MOST_SHAPES = 8


class DeviceAssigner:
    """It looks only at devices: the node must suit the pod in all else."""

    def __init__(self, nodes: Nodes, orders: Sequence[DeviceOrder], caps: GroupCaps) -> None:
        self._nodes = nodes
        self._orders = orders
        self._caps = caps

    def assign(
        self, pod: Pod, node: Node, releasing: Columns | None = None, quota: Amounts | None = None
    ) -> Assignment | None:
        if not pod.shape.devices:
            return Assignment.of(pod, node)
        own = pod.shape.without_devices
        quota = self._caps.quota_on(node, pod, quota or {})
        quota = {name: amount - own.get(name, 0) for name, amount in quota.items()}
        spare = self._nodes.inventory.after(releasing).spare
        budgets = []
        for each in pod.shape.devices:
            costs = self._in_use if releasing else self._costs(pod, each, node)
            budgets.append(Budget(spare, quota, _sparing(_wanted_by_peers(pod, node), costs)))
        found = _allocate(pod, node, budgets)
        return found if found and self._caps.allow(found) else None

    def follow(self, planned: Assignment) -> Assignment | None:
        """With the planned devices if they are free, since others may be planned for its peers.

        It costs no more than was planned: only that is known to be within the quota.
        """
        pod, node = planned.pod, planned.node
        own = {counter.index for hold in planned.holds for counter, _ in hold.amounts}

        def is_other(counters: Ints) -> Floats:
            return np.array([each not in own for each in counters.tolist()], np.float64)

        spare = self._nodes.inventory.spare
        # An earlier alternative may have become free, and cost more.
        for each in (lambda at: np.where(is_other(at), 0, spare(at)), spare):
            found = _allocate(pod, node, [Budget(each, {}, is_other)] * len(pod.shape.devices))
            if found and _is_no_dearer(found, planned) and self._caps.allow(found):
                return found
        return None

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


def _is_no_dearer(found: Assignment, planned: Assignment) -> bool:
    if not found.devices:
        return True
    # A plan from a checkpoint tells its devices, and not their charges.
    is_priced = any(each.charge for each in planned.devices)
    if not is_priced and amounts_held(found.holds) == amounts_held(planned.holds):
        return True
    most = quota_of([planned])
    raise_to(most, found.pod.shape.requests)
    charge = quota_of([found]) if is_priced else found.resources
    return all(amount <= most.get(name, 0) for name, amount in charge.items())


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
