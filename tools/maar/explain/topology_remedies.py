"""The changes to a gang's network rules and subgroups, and to the cluster's tiers."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple

from maar.api import keys, kinds
from maar.api.job import Job, JobSpec
from maar.api.kinds import Object
from maar.api.podgroup import PodGroup
from maar.api.quantity import amounts_of, format_amounts
from maar.api.schedulerconfig import CONFIG_NAME
from maar.api.times import format_duration
from maar.explain.changes import Change, Patch, Remedy, by_patch, fixed
from maar.explain.findings import Findings
from maar.explain.owner import OwnObject
from maar.scheduler.cache.scopes import NetworkRule, highest_tier
from maar.scheduler.placement.topology import insists_until
from maar.webhooks.rules.topology import topologies_of

_MOST_RULES = 4
_MOST_NEW_TIERS = 4
_OF_NETWORK = re.compile("rack|spine|leaf|block|switch|clique|zone|network-node")


class _Rule(NamedTuple):
    """A hard networkTopology."""

    path: str
    rule: NetworkRule

    @property
    def pointer(self) -> str:
        return "/" + re.sub(r"\]?\.|\[", "/", self.path)


class TopologyRemedies:
    def __init__(self, findings: Findings, own: OwnObject) -> None:
        self._findings = findings
        self._gang = findings.gang
        self._own = own
        self._tiers = findings.cache.network.tiers
        self._numbers = findings.cache.network.tier_numbers
        self._names = {number: name for name, number in self._numbers.items()}
        self._spec = (Job if own.is_job else PodGroup).model_validate(own.body).spec
        self._rules = [
            _Rule(path, NetworkRule(True, each.highest_tier_allowed, each.highest_tier_name))
            for path, each in topologies_of(self._spec).items()
            if each.mode == "hard"
        ][:_MOST_RULES]

    def __iter__(self) -> Iterator[Remedy]:
        if insists_until(self._findings.cache, self._gang):
            yield fixed(self._shorter_wait())
        if self._rules and not self._tiers:
            yield from map(fixed, self._new_tiers())
        for each in self._rules:
            yield from self._other_tier(each)
        yield from map(fixed, map(self._softened, self._rules))
        if label := self._gang.spec.root.topology.required:
            annotations = {keys.REQUIRED_TOPOLOGY: None, keys.PREFERRED_TOPOLOGY: label}
            summary = f"turn the annotation {keys.REQUIRED_TOPOLOGY} into {keys.PREFERRED_TOPOLOGY}"
            body = {"metadata": {"annotations": annotations}}
            yield fixed(self._own.patch("topology", summary, body, again=True))

    def fewer_subgroups(self) -> Iterator[Remedy]:
        spec = self._spec
        if isinstance(spec, JobSpec):
            policies = (task.partition_policy for task in spec.tasks)
            minimums = [each.min_partitions if each else 0 for each in policies]
        else:
            minimums = [each.min_sub_groups for each in spec.sub_group_policy]
        several = [(place, least) for place, least in enumerate(minimums) if least > 1]
        for place, least in several[:_MOST_RULES]:
            yield Remedy(range(least - 1, 0, -1), partial(self._subgroups, place, least))

    def _subgroups(self, place: int, old: int, new: int) -> Change:
        """The gang's own minimum falls by as many pods, or it would ask for them still."""
        spec = self._spec
        if isinstance(spec, JobSpec):
            task, at = spec.tasks[place], f"/spec/tasks/{place}"
            size = task.partition_minimum // old
            others = sum(each.minimum for each in spec.tasks) - task.minimum
            total = min(spec.min_available, others + new * size)
            fields: Object = {f"{at}/partitionPolicy/minPartitions": new}
            fields |= {f"{at}/minAvailable": new * size, "/spec/minAvailable": total}
            summary = f'lower minPartitions of task "{task.name}" from {old} to {new}'
            return self._own.set_fields("subgroups", f"{summary}, and minAvailable in step", fields)
        policy, before = spec.sub_group_policy[place], self._gang.spec
        needed = max(before.minimum, sum(each.minimum * each.size for each in before.policies))
        left = needed - (old - new) * max(policy.sub_group_size, 1)
        fields = {f"/spec/subGroupPolicy/{place}/minSubGroups": new}
        fields["/spec/minMember"] = min(before.minimum, left)
        if resources := amounts_of(spec.min_resources):
            scaled = {name: -(-amount * left // needed) for name, amount in resources.items()}
            fields["/spec/minResources"] = format_amounts(scaled)
        rest = "minMember and minResources" if resources else "minMember"
        summary = f'lower minSubGroups of "{policy.name}" from {old} to {new}, and {rest} in step'
        return self._own.set_fields("subgroups", summary, fields)

    def _shorter_wait(self) -> Change:
        """A Job passes a new value on to its PodGroup, but not a removal."""
        blocked, key = self._gang.blocked, keys.TOPOLOGY_WAIT
        waited = int(self._findings.cache.now - blocked.since) if blocked else 0
        value = format_duration(waited) if self._own.is_job and waited > 0 else None
        summary = f"shorten {key} to {value}, which it has waited" if value else f"drop {key}"
        body = {"metadata": {"annotations": {key: value}}}
        return self._own.patch("topologyWait", summary, body, again=not value)

    def _limit(self, rule: NetworkRule) -> int | None:
        """None if it names no tier that there is."""
        if isinstance(highest_tier(self._tiers, self._numbers, rule), str):
            return None
        return self._numbers.get(rule.highest_tier_name, rule.highest_tier)

    def _other_tier(self, own: _Rule) -> Iterator[Remedy]:
        if (limit := self._limit(own.rule)) is not None:
            kind, lowest = "tier", limit + 1
        else:
            meant = get_close_matches(own.rule.highest_tier_name, self._numbers, n=1)
            kind, lowest = "tierName", self._numbers[meant[0]] if meant else 0

        def change(number: int) -> Change:
            name = self._names.get(number)
            if name and own.rule.highest_tier is None:
                limit: Object = {"highestTierName": name}
                tier = f'highestTierName "{name}"'
            else:
                limit = {"highestTierAllowed": number}
                tier = f"highestTierAllowed {number}" + (f" ({name})" if name else "")
            summary = f"{'allow' if kind == 'tier' else 'use'} {tier} in {own.path}"
            fields = {own.pointer: {"mode": "hard"} | limit}
            return self._own.set_fields(kind, summary, fields, again=True)

        if numbers := [number for number in self._tiers if number >= lowest]:
            yield Remedy(numbers, change)

    def _softened(self, own: _Rule) -> Change:
        summary = f"set {own.path}.mode to soft"
        fields: Object = {f"{own.pointer}/mode": "soft"}
        if own.rule.highest_tier_name and own.rule.highest_tier_name not in self._numbers:
            # Admission refuses an unknown name in any mode.
            summary, fields = f"{summary}, and drop its tier", {own.pointer: {"mode": "soft"}}
        return self._own.set_fields("soft", summary, fields, again=True)

    def _new_tiers(self) -> Iterator[Change]:
        """From the labels that the rules name, and those that sound like parts of a network."""
        nodes = self._findings.cache.nodes
        named = {each.rule.highest_tier_name for each in self._rules}
        views = [view.metadata.labels for _, view in nodes.views()]
        known = {key for labels in views for key in labels}
        likely = sorted(key for key in known if key in named or _OF_NETWORK.search(key.lower()))
        # The widest has the fewest values.
        likely.sort(key=lambda key: len(nodes.label_values(key).values))
        kept = sorted(likely, key=lambda key: key in named)[-_MOST_NEW_TIERS:]
        if labels := [key for key in likely if key in kept]:
            summary = f"define the tiers by the node labels {', '.join(labels)}"
            body = {"spec": {"topologyLabels": labels}}
            yield by_patch("tiers", summary, Patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, body))
