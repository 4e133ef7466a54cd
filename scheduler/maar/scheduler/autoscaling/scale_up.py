"""Takes the reason `Unschedulable` from a gang that more nodes would not help."""

import math
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from maar.scheduler.autoscaling.hard_rules import fault_of
from maar.scheduler.autoscaling.maximum import Excess, are_groups_too_small, excess_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import FilterPlugin
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.members import PodSet

MEMORY_SECONDS = 6 * 3600
"""A group at zero may be given larger machines, and nothing would tell of it."""


class _Finding(NamedTuple):
    why: str
    basis: object
    nodes: frozenset[str]
    until: float = math.inf


class ScaleUp:
    def __init__(self, cache: Cache, framework: Framework, allocator: Allocator) -> None:
        self._cache = cache
        self._framework = framework
        self._allocator = allocator
        self._absolute = [
            each for each in framework.plugins(FilterPlugin) if each.rules_out_new_nodes
        ]
        """The rules that can shut a pod out of every node, also those that do not exist yet."""
        self._findings: WeakKeyDictionary[Gang, _Finding] = WeakKeyDictionary()
        self._node_names = lru_cache(1)(lambda _generation: frozenset(cache.nodes.by_name))

    def run(self, gang: Gang, diagnosis: Diagnosis | None) -> Diagnosis | None:
        if diagnosis is None or diagnosis.reason is not Reason.NODES:
            return diagnosis
        if field := fault_of(self._cache, gang):
            why = f"{field} fits none of the network's tiers"
            return _because(diagnosis.retrying(on=EventType.NODES), Reason.UNSUPPORTED, why)
        may_be_barred = diagnosis.unresolvable or diagnosis.hints & EventType.STORAGE
        if not (may_be_barred or self._framework.node_groups.are_sized):
            return diagnosis
        pod_sets = self._allocator.pod_sets(gang)
        if may_be_barred and (barred := self._barred(pod_sets)):
            pod_sets = [pod_set for pod_set in pod_sets if pod_set[0].key not in barred]
            diagnosis = replace(
                diagnosis, hints=diagnosis.hints | EventType.STORAGE, exceptions=barred
            )
            tasks = Counter(pod.task for pod_set in pod_sets for pod in pod_set)
            if not (tasks and gang.is_completed_by(tasks)):
                cause = next(iter(barred.values()))
                return _because(diagnosis, cause.reason, cause.message)
        excess = self._excess(gang, pod_sets)
        diagnosis = diagnosis.retrying(at=excess.retry_at)
        return _because(diagnosis, Reason.MAXIMUM, excess.why) if excess.why else diagnosis

    def _excess(self, gang: Gang, pod_sets: list[PodSet]) -> Excess:
        """Only a finding that the groups are too small outlives the nodes that it was made from.

        Otherwise the gang would make a group grow from zero again each time that it has shrunk.
        """
        cache, framework = self._cache, self._framework
        excess, old = excess_of(cache, framework, gang, pod_sets), self._findings.pop(gang, None)
        if not (excess.why or old):
            return excess
        pods = [(pod_set[0].shape, len(pod_set)) for pod_set in pod_sets]
        sizes = [(each.name, each.max_size) for each in cache.autoscaler_groups]
        basis = gang.missing, pods, sizes, framework.groups_open_to(gang)
        nodes = self._node_names(cache.nodes.generations.labels)
        if excess.why:
            if are_groups_too_small(cache, framework, gang, pod_sets):
                self._findings[gang] = _Finding(excess.why, basis, nodes)
        elif old and old.basis == basis and nodes <= old.nodes and self._has_blind_spot():
            until = min(old.until, cache.now + MEMORY_SECONDS)
            if cache.now < until:
                self._findings[gang] = old._replace(until=until)
                return Excess(old.why, until)
        return excess

    def _has_blind_spot(self) -> bool:
        return any(
            group.headroom and not group.models for group in self._framework.node_groups.all()
        )

    def _barred(self, pod_sets: list[PodSet]) -> dict[str, Diagnosis]:
        """The reason for a shortfall is about one pod, and about the nodes that there are."""
        barred: dict[str, Diagnosis] = {}
        for pod_set in pod_sets:
            framework = (each for each in self._absolute if each.filter_key(pod_set[0]) is not None)
            verdicts = (verdict for each in framework for verdict in each.filter(pod_set[0]))
            if verdict := next((v for v in verdicts if v.reason is not Reason.NODES), None):
                diagnosis = Diagnosis(verdict.reason, verdict.cause)
                barred.update(dict.fromkeys((pod.key for pod in pod_set), diagnosis))
        return barred


def _because(diagnosis: Diagnosis, reason: Reason, why: str) -> Diagnosis:
    return replace(diagnosis.noting(f"More nodes would not help: {why}", reason), exceptions={})
