"""A gang's required topology, which no autoscaler sees, and the domains to ask one for."""

from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from maar.api.selectors import Selector
from maar.scheduler.autoscaling.maximum import node_terms
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Mask
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.bounds import Demand, could_hold, measure
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.placer import Placer
from maar.scheduler.placement.topology import homes_of, open_to

_HOSTNAME = "kubernetes.io/hostname"
_PLACES = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")
_MOST_DOMAINS = 8


class Domain(NamedTuple):
    label: str
    value: str | None = None
    """None leaves it to the autoscaler, as long as it is the same for all pods."""

    def __str__(self) -> str:
        return f"any one {self.label}" if self.value is None else f"{self.label}={self.value}"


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

    def prospects(self, gang: Gang, asking: list[Pod]) -> Prospects | None:
        """None if it requires no topology, or the `asking` pods' own rules tell of it."""
        if not ((label := gang.spec.root.topology.required) and asking):
            return None
        pod_sets = self._placer.pod_sets(asking)
        terms = [node_terms(pod_set[0].shape, about=label) for pod_set in pod_sets]
        if _name_one_value(terms) or label in self._placer.shared_labels(pod_sets):
            return None
        fits = self._fits_across(pod_sets)
        tier = open_to(self._cache, gang)
        has_home = len(tier.domains_of(homes_of(gang.placed.values()))) > 0
        anywhere = [] if has_home else [Domain(label)]
        if label == _HOSTNAME and not has_home:
            return Prospects(fits, anywhere, anywhere)

        grown, is_open_ended = self._growth(label, pod_sets)
        grown_codes = set(tier.codes[grown].tolist())
        room = measure(self._placer, Demand.whole(pod_sets), self._nodes.inventory, tier).pods
        values = {code: tier.paths[code][-1] for code in tier.codes[tier.codes >= 0].tolist()}
        accepted = (code for code in values if all(_accepts(each, values[code]) for each in terms))
        ranked = nsmallest(
            _MOST_DOMAINS, accepted, key=lambda c: (c not in grown_codes, -room[c], c)
        )
        domains = [Domain(label, values[code]) for code in ranked] + anywhere
        growing = domains if is_open_ended else domains[: len(grown_codes.intersection(ranked))]
        return Prospects(fits, domains, growing)

    def _fits_across(self, pod_sets: list[PodSet]) -> bool:
        """As an autoscaler finds out: it packs pod after pod, and knows of no reservation."""
        placer = self._placer
        with Statement(self._cache, reservations=()) as statement:
            if not could_hold(placer, Demand.whole(pod_sets), self._nodes.inventory):
                return False
            if len(pod_sets) == 1 and not placer.constraints(pod_sets[0][0]):
                return True
            return all(placer.place(each, statement) == len(each) for each in pod_sets)

    def _growth(self, label: str, pod_sets: list[PodSet]) -> tuple[Mask, bool]:
        """The nodes whose domains would get more like them, and whether any other domain might.

        Cluster Autoscaler expects a new node to have the labels of one that its group has. If some
        group's nodes land where they will, it may order those for any domain, again and again.
        """
        groups, codes = self.framework.node_groups, self._nodes.label_values(label).codes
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
            is_shown = len(models) > spread or label in (*_PLACES, group.label)
            if spread > max(len(group.autoscaler_names), 1) or not is_shown:
                return np.zeros_like(grown), False
            grown[models] = True
        return grown, is_open_ended and label != _HOSTNAME


def _accepts(terms: list[Selector], value: str) -> bool:
    return any(all(each.accepts(value) for each in term) for term in terms)


def _name_one_value(terms_by_pod: list[list[Selector]]) -> bool:
    named = {
        next((each.values for each in term if each.operator == "In"), ())
        for terms in terms_by_pod
        for term in terms
    }
    return len(named) == 1 and len(named.pop()) == 1
