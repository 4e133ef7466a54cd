"""Node groups: which nodes each has, by their labels, and how far it can grow."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from maar.api.autoscaler_status import AutoscaledGroup
from maar.api.autoscaling import (
    GROUP_LABEL,
    KARPENTER_POOL,
    AutoscalerSettings,
    NodeGroupSetting,
    SizeSource,
)
from maar.api.quantity import amounts_of
from maar.api.times import parse_time
from maar.api.views import NodeView
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.cache import Cache
from maar.scheduler.plugins.memo import Memo

STARTUP_SECONDS = 900
"""For so long, a new node may still gain devices and labels, and lose taints of any name."""

_GKE = "cloud.google.com/gke-nodepool"
_LABELS = (
    GROUP_LABEL,
    KARPENTER_POOL,
    _GKE,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
    "doks.digitalocean.com/node-pool-id",
)
# The clouds' names that contain the pool's, whole. A looser match could take one pool for another.
_CLOUD_NAMES = (
    re.compile(r"eks-(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    re.compile(r"eksctl-.+?-nodegroup-(.+)-NodeGroup-\w+"),
    re.compile(r"aks-([a-z0-9]+)-[0-9]+-vmss"),
)
# GKE shortens the pool's name, but names each node after its instance group.
_GKE_NODE = re.compile(r"(gke-.+)-[a-z0-9]{4}")
# A node with such a taint is starting, failing or leaving, so a new one would not be like it.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
# By these, Cluster Autoscaler knows a node whose GPUs are still to come.
_GPU_LABELS = (
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
    "cluster-api/accelerator",
)


@dataclass(slots=True)
class NodeGroup:
    name: str
    label: str | None = None
    """None while no node is known to be in it."""
    count: int = 0
    models: list[int] = field(default_factory=list)
    """The indexes of the nodes that a new one would be like. Without any, it could be anything."""
    min_size: int | None = None
    max_size: int | None = None
    source: SizeSource = "unknown"
    autoscaler_names: list[str] = field(default_factory=list)
    is_declared: bool = False
    """The settings name it, so its name is its label's value even while it has no node."""

    @property
    def headroom(self) -> float:
        """How many nodes could come, counting those that would replace unusable ones."""
        if self.max_size is None:
            return math.inf
        is_unmatched = self.label is None
        return max(self.max_size - (self.count if is_unmatched else len(self.models)), 0)


class NodeGroups:
    """Worked out on demand, and kept until a node or the autoscaler's status changes."""

    def __init__(
        self, cache: Cache, declared: Sequence[NodeGroupSetting], settings: AutoscalerSettings
    ) -> None:
        self._cache = cache
        self._declared = declared
        self._labels = (settings.group_label, *_LABELS) if settings.group_label else _LABELS
        self._has_sizes = any(each.max_size is not None for each in declared)
        self._has_class = bool(settings.provisioning_class)
        generations = cache.nodes.generations
        self._settling = Memo(self._find_settling, lambda: generations.predicates)
        self.all = Memo(self._survey, lambda: (generations.predicates, cache.autoscaler_groups))

    @property
    def are_sized(self) -> bool:
        """Until something says how large groups get, any number of any nodes could come."""
        return self._has_sizes or bool(self._cache.autoscaler_groups)

    @property
    def has_autoscaler(self) -> bool:
        """Whether there may be one: a setting, its status or a node's label tells of groups."""
        return self._has_class or bool(self.all())

    def is_removable(self, view: NodeView) -> bool:
        """Whether an autoscaler is known that would remove the node once it seems unneeded."""
        labels = view.metadata.labels
        if KARPENTER_POOL in labels:
            return True
        # The nodes of a group that is matched to no label could be any.
        return self.are_sized and (
            any(map(labels.get, self._labels)) or any(g.count and not g.label for g in self.all())
        )

    @property
    def settled_at(self) -> Floats:
        """For each node, from when it is taken to be all that it will be."""
        return self._settling()

    def _find_settling(self) -> Floats:
        moments = np.full(self._cache.nodes.size, -math.inf)
        for index, view in self._cache.nodes.views():
            if _awaits_gpus(view):
                moments[index] = math.inf
            elif created := view.metadata.creation_timestamp:
                moments[index] = parse_time(created) + STARTUP_SECONDS
        return moments

    def _survey(self) -> list[NodeGroup]:
        groups: dict[str, NodeGroup] = {}
        # By each name that an autoscaler may know nodes under: their indexes, by group.
        aliases: defaultdict[str, defaultdict[str, set[int]]] = defaultdict(
            lambda: defaultdict(set)
        )
        made_to_measure = set()
        for index, view in self._cache.nodes.views():
            labels = view.metadata.labels
            if not (present := [label for label in self._labels if labels.get(label)]):
                continue
            name = labels[present[0]]
            group = groups.get(name) or groups.setdefault(name, NodeGroup(name, present[0]))
            group.count += 1
            if KARPENTER_POOL in labels or labels.get(_GKE, "").startswith("nap-"):
                made_to_measure.add(name)
            elif _is_typical(view):
                group.models.append(index)
            for label in present:
                aliases[labels[label]][name].add(index)
            if match := _GKE_NODE.fullmatch(view.metadata.name):
                aliases[f"{match[1]}-grp"][name].add(index)
        self._size_by_autoscaler(groups, aliases)
        for name in made_to_measure:
            # Their provisioner makes whatever node a pod needs, in new groups if it must.
            group = groups[name]
            group.models, group.min_size, group.max_size, group.source = [], None, None, "unknown"
        for setting in self._declared:
            _size_by_setting(groups.setdefault(setting.name, NodeGroup(setting.name)), setting)
        return [groups[name] for name in sorted(groups)]

    def _size_by_autoscaler(
        self, groups: dict[str, NodeGroup], aliases: dict[str, defaultdict[str, set[int]]]
    ) -> None:
        if not self._cache.autoscaler_groups:
            return
        told = {
            alias: each.name for each in self._declared for alias in each.autoscaler_names or ()
        }
        parts: defaultdict[str, list[AutoscaledGroup]] = defaultdict(list)
        managed: defaultdict[str, set[int]] = defaultdict(set)
        for entry in self._cache.autoscaler_groups:
            last_part = entry.name.rpartition("/")[2]
            if name := told.get(entry.name) or told.get(last_part):
                parts[name].append(entry)
                continue
            alias = _pool_name(last_part)
            for name, indexes in aliases.get(alias, {alias: set()}).items():
                parts[name].append(entry)
                managed[name] |= indexes
        for name in groups.keys() | parts.keys():
            entries = parts[name]
            group = groups.setdefault(name, NodeGroup(name, count=sum(e.nodes for e in entries)))
            # The autoscaler neither adds nor removes the nodes that are in none of its groups.
            is_told = name in told.values() and entries
            fixed = 0 if is_told or not group.label else group.count - len(managed[name])
            largest = [entry.max_size for entry in entries if entry.max_size is not None]
            group.autoscaler_names = [entry.name for entry in entries]
            group.min_size = fixed + sum(entry.min_size for entry in entries)
            if len(largest) == len(entries):
                group.max_size, group.source = fixed + sum(largest), "autoscaler"


def _size_by_setting(group: NodeGroup, setting: NodeGroupSetting) -> None:
    group.is_declared = True
    if setting.min_size is not None:
        group.min_size = setting.min_size
    if setting.max_size is not None:
        group.max_size, group.source = setting.max_size, "settings"


def _pool_name(cloud_name: str) -> str:
    matches = (pattern.fullmatch(cloud_name) for pattern in _CLOUD_NAMES)
    return next((match[1] for match in matches if match), cloud_name)


def _is_typical(view: NodeView) -> bool:
    finite = any(taint.key.startswith(_PASSING_TAINTS) for taint in view.spec.taints)
    return not (finite or view.spec.unschedulable)


def _awaits_gpus(view: NodeView) -> bool:
    """The kubelet lists a device as 0 while its plugin is down, or offers it under another name."""
    listed = view.status.allocatable
    vendors = tuple(name.removesuffix("gpu") for name in listed if name.endswith("/gpu"))
    if not (vendors or any(label in view.metadata.labels for label in _GPU_LABELS)):
        return False
    devices = {name: n for name, n in listed.items() if name.startswith((*vendors, "nvidia.com/"))}
    return not any(amounts_of(devices).values())
