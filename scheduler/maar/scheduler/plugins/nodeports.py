"""Host ports: on one node, one pod at a time has a port, protocol and address."""

from collections.abc import Hashable, Iterator, Sequence

from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import ANY_ADDRESS
from maar.scheduler.framework.interfaces import FilterPlugin
from maar.scheduler.plugins.podindex.index import PodIndexer
from maar.scheduler.plugins.podindex.tally import around, each_node_alone


class HostPorts(FilterPlugin):
    hints = EventType.FREED

    def __init__(self, cache: Cache) -> None:
        self._nodes = cache.nodes
        self._pods = cache.tracker(PodIndexer)

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return False

    def filter_key(self, pod: Pod) -> Hashable | None:
        return pod.shape.host_ports or None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        codes = each_node_alone(self._nodes.size)
        for index, aside in self._pods.obstacles():
            for number, protocol, address in pod.shape.host_ports:
                users = [
                    tally
                    for taken, tally in index.ports.get((number, protocol), {}).items()
                    if taken == address or ANY_ADDRESS in (taken, address)
                ]
                if users:
                    reason = f"host port {number}/{protocol} is in use{aside}"
                    yield Verdict(around(users, codes) == 0, reason)
