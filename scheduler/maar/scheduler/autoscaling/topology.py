"""A gang's hard topology, which no autoscaler sees, and the domains to ask one for."""

from collections.abc import Iterable
from heapq import nsmallest
from typing import NamedTuple, Self

import numpy as np

from maar.api.selectors import Selector
from maar.scheduler.autoscaling.hard_rules import HardRule, hard_rule
from maar.scheduler.autoscaling.maximum import node_terms
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.bounds import Demand, could_hold, measure
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.placer import Placer
from maar.scheduler.placement.topology import homes_of, open_to, scope_of

_HOSTNAME = "kubernetes.io/hostname"
_PLACES = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")
_MOST_DOMAINS = 8


class Domain(NamedTuple):
    label: str
    value: str | None = None
    """None leaves it to the autoscaler, as long as it is the same for all pods."""
    above: tuple[tuple[str, str | None], ...] = ()
    """The rest of its path, since two spines can each have a rack of one name."""
    is_per_subgroup: bool = False
    """The gang as a whole may go anywhere."""

    @classmethod
    def of(cls, path: Iterable[tuple[str, str | None]]) -> Self:
        *above, own = path
        return cls(*own, tuple(above))

    @property
    def path(self) -> tuple[tuple[str, str | None], ...]:
        return *self.above, (self.label, self.value)

    def __str__(self) -> str:
        if self.is_per_subgroup:
            return f"each subgroup in one {self.label}"
        if self.value is None:
            return f"any one {self.label}"
        return ",".join(f"{label}={value}" for label, value in self.path)


class Prospects(NamedTuple):
    fits_across: bool
    """Without the topology the pods have room, so that they make no autoscaler add a node."""
    domains: list[Domain]
    """Those that could be asked for, the best first."""
    growing: list[Domain]
    """Of those, the ones where a node that was ordered for them can be trusted to land."""


class HiddenTopology:
    def __init__(self, cache: Cache, framework: Framework) -> None:
        self.framework = framework
        self._cache = cache
        self._nodes = cache.nodes
        self._placer = Placer(cache, framework)

    def rules(self, gang: Gang, pods: Iterable[Pod]) -> dict[SubJob | None, HardRule]:
        """The gang's own under None, and then those of these pods' subgroups."""
        subjobs = dict.fromkeys([None, *(pod.subjob for pod in pods)])
        return {each: rule for each in subjobs if (rule := hard_rule(self._cache, gang, each))}

    def prospects(self, gang: Gang, asking: list[Pod]) -> Prospects | None:
        """None if it requires no topology, or the `asking` pods' own rules tell of it."""
        if not (asking and (rules := self.rules(gang, asking))):
            return None
        pod_sets = self._placer.pod_sets(asking)
        if not all(each.labels for each in rules.values()):
            return Prospects(self._fits_across(pod_sets), [], [])
        own = rules.pop(None, None)
        if own and not rules and all(self._is_told(label, pod_sets) for label in own.labels):
            return None
        paths = {rule.labels: subjob for subjob, rule in rules.items()}
        growths = (
            self._growth(gang, subjob, labels, pod_sets)
            for labels, subjob in paths.items()
            if _HOSTNAME not in labels
        )
        are_trusted = all(grown.any() or is_open_ended for grown, is_open_ended in growths)
        if own:
            domains, growing = self._domains(gang, own.labels, pod_sets)
        else:
            domains = growing = [Domain(next(iter(paths))[-1], is_per_subgroup=True)]
        return Prospects(self._fits_across(pod_sets), domains, growing if are_trusted else [])

    def of_subgroups(self, gang: Gang, pods: Iterable[Pod]) -> dict[SubJob, Domain]:
        """Where each must go: to its members on nodes, or else to any one domain."""
        found = {}
        for subjob, rule in self.rules(gang, pods).items():
            if subjob and rule.labels:
                tier = open_to(self._cache, gang, subjob)
                homes = [each for each in homes_of(subjob.placed.values()) if tier.codes[each] >= 0]
                home = self._domain_at(homes[0], rule.labels) if homes else None
                found[subjob] = home or _any_one(rule.labels)
        return found

    def _is_told(self, label: str, pod_sets: list[PodSet]) -> bool:
        terms = [node_terms(pod_set[0].shape, about=label) for pod_set in pod_sets]
        return _name_one_value(terms) or label in self._placer.shared_labels(pod_sets)

    def _domains(
        self, gang: Gang, labels: tuple[str, ...], pod_sets: list[PodSet]
    ) -> tuple[list[Domain], list[Domain]]:
        """As in `Prospects`."""
        tier = open_to(self._cache, gang)
        has_home = len(tier.domains_of(homes_of(gang.placed.values()))) > 0
        anywhere = [] if has_home else [_any_one(labels)]
        if _HOSTNAME in labels and not has_home:
            return anywhere, anywhere
        tier = tier.within(self.framework.anti_affinity.pre_filter_result(pod_sets[0][0]))
        grown, is_open_ended = self._growth(gang, None, labels, pod_sets)
        grown_codes = set(tier.codes[grown].tolist())
        room = measure(self._placer, Demand.whole(pod_sets), self._nodes.inventory, tier).pods
        terms = {label: [node_terms(s[0].shape, about=label) for s in pod_sets] for label in labels}
        members = {code: index for index, code in enumerate(tier.codes.tolist()) if code >= 0}
        accepted = {
            code: domain
            for code, index in members.items()
            if (domain := self._domain_at(index, labels))
            and all(_accepts(each, value) for label, value in domain.path for each in terms[label])
        }
        ranked = nsmallest(
            _MOST_DOMAINS, accepted, key=lambda c: (c not in grown_codes, -room[c], c)
        )
        domains = [accepted[code] for code in ranked] + anywhere
        trusted = len(domains) if is_open_ended else len(grown_codes.intersection(ranked))
        return domains, domains[:trusted]

    def _domain_at(self, index: int, labels: tuple[str, ...]) -> Domain | None:
        view = self._nodes.by_index[index].view
        if not (view and labels[-1] in (own := view.metadata.labels)):
            return None
        return Domain.of((label, own[label]) for label in labels if label in own)

    def _fits_across(self, pod_sets: list[PodSet]) -> bool:
        """As an autoscaler finds out: it packs pod after pod, and knows of no reservation."""
        placer = self._placer
        with Statement(self._cache, reservations=()) as statement:
            if not could_hold(placer, Demand.whole(pod_sets), self._nodes.inventory):
                return False
            if len(pod_sets) == 1 and not placer.constraints(pod_sets[0][0]):
                return True
            return all(placer.place(each, statement) == len(each) for each in pod_sets)

    def _growth(
        self, gang: Gang, subjob: SubJob | None, labels: tuple[str, ...], pod_sets: list[PodSet]
    ) -> tuple[Mask, bool]:
        """The nodes whose domains would get more like them, and whether any other domain might.

        Cluster Autoscaler expects a new node to have the labels of one that its group has. If some
        group's nodes land where they will, it may order those for any domain, again and again.
        """
        groups, codes = self.framework.node_groups, scope_of(self._cache, gang, subjob).hard.codes
        starting = groups.settled_at > self._cache.now
        suitable = [self._placer.suitability(pod_set[0].shape).allowed for pod_set in pod_sets]
        useful = np.logical_or.reduce([starting, *suitable]) & (codes >= 0)
        grown, is_open_ended = np.zeros(self._nodes.size, np.bool_), False
        for group in groups.all():
            is_open_ended |= bool(group.headroom and not group.models)
            models = [index for index in group.models if useful[index]]
            if not (models and (group.headroom or starting[models].any())):
                continue
            # A pool that spans zones is one of the autoscaler's groups in each of them.
            spread = len(set(codes[models].tolist()))
            is_shown = len(models) > spread or {*labels} <= {*_PLACES, group.label}
            if spread > max(len(group.autoscaler_names), 1) or not is_shown:
                return np.zeros_like(grown), False
            grown[models] = True
        return grown, is_open_ended and _HOSTNAME not in labels


def _any_one(labels: tuple[str, ...]) -> Domain:
    return Domain.of((label, None) for label in labels)


def _accepts(terms: list[Selector], value: str | None) -> bool:
    return any(all(each.accepts(value) for each in term) for term in terms)


def _name_one_value(terms_by_pod: list[list[Selector]]) -> bool:
    named = {
        next((each.values for each in term if each.operator == "In"), ())
        for terms in terms_by_pod
        for term in terms
    }
    return len(named) == 1 and len(named.pop()) == 1
