"""Clears the nodes of a revocable zone while its window is closed, a round each period.

The rounds are counted from when the window closed, so a restart neither adds one nor moves one.
"""

import math
import re
from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np

from maar.api import keys, kinds
from maar.scheduler.actions.preemption.victims import Bundle, Victims
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.queues import Queue
from maar.scheduler.decisions import Decision, Faulted, Revoked, Warned
from maar.scheduler.framework.framework import Framework
from maar.scheduler.plugins.tdm import TimeDivision

_AMOUNT = re.compile(r"([0-9]{1,9})(%?)")


class _Revocable(Victims):
    """The nodes were only lent, so the protections are those that hold against reclaim."""

    def __init__(self, cache: Cache, framework: Framework, gangs: list[Gang]) -> None:
        self._candidates = gangs
        super().__init__(cache, framework, Gang("tdm", Queue("")), {}, [])
        self.evictables = {True: framework.evictables("enableReclaimable")}
        self.takes_whole = {True: framework.takes_whole_gangs("shuffle")}

    def candidates(self) -> list[Gang]:
        return self._candidates

    def has_grounds(self, bundle: Bundle, besides: list[Bundle]) -> bool:
        return True


class Revoker:
    def __init__(self, cache: Cache, framework: Framework, plugin: TimeDivision) -> None:
        self._cache = cache
        self._framework = framework
        self._plugin = plugin
        self._rounds: dict[str, float] = {}
        """When each zone's next one is."""
        self._warned: WeakKeyDictionary[Gang, float] = WeakKeyDictionary()
        """With the closing that each was told of."""

    @property
    def next_timer(self) -> float:
        return min(self._rounds.values(), default=math.inf)

    def run(self) -> list[Decision]:
        now, spans = self._cache.now, self._plugin.spans
        due = [zone for zone, at in self._rounds.items() if at <= now]
        self._rounds |= {zone: self._next_round(zone) for zone in (due if self._rounds else spans)}
        if not (overdue := self._pods_in([zone for zone in due if not spans[zone].is_open])):
            return []
        victims = _Revocable(self._cache, self._framework, list(overdue))
        decisions: list[Decision] = []
        for gang in sorted(overdue, key=attrgetter("key")):
            victims.protections.clear()
            try:
                bundles = self._choose(gang, overdue[gang], victims)
            except Exception as error:
                decisions.append(Faulted(gang, error))
                continue
            if bundles:
                decisions.append(self._revoke(gang, bundles, overdue[gang], victims))
            else:
                decisions += self._warn(gang, overdue[gang], victims)
        return decisions

    def _next_round(self, zone: str) -> float:
        span, period = self._plugin.spans[zone], self._plugin.arguments.period_seconds
        if span.is_open:
            return span.until
        # The margin keeps a rounding error from naming the present round again.
        rounds = math.floor((self._cache.now - span.since + 1e-3) / period)
        return span.since + period * (rounds + 1)

    def _pods_in(self, zones: list[str]) -> dict[Gang, dict[Pod, str]]:
        found: dict[Gang, dict[Pod, str]] = {}
        for zone in zones:
            for index in np.flatnonzero(self._plugin.nodes_of(zone)).tolist():
                for pod in self._cache.nodes.by_index[index].pods.values():
                    if pod.gang and pod.state is PodState.PLACED:
                        found.setdefault(pod.gang, {})[pod] = zone
        return found

    def _choose(self, gang: Gang, zones: dict[Pod, str], victims: Victims) -> list[Bundle]:
        """A budget sets the pace. It stops all eviction only where the queue lets tenants do so."""
        budget = _budget(gang)
        is_firm = budget is not None and victims.heeds(gang)
        bundles: list[Bundle] = []
        going: set[Pod] = set()
        most = 1 if budget is None else budget
        for pod in sorted(zones, key=self._framework.pod_rank, reverse=True):
            if pod in going or not victims.judge_pod(pod):
                continue
            if not (bundle := victims.bundle(pod, bundles)):
                continue
            if len(going) + len(bundle.pods) > most and (bundles or is_firm):
                victims.protections.add("its jdb- annotation")
                break
            bundles.append(bundle)
            going.update(bundle.pods)
        return bundles

    def _warn(self, gang: Gang, zones: dict[Pod, str], victims: Victims) -> list[Warned]:
        zone = min(zones.values())
        closed_at = self._plugin.spans[zone].since
        is_binding = not all(pod.is_bound for pod in gang.placed.values())
        if gang.group is None or is_binding or self._warned.get(gang) == closed_at:
            return []
        self._warned[gang] = closed_at
        by = " or ".join(sorted(victims.protections)) or "the scheduler's settings"
        message = f'revocable zone "{zone}" has closed, but the gang stays: it is protected by {by}'
        return [Warned(kinds.POD_GROUP, gang.group, message)]

    def _revoke(
        self, gang: Gang, bundles: list[Bundle], zones: dict[Pod, str], victims: Victims
    ) -> Revoked:
        pods = [pod for bundle in bundles for pod in bundle.pods]
        first = next(pod for pod in pods if pod in zones)
        assert first.node
        zone = zones[first]
        is_whole = any(bundle.is_whole for bundle in bundles)
        why = (
            f'Evicted because revocable zone "{zone}", with node {first.node.name}, is open only'
            f" {self._plugin.hours_of(zone)}. "
        ) + ("The whole gang leaves." if is_whole else "The pod was above its gang's minimum.")
        victims.budgets.spend(pods)
        for pod in pods:
            self._cache.move(pod, PodState.LEAVING, pod.assignment)
        self._cache.mark_dirty(gang)
        forced = frozenset(() if victims.heeds(gang) else pods)
        return Revoked(gang, [], dict.fromkeys(pods, why), forced=forced)


def _budget(gang: Gang) -> int | None:
    """How many more pods its `jdb-` annotation lets it lose, if it has one."""
    annotations = gang.group.metadata.annotations if gang.group else {}
    for key in (keys.JDB_MIN_AVAILABLE, keys.JDB_MAX_UNAVAILABLE):
        if found := _AMOUNT.fullmatch(annotations.get(key, "")):
            amount = math.ceil(int(found[1]) * len(gang.pods) / 100) if found[2] else int(found[1])
            if key == keys.JDB_MIN_AVAILABLE:
                return gang.working - amount
            ended = (PodState.SUCCEEDED, PodState.FAILED, PodState.GONE)
            alive = sum(pod.state not in ended for pod in gang.pods.values())
            return amount - (alive - gang.working)
    return None
