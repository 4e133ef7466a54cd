"""The plugins by the names that settings give them, and the kinds that they watch."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from maar.api.policy import PluginOption
from maar.config.arguments import PLUGINS, PredicatesArguments
from maar.config.user_plugins import PREFIX
from maar.scheduler.cache import references
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.devices import DeviceManager
from maar.scheduler.devices import claims, numa
from maar.scheduler.devices.cards.manager import Cards
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.devices.numa.manager import Numa
from maar.scheduler.plugins import hwameistor, volumes
from maar.scheduler.plugins.binpack import Binpack
from maar.scheduler.plugins.capacity import Capacity
from maar.scheduler.plugins.cdp import Cooldown
from maar.scheduler.plugins.conformance import Conformance
from maar.scheduler.plugins.deviceshare import DeviceShare
from maar.scheduler.plugins.drf import DominantShare
from maar.scheduler.plugins.fairshare import FairShare
from maar.scheduler.plugins.gang import MinimumFirst
from maar.scheduler.plugins.gpupack.score import GpuPack
from maar.scheduler.plugins.group_affinity import PreferredGroupAntiAffinity
from maar.scheduler.plugins.hdrf import HierarchicalShares
from maar.scheduler.plugins.hwameistor.rules import HwameiStor
from maar.scheduler.plugins.interpodaffinity import PodAffinity
from maar.scheduler.plugins.network_topology import DomainPack
from maar.scheduler.plugins.nodegroup import QueueNodeGroups
from maar.scheduler.plugins.nodeorder import node_order
from maar.scheduler.plugins.nodeports import HostPorts
from maar.scheduler.plugins.numaaware import NumaAware
from maar.scheduler.plugins.overcommit import Overcommit
from maar.scheduler.plugins.podtopologyspread import Spread
from maar.scheduler.plugins.predicates.features import DeclaredFeatures
from maar.scheduler.plugins.predicates.node_affinity import NodeAffinity
from maar.scheduler.plugins.predicates.taints import Cordons, Taints
from maar.scheduler.plugins.priority import Priority
from maar.scheduler.plugins.proportion import Proportion
from maar.scheduler.plugins.python.adapter import adapters
from maar.scheduler.plugins.python.hosted import Hosted
from maar.scheduler.plugins.rescheduling import rescheduling
from maar.scheduler.plugins.sla import Sla
from maar.scheduler.plugins.strategy_fit import strategy_fit
from maar.scheduler.plugins.task_topology import TaskTopology
from maar.scheduler.plugins.tdm import TimeDivision
from maar.scheduler.plugins.usage import usage
from maar.scheduler.plugins.volumes.rules import VolumeRules

REFERENCE_KINDS = (
    references.WATCHES | volumes.WATCHES | hwameistor.WATCHES | claims.WATCHES | numa.WATCHES
)
"""They are watched whatever the settings are, so that a change of those needs no new list."""


def device_managers(cache: Cache) -> list[DeviceManager]:
    return [cache.tracker(Claims), cache.tracker(Cards), cache.tracker(Numa)]


def _predicates(cache: Cache, arguments: PredicatesArguments) -> Iterator[object]:
    yield Cordons(cache.nodes)
    yield DeclaredFeatures(cache.nodes)
    if arguments.node_affinity:
        yield NodeAffinity(cache.nodes)
    if arguments.taints:
        yield Taints(cache.nodes)
    if arguments.node_ports:
        yield HostPorts(cache)
    if arguments.pod_affinity:
        yield PodAffinity(cache)
    if arguments.topology_spread:
        yield Spread(cache)
    yield VolumeRules(cache, arguments)


_FACTORIES: Mapping[str, Callable[[Cache, Any], Iterable[object]]] = {
    "binpack": lambda _, arguments: [Binpack(arguments)],
    "capacity": lambda cache, arguments: [Capacity(cache, arguments)],
    "cdp": lambda *_: [Cooldown()],
    "conformance": lambda *_: [Conformance()],
    "deviceshare": lambda cache, given: [DeviceShare(cache.nodes, given)] if given.policy else [],
    "drf": lambda cache, _: [DominantShare(cache)],
    # The Framework joins it to the extenders of kube-scheduler's protocol.
    "extender": lambda *_: [],
    "fairshare": lambda cache, arguments: [FairShare(cache, arguments)],
    "gang": lambda *_: [MinimumFirst()],
    "group-topology-affinity": lambda cache, given: [PreferredGroupAntiAffinity(cache, given)],
    "gpupack": lambda cache, arguments: [GpuPack(cache, arguments)],
    "hwameistor": lambda cache, _: [HwameiStor(cache)],
    "network-topology-aware": lambda cache, given: (
        [DomainPack(cache, given)] if given.packs else []
    ),
    "nodegroup": lambda cache, arguments: [QueueNodeGroups(cache, arguments)],
    "nodeorder": node_order,
    "numa-aware": lambda _, arguments: [NumaAware(arguments)],
    "overcommit": lambda cache, arguments: [Overcommit(cache, arguments)],
    # The Eviction API enforces disruption budgets, so they are honoured with or without it.
    "pdb": lambda *_: [],
    "predicates": _predicates,
    "priority": lambda *_: [Priority()],
    "proportion": lambda cache, _: [Proportion(cache)],
    "rescheduling": rescheduling,
    "resource-strategy-fit": strategy_fit,
    # The API server enforces ResourceQuotas, so they too are honoured with or without it.
    "resourcequota": lambda *_: [],
    "sla": lambda cache, arguments: [Sla(cache, arguments)],
    "task-topology": lambda cache, arguments: [TaskTopology(cache, arguments)],
    "tdm": lambda cache, arguments: [TimeDivision(cache, arguments)],
    "usage": usage,
}


def build(option: PluginOption, cache: Cache, hosted: Mapping[str, Hosted]) -> Iterable[object]:
    """A user's plugin that the loader left out, as it may offline, takes no part."""
    if option.name.startswith(PREFIX):
        return adapters(hosted[option.name], option, cache) if option.name in hosted else ()
    arguments = PLUGINS[option.name].model_validate(option.arguments or {})
    plugins = _FACTORIES[option.name](cache, arguments)
    if option.name == "drf" and option.is_on("enableHierarchy"):
        return [*plugins, HierarchicalShares(cache)]
    return plugins
