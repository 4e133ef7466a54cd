"""Where each driver is installed, how many volumes it has attached there, and how many it can."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from maar.api.kinds import Object
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.plugins.volumes.objects import Handle
from maar.scheduler.plugins.volumes.reach import Reach, amounts_by_key


class Attachments:
    """A volume counts once on a node, however many pods and VolumeAttachments hold it there."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._attached = amounts_by_key(reach.nodes)
        self._too_many = amounts_by_key(reach.nodes)
        """By driver, one more than each node's limit, so that 0 means no limit."""
        self._installed = amounts_by_key(reach.nodes)
        self._required: set[str] = set()
        """The drivers that keep pods off the nodes where they are missing."""
        self._holdings: dict[Hashable, tuple[Handle, str, bool]] = {}
        self._holders: dict[Handle, Counter[tuple[str, bool]]] = {}

    def observe_node(self, node: str, old: Object | None, new: Object | None) -> None:
        for body, sign in ((old, -1), (new, 1)):
            for driver in drivers_of(body):
                self._installed[driver["name"]].add(node, sign)
                if (limit := driver.get("allocatable", {}).get("count")) is not None:
                    self._too_many[driver["name"]].add(node, sign * (limit + 1))

    def observe_driver(self, name: str, new: Object | None) -> None:
        self._required.discard(name)
        if new and new.get("spec", {}).get("preventPodSchedulingIfMissing"):
            self._required.add(name)

    def hold(self, holder: Hashable, handle: Handle | None, node: str, *, by_pod: bool) -> None:
        """Takes the place of what the holder held before."""
        if old := self._holdings.pop(holder, None):
            self._count(*old, -1)
        if handle:
            self._holdings[holder] = (handle, node, by_pod)
            self._count(handle, node, by_pod, 1)

    def verdicts(self, handles: Iterable[Handle]) -> Iterator[Verdict]:
        by_driver: dict[str, set[Handle]] = {}
        for handle in handles:
            by_driver.setdefault(handle.driver, set()).add(handle)
        for driver, wanted in sorted(by_driver.items()):
            if driver in self._required:
                installed = self._installed[driver].column > 0
                yield Verdict(installed, f"the CSI driver {driver} is not installed")
            if driver in self._too_many:
                yield self._limit(driver, wanted)

    def _limit(self, driver: str, wanted: set[Handle]) -> Verdict:
        new = sum(~self._reach.named(self._mounted_on(handle)) for handle in wanted)
        too_many, after = self._too_many[driver].column, self._attached[driver].column + new
        allowed = (too_many == 0) | (new == 0) | (after < too_many)
        return Verdict(allowed, f"no more volumes of {driver} can be attached")

    def _mounted_on(self, handle: Handle) -> Iterator[str]:
        return (node for node, by_pod in self._holders.get(handle, ()) if by_pod)

    def _count(self, handle: Handle, node: str, by_pod: bool, sign: int) -> None:
        holders = self._holders.setdefault(handle, Counter())
        before = holders[node, True] + holders[node, False]
        holders[node, by_pod] += sign
        if not before or not before + sign:
            self._attached[handle.driver].add(node, sign)
        if not holders[node, by_pod]:
            del holders[node, by_pod]
        if not holders:
            del self._holders[handle]


def drivers_of(csi_node: Object | None) -> list[Object]:
    return (csi_node and csi_node["spec"].get("drivers")) or []
