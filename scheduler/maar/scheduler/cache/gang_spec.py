"""What a gang asks for, and the adapter that reads it from a Volcano PodGroup."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import msgspec

from maar.api import keys
from maar.api import podgroup as api
from maar.api.cards import VGPU_MEMORY_PERCENTAGE
from maar.api.pod_sets import PodSet, decode_pod_sets
from maar.api.podgroup import GroupPhase, NetworkTopology, PodGroup
from maar.api.quantity import Amounts, add_to, amounts_of
from maar.api.selectors import selector_of
from maar.api.times import parse_duration
from maar.pods.defaults import SpecDefaults
from maar.pods.requests import pod_requests
from maar.scheduler.cache.group_terms import GroupTerms, group_terms
from maar.scheduler.cache.scopes import NetworkRule, Topology
from maar.scheduler.cache.subjobs import SubGroupPolicy
from maar.scheduler.cache.task_rules import TaskRules, task_rules

# No node has these parts of minResources. The first three are for ResourceQuotas.
_NOT_OF_NODES = ("requests.", "limits.", "count/", VGPU_MEMORY_PERCENTAGE)
_LONGEST_REASON = 600
_decode_counts = msgspec.json.Decoder(dict[str, Annotated[int, msgspec.Meta(ge=0)]]).decode


class _Labels(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    required: str = ""
    preferred: str = ""


class SubGroup(NamedTuple):
    """Pods of which `minimum` must run together, with the minimum of each child among them."""

    minimum: int
    topology: Topology = Topology()
    children: Mapping[str, "SubGroup"] = {}
    """By name. A leaf has the pods of the task of its name."""


@dataclass(frozen=True)
class GangSpec:
    root: SubGroup = field(default=SubGroup(1))
    """It has all of the pods, also those of a task that has no minimum and so no leaf."""
    policies: tuple[SubGroupPolicy, ...] = ()
    """They divide the pods by their labels, across the tasks."""
    topology_wait_seconds: float = 0
    anti_affinity: GroupTerms = field(default=GroupTerms())
    task_rules: TaskRules | None = None
    queue: str = keys.DEFAULT_QUEUE
    resources: Amounts = field(default_factory=dict)
    pod_sets: tuple[PodSet, ...] = ()
    """The pods that `resources` adds up, if the group tells."""
    priority_class: str = ""
    succeeded: dict[str, int] = field(default_factory=dict)
    """By task, the members that succeeded and whose pods are gone."""
    estimate_seconds: float = field(default=math.inf, repr=False)
    sla_seconds: float | None = None
    unsupported: str = ""
    missing_source: str = ""
    """Why the gang of another API must wait for the object that describes it."""
    ignored: tuple[str, ...] = ()
    """A complaint about each annotation or preference that could not be read."""

    @property
    def minimum(self) -> int:
        return self.root.minimum

    @cached_property
    def equivalence_key(self) -> str:
        """It leaves out the estimate, so some equivalent gangs may backfill and others not."""
        return repr(self)

    def without_minimums(self) -> Self:
        policies = tuple(each._replace(size=1, minimum=0) for each in self.policies)
        return replace(self, root=SubGroup(1, self.root.topology), policies=policies)


def spec_of(group: PodGroup) -> GangSpec:
    spec, annotations = group.spec, group.metadata.annotations
    ignored = []

    def duration(*names: str) -> float | None:
        for name in filter(annotations.__contains__, names):
            try:
                if (seconds := parse_duration(annotations[name])) > 0:
                    return seconds
                ignored.append(f"annotation {name}: write a duration above zero, like 1h30m")
            except ValueError as error:
                ignored.append(f"annotation {name}: {error}")
        return None

    try:
        succeeded = _decode_counts(annotations.get(keys.SUCCEEDED_MEMBERS, "{}"))
    except msgspec.DecodeError:
        succeeded = {}
        ignored.append(f'annotation {keys.SUCCEEDED_MEMBERS}: write it like {{"worker": 2}}')
    try:
        pod_sets = decode_pod_sets(annotations.get(keys.POD_SETS, "[]"))
    except msgspec.DecodeError as error:
        pod_sets = ()
        ignored.append(f"annotation {keys.POD_SETS}: {error}")
    tasks = {task: SubGroup(count) for task, count in spec.min_task_member.items() if count}
    are_within_minimum = spec.min_member >= sum(spec.min_task_member.values())
    topology = Topology(
        required=annotations.get(keys.REQUIRED_TOPOLOGY, "").strip(),
        preferred=annotations.get(keys.PREFERRED_TOPOLOGY, "").strip(),
        network=_rule(spec.network_topology),
    )
    policies, unsupported = _policies(spec.sub_group_policy, annotations)
    # So a running gang whose minSubGroups rises is growing, as when its minMember does.
    minimum = max(spec.min_member, 1, sum(each.size * each.minimum for each in policies))
    anti_affinity, faults, bad_terms = group_terms(spec.topology_affinity)
    rules, bad_entries = task_rules(group)
    ignored += bad_terms + bad_entries
    told = annotations.get(keys.UNSUPPORTED, "")[:_LONGEST_REASON]
    return GangSpec(
        root=SubGroup(minimum, topology, tasks if are_within_minimum else {}),
        policies=policies,
        anti_affinity=anti_affinity,
        task_rules=rules,
        topology_wait_seconds=duration(keys.TOPOLOGY_WAIT) or 0,
        queue=spec.queue or keys.DEFAULT_QUEUE,
        resources={
            name: amount
            for name, amount in amounts_of(spec.min_resources).items()
            if amount > 0 and not name.startswith(_NOT_OF_NODES)
        },
        pod_sets=pod_sets,
        priority_class=spec.priority_class_name,
        succeeded=succeeded,
        estimate_seconds=duration(keys.RUNNING_ESTIMATE) or math.inf,
        sla_seconds=duration(keys.SLA_WAITING_TIME, "sla-waiting-time"),
        unsupported=told or unsupported or next(iter(faults), ""),
        missing_source=annotations.get(keys.MISSING_SOURCE, "")[:_LONGEST_REASON],
        ignored=tuple(ignored),
    )


def with_defaults(spec: GangSpec, group: PodGroup, defaults: SpecDefaults) -> GangSpec:
    """With what the API server will add to the pods. Those that run may be older than that."""
    if not spec.pod_sets:
        return spec
    has_started = group.status.phase not in (None, GroupPhase.PENDING, GroupPhase.INQUEUE)
    resources, pod_sets = dict(spec.resources), []
    try:
        for each in spec.pod_sets:
            pod = each.spec
            if each.withheld or not has_started:
                pod = defaults.complete(pod, group.metadata.namespace)
            if pod != each.spec:
                add_to(resources, pod_requests(pod), each.count)
                add_to(resources, pod_requests(each.spec), -each.count)
            pod_sets.append(msgspec.structs.replace(each, spec=pod))
    except ValueError as error:
        return replace(
            spec, pod_sets=(), ignored=(*spec.ignored, f"annotation {keys.POD_SETS}: {error}")
        )
    resources = {name: amount for name, amount in resources.items() if amount > 0}
    return replace(spec, resources=resources, pod_sets=tuple(pod_sets))


def _rule(topology: NetworkTopology | None) -> NetworkRule | None:
    if topology is None:
        return None
    is_hard = topology.mode == "hard"
    return NetworkRule(is_hard, topology.highest_tier_allowed, topology.highest_tier_name)


def _policies(
    given: list[api.SubGroupPolicy], annotations: Mapping[str, str]
) -> tuple[tuple[SubGroupPolicy, ...], str]:
    """Or else none, and what is wrong."""
    if len(given) > api.MOST_SUB_GROUP_POLICIES:
        return (), f"subGroupPolicy has over {api.MOST_SUB_GROUP_POLICIES} entries; merge some"
    try:
        text = annotations.get(keys.SUBGROUP_TOPOLOGY, "{}")
        by_name = msgspec.json.decode(text, type=dict[str, _Labels])
    except msgspec.DecodeError:
        example = '{"workers": {"required": "example.com/rack"}}'
        return (), f"annotation {keys.SUBGROUP_TOPOLOGY}: write it like {example}"
    policies = []
    for place, each in enumerate(given):
        try:
            hash(selector := selector_of(each.label_selector or {}))
        except (AttributeError, KeyError, TypeError):
            return (), f"subGroupPolicy[{place}].labelSelector is no label selector; correct it"
        size, labels = max(each.sub_group_size, 1), by_name.get(each.name, _Labels())
        topology = Topology(
            required=labels.required,
            preferred=labels.preferred,
            network=_rule(each.network_topology),
        )
        label_keys = tuple(each.match_label_keys)
        policies.append(
            SubGroupPolicy(each.name, size, each.min_sub_groups, selector, label_keys, topology)
        )
    return tuple(policies), ""
