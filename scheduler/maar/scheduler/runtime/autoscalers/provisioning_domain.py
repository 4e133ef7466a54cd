"""Which domain a gang with a hard topology asks for, and what it is told if it cannot."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from maar.api import keys
from maar.api.kinds import Object
from maar.api.times import parse_time
from maar.scheduler.autoscaling.hard_rules import HardRule
from maar.scheduler.autoscaling.topology import Domain, Prospects
from maar.scheduler.runtime.autoscalers.provisioning_request import (
    RETRY_SECONDS,
    Progress,
    Stage,
    domain_of,
    progress_of,
)

_LONGEST_LABEL = 317
_INSTEAD = {
    keys.REQUIRED_TOPOLOGY: f"use {keys.PREFERRED_TOPOLOGY} instead",
    keys.TOPOLOGY_WAIT: "let that time pass",
    "networkTopology": "make its mode soft",
}


@dataclass(slots=True)
class DomainChoice:
    """It stays with a domain until the autoscaler refuses it: each change can bring more nodes."""

    current: Domain | None = None
    refused: set[Domain] = field(default_factory=set)

    def choose(
        self, label: str, candidates: list[Domain], requests: Iterable[Object], now: float
    ) -> Domain | None:
        """`requests` are the gang's own, which tell a new scheduler the last one's choice."""
        made = {domain_of(each): progress_of(each) for each in requests}
        current = self.current or next(filter(None, made), None)
        progress = made.get(current)
        if current and current.label == label and progress and progress.is_booked:
            self.current = current
            return current
        if current and progress and _is_refusal(current, progress):
            self.refused.add(current)
            if not self.refused.issuperset(candidates):
                current = None
            elif progress.since and now >= parse_time(progress.since) + RETRY_SECONDS:
                current, self.refused = None, set()
        if current not in candidates:
            untried = [each for each in candidates if each not in self.refused]
            current = next(iter(untried or candidates), None)
        self.current = current
        return current


def _is_refusal(domain: Domain, progress: Progress) -> bool:
    # Left to choose, an autoscaler may spread the nodes over several domains after all.
    is_in_vain = progress.stage is Stage.EXPIRED and domain.value is None
    return is_in_vain or progress.stage in (Stage.REFUSED, Stage.FAILED)


def warning_of(prospects: Prospects, rule: HardRule) -> str:
    """For a gang whose pods are all that an autoscaler has to go by."""
    noun = rule.noun[:_LONGEST_LABEL]
    blind = f"An autoscaler does not see {rule.field}"
    if prospects.fits_across:
        effect = f"and finds room for the pods outside one {noun}, so it orders no nodes for them"
    else:
        effect = f"so any nodes that it adds may be in the wrong {noun}"
    if not rule.labels:
        why = f"None can be asked for one {noun}, as no node label tells them apart"
        return f"{blind}, {effect}. {why}: name the tier after such a label, or set topologyLabels"
    best = next((each for each in prospects.domains if each.value is not None), None)
    own = f"a nodeSelector such as {best}" if best else f"a required podAffinity by {noun}"
    if any(each.is_per_subgroup for each in prospects.domains):
        own += " within each subgroup"
    return f"{blind}, {effect}. Give the pods {own}, or {_INSTEAD[rule.field]}"
