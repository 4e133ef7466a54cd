"""A policy, turned into the plugins that take part in each decision."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from maar.api.policy import PluginOption, Policy
from maar.config.arguments import (
    ACTIONS,
    AllocateArguments,
    GangEvictionArguments,
    NetworkTopologyArguments,
)
from maar.config.extender import extenders_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework import interfaces as points
from maar.scheduler.framework.registry import build
from maar.scheduler.plugins.devices import Devices
from maar.scheduler.plugins.deviceshare import DeviceShare
from maar.scheduler.plugins.drf import DominantShare
from maar.scheduler.plugins.extenders import Extenders
from maar.scheduler.plugins.fairshare import FairShare
from maar.scheduler.plugins.gpupack.overrides import gives_way
from maar.scheduler.plugins.gpupack.score import GpuPack
from maar.scheduler.plugins.group_affinity import GroupAntiAffinity, PreferredGroupAntiAffinity
from maar.scheduler.plugins.group_caps import GroupCaps
from maar.scheduler.plugins.group_sizes import NodeGroups
from maar.scheduler.plugins.min_run_time import MinRunTime
from maar.scheduler.plugins.network_topology import DomainPack
from maar.scheduler.plugins.node_reservations import ReservedNodes
from maar.scheduler.plugins.nodegroup import QueueNodeGroups
from maar.scheduler.plugins.pools import Pools
from maar.scheduler.plugins.proportion import Proportion
from maar.scheduler.plugins.python.hosted import Hosted
from maar.scheduler.plugins.rescheduling import Rescheduling
from maar.scheduler.plugins.resourcequota.plugin import NamespaceQuota
from maar.scheduler.plugins.tdm import TimeDivision
from maar.scheduler.plugins.time_limits import TimeLimitRules
from maar.scheduler.plugins.usage.gauge import Gauge

T = TypeVar("T")

# The pods of an indexed batch Job have random names.
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

# They do nothing without network tiers or a gang's own wish, so they need not be listed.
_ALWAYS = ("group-topology-affinity", "network-topology-aware", "task-topology")

_SWITCHES: Mapping[object, str] = {
    points.JobOrder: "enableJobOrder",
    points.TaskOrder: "enableTaskOrder",
    points.JobStarving: "enableJobPipelined",
    points.PreFilterPlugin: "",
    points.NodeFilter: "enablePredicate",
    points.FilterPlugin: "enablePredicate",
    points.PostFilterPlugin: "",
    points.NodeScorer: "enableNodeOrder",
    points.LoadScorer: "enableNodeOrder",
    points.DeviceOrder: "",
    points.ScorePlugin: "enableNodeOrder",
    points.VictimOrder: "",
    points.CycleHook: "",
    points.ReservePlugin: "",
}
"""The switch, if there is one, that takes a plugin out of each extension point."""


class Framework:
    def __init__(
        self, policy: Policy, cache: Cache, hosted: Mapping[str, Hosted] | None = None
    ) -> None:
        hosted = hosted or {}
        self.actions = policy.action_names
        self.preempting = [each for each in self.actions if each.endswith("preempt")]
        self.reclaiming = [each for each in self.actions if each.endswith("reclaim")]
        self.evicting = [each for each in self.actions if each in self.preempting + self.reclaiming]
        self._given = {each.name: each.arguments or {} for each in policy.configurations}
        self._options = {each.name: each for tier in policy.tiers for each in tier.plugins}
        self.timing = AllocateArguments.model_validate(self._given.get("allocate", {}))
        self.eviction_domains = self._eviction_domains()
        self.minimums_apply = self._is_on("gang", "enableJobReady")
        self.autoscaler = policy.autoscaler
        self.node_groups = NodeGroups(cache, policy.node_groups, policy.autoscaler)

        tiers = [tier.plugins for tier in policy.tiers]
        if self._is_on("predicates", "enablePredicate") and "hwameistor" not in self._options:
            # Its rules are as hard as Kubernetes' own, and it does nothing without its CRDs.
            tiers.append([PluginOption(name="hwameistor")])
        tiers.append([PluginOption(name=name) for name in _ALWAYS if name not in self._options])
        if "fairshare" not in self._options:
            tiers.append([PluginOption(name="fairshare")])
        self._tiers = [
            [(option, plugin) for option in tier for plugin in build(option, cache, hosted)]
            for tier in tiers
        ]
        self._plugins = {point: self._all(point, switch) for point, switch in _SWITCHES.items()}
        self._plugins[points.PreFilterPlugin].append(NamespaceQuota(cache, self.timing))
        self._plugins[points.PreFilterPlugin].insert(0, TimeLimitRules(cache))
        self.reserved_nodes = ReservedNodes(cache)
        self._plugins[points.FilterPlugin].append(self.reserved_nodes)
        self._plugins[points.ScorePlugin].append(self.reserved_nodes)
        # A required term holds whatever the settings are.
        self.anti_affinity = GroupAntiAffinity(cache)
        for hard in (points.PreFilterPlugin, points.FilterPlugin):
            self._plugins[hard].append(self.anti_affinity)
        apart = self._all(PreferredGroupAntiAffinity, "enabledHyperNodeOrder")
        self.preferred_anti_affinity: PreferredGroupAntiAffinity | None = next(iter(apart), None)
        self._plugins[points.DomainScorer] = self._all(DomainPack, "enableNodeOrder") + apart
        # A policy for cards that the settings state goes before any other plugin's preference.
        self._plugins[points.DeviceOrder].sort(key=lambda each: not isinstance(each, DeviceShare))
        devices = Devices(cache, self.plugins(points.NodeFilter))
        for point in (points.NodeFilter, points.FilterPlugin, points.LoadScorer):
            self._plugins[point].append(devices)
        # As in Volcano, the first tier that has an opinion decides.
        preemptables = next(self._by_tier(points.Preemptable, "enablePreemptable"), [])
        self._plugins[points.Preemptable] = preemptables
        self.preempts_equals = all(each.preempts_equals for each in preemptables)
        # As in Volcano, the gang plugin limits preemption to a gang's minimum.
        self.preempts_for_surplus = self._is_on(
            "priority", "enableJobStarving"
        ) and not self._is_on("gang", "enableJobStarving")
        self.enqueueables: list[list[points.JobEnqueueable]] = list(
            self._by_tier(points.JobEnqueueable, "enableJobEnqueued")
        )
        self.quota_shares = self._first(points.Shares, "enabledAllocatable")
        self.order_shares = self._first(points.Shares, "enableQueueOrder")
        self.reclaim_shares = self._first(points.Shares, "enableReclaimable")

        self._set_up_fair_share()

        # The plugins that an action or the runtime works with directly.
        self.hosted = [hosted[name] for name in self._options if name in hosted]
        self.gauges: list[Gauge] = self._all(Gauge)
        self.rescheduling = (
            self._first(Rescheduling, "enabledVictim") if "shuffle" in self.actions else None
        )
        self.time_division = self._first(TimeDivision, "")
        self.revokes = "shuffle" in self.actions and self._is_on("tdm", "enabledVictim")
        self.queue_groups = self._first(QueueNodeGroups, "enablePredicate")
        for plugin in self._all(QueueNodeGroups, "enableHierarchy"):
            plugin.inherits = True
        for gpu_pack in self._all(GpuPack):
            gpu_pack.overrides = [
                each[1] for tier in self._tiers for each in tier if gives_way(*each)
            ]
        self.pools = Pools(cache, self.plugins(points.NodeFilter), self.queue_groups)
        for proportion in self._all(Proportion):
            proportion.pools = self.pools
        self.group_caps = GroupCaps(cache, self.pools)
        for hard in (points.PreFilterPlugin, points.FilterPlugin):
            self._plugins[hard].append(self.group_caps)
        self.extenders: Extenders | None = None
        if cache.reaches_extenders and (configs := extenders_of(policy)):
            self.extenders = Extenders(cache, configs)
            self._plugins[points.FilterPlugin].append(self.extenders)
            self._plugins[points.ScorePlugin].append(self.extenders)

    def plugins(self, point: Callable[..., T]) -> list[T]:
        """Those that are switched on for the extension point, in the policy's order."""
        return self._plugins[point]

    def hosting(self, hook: str) -> list[Hosted]:
        """The users' plugins that override the hook."""
        return [each for each in self.hosted if each.has(hook)]

    def begin_step(self) -> None:
        if self.time_division:
            self.time_division.begin_step()
        for gauge in self.gauges:
            gauge.begin_cycle()
        for each in self.hosted:
            each.timer.begin_step()

    def gang_rank(self, gang: Gang) -> tuple[Any, ...]:
        ranks = [each.job_order(gang) for each in self._plugins[points.JobOrder]]
        return (*ranks, gang.created, gang.key)

    def turn(self, queue: Queue, namespace: str, rank: tuple[Any, ...]) -> tuple[Any, ...]:
        """A gang's rank with its namespace's present score, which is its place in its queue."""
        score, place = self.fair_share.namespace_score(queue, namespace), self._fair_place
        return *rank[:place], score, *rank[place:]

    def pod_rank(self, pod: Pod) -> tuple[Any, ...]:
        labels = pod.view.metadata.labels
        suffix = labels.get(_COMPLETION_INDEX) or pod.key.rpartition("-")[2]
        index = int(suffix) if suffix.isdecimal() else 0
        ranks = [each.task_order(pod) for each in self._plugins[points.TaskOrder]]
        return (*ranks, index, pod.view.metadata.creation_timestamp or "", pod.key)

    def starving_at(self, gang: Gang) -> float:
        plugins = self.plugins(points.JobStarving)
        return plugins[0].starving_at(gang) if plugins else math.inf

    def pre_filter(self, gang: Gang) -> Diagnosis | None:
        answers = (each.pre_filter(gang) for each in self.plugins(points.PreFilterPlugin))
        return next(filter(None, answers), None)

    def post_filter(self, gang: Gang, diagnosis: Diagnosis) -> Diagnosis | None:
        plugins = self.plugins(points.PostFilterPlugin)
        return next(filter(None, (each.post_filter(gang, diagnosis) for each in plugins)), None)

    def groups_open_to(self, gang: Gang) -> Collection[str | None] | None:
        """None when nothing confines its queue. In the collection, None is nodes in no group."""
        return self.queue_groups.groups_of(gang.queue) if self.queue_groups else None

    def evictables(self, switch: str) -> list[points.Evictable]:
        return [*self._all(points.Evictable, switch), MinRunTime()]

    def takes_whole_gangs(self, action: str) -> bool:
        if ACTIONS[action] is GangEvictionArguments:
            return GangEvictionArguments.model_validate(self._given.get(action, {})).whole_gangs
        switch = "enablePreemptable" if action == "preempt" else "enableReclaimable"
        return not self._is_on("gang", switch)

    def _set_up_fair_share(self) -> None:
        """Unless it is listed, it orders gangs after all other plugins but a last `drf`."""
        self.fair_share: FairShare = self._all(FairShare)[0]
        self.orders_queues_by_use = bool(self._all(FairShare, "enableQueueOrder"))
        orders = self._plugins[points.JobOrder]
        self.fair_share.orders_namespaces = self.fair_share in orders
        self.orders_by_use = self.orders_queues_by_use or self.fair_share.orders_namespaces
        place = orders.index(self.fair_share) if self.fair_share in orders else 0
        orders[:] = [each for each in orders if each is not self.fair_share]
        if "fairshare" not in self._options and place and isinstance(orders[-1], DominantShare):
            place -= 1
        self._fair_place = place

    def _eviction_domains(self) -> int:
        """The largest number that the settings give, or else the default."""
        network = self._options.get("network-topology-aware")
        limits: list[GangEvictionArguments | NetworkTopologyArguments] = [
            GangEvictionArguments.model_validate(self._given.get(action, {}))
            for action in ("gangpreempt", "gangreclaim", "shuffle")
        ]
        limits.append(
            NetworkTopologyArguments.model_validate((network and network.arguments) or {})
        )
        given = (each.domains for each in limits if "domains" in each.model_fields_set)
        return max(given, default=limits[0].domains)

    def _is_on(self, plugin: str, switch: str) -> bool:
        return plugin in self._options and self._options[plugin].is_on(switch)

    def _all(self, point: object, switch: str = "") -> list[Any]:
        return [plugin for tier in self._by_tier(point, switch) for plugin in tier]

    def _first(self, point: Callable[..., T], switch: str) -> T | None:
        return next(iter(self._all(point, switch)), None)

    def _by_tier(self, point: object, switch: str) -> Iterator[list[Any]]:
        """Tiers that have no such plugin are left out."""
        for tier in self._tiers:
            # A user's plugin has only the points whose hooks it overrides.
            able = (
                (option, plugin)
                for option, plugin in tier
                if point in getattr(plugin, "points", type(plugin).__mro__)
            )
            if plugins := [plugin for option, plugin in able if not switch or option.is_on(switch)]:
                yield plugins
