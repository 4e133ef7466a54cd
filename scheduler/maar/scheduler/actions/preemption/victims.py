"""Which pods a gang may evict, and what taking one of them entails."""

import functools
import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from maar.api import keys
from maar.api.quantity import PODS, Amounts, add_to, amounts_of
from maar.api.queue_access import allows_unpreemptable_borrowing
from maar.api.revocable import TRUE
from maar.pods.stuck import StuckReason
from maar.scheduler.actions.namespace_shares import are_apart, may_take_back
from maar.scheduler.actions.preemption.disruption import DisruptionBudgets
from maar.scheduler.actions.preemption.owners import Owners
from maar.scheduler.actions.preemption.prospects import borrowers, levels_below, shares_against
from maar.scheduler.actions.shares import is_within_share
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import quota_of
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import Preemptable, VictimOrder
from maar.scheduler.placement.members import price
from maar.scheduler.plugins.priority import task_priority

_BIND_SECONDS = 1


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    """Pods that leave together: some above their gang's minimum, or all of the gang."""

    gang: Gang
    pods: Collection[Pod]
    amounts: Amounts
    is_whole: bool
    dependents: Collection[Pod] = ()
    """Pods outside the gang that these own, and that end with them."""


class Victims:
    """One action's victims for one gang. Judgements follow the cache as a statement changes it.

    A subclass may change who is a victim: `candidates`, `is_candidate`, `borrows`, `has_grounds`
    and `judge_pod` decide that.
    """

    def __init__(
        self,
        cache: Cache,
        framework: Framework,
        gang: Gang,
        need: Amounts,
        actions: list[str],
        *,
        going: Iterable[Pod] | None = None,
        heeds_tenants: bool = True,
    ) -> None:
        """Without `heeds_tenants`, no protection counts that a tenant gave its own pods."""
        # The disruption budgets' status does not show the evictions that are under way.
        unseen = (p for p in cache.leaving.values() if not p.view.metadata.deletion_timestamp)
        self.going = list(unseen if going is None else going)
        self.retry_at = math.inf
        """When a protection that was in the way ends."""
        self.protections: set[str] = set()
        """Those by tenants that were in the way."""
        self.cache = cache
        self.framework = framework
        self.gang = gang
        self._need = need
        self._shares = shares_against(framework, gang)
        self._heeds_tenants = heeds_tenants
        self._owners = cache.tracker(Owners)
        self._may_protect = functools.cache(lambda q: allows_unpreemptable_borrowing(q.resources))
        self._by_rank = functools.cache(self._rank)
        is_entitled = self.is_entitled()
        # These two have the key False for victims in the gang's own queue (preemption), and True
        # for those in others (reclaim). A key is missing when no action may take such victims.
        self.takes_whole: dict[bool, bool] = {}
        for action in actions:
            reclaims = action.endswith("reclaim")
            if is_entitled if reclaims else framework.plugins(Preemptable):
                takes_whole = framework.takes_whole_gangs(action)
                self.takes_whole[reclaims] = takes_whole or self.takes_whole.get(reclaims, False)
        self.evictables = {
            reclaims: framework.evictables("enableReclaimable" if reclaims else "enablePreemptable")
            for reclaims in self.takes_whole
        }
        self._is_evictable = functools.cache(self.judge_pod)
        self._all_evictable = functools.cache(self._judge_gang)
        self._plugin_cost = functools.cache(
            lambda pod: sum(each.victim_cost(pod) for each in framework.plugins(VictimOrder))
        )
        self._all_of = functools.cache(lambda gang, _size: self._rest_of(gang, []))
        self._largest_pod: dict[Gang, float] = {}
        self._lenders: dict[tuple[object, ...], bool] = {}
        self._dearness: dict[Pod, int] = {}
        """How many of its gang's pods should leave before it."""
        self.gangs = self.candidates()
        """Those that could lose a pod, the cheapest first."""
        self.budgets = DisruptionBudgets(cache, {each.namespace for each in self.gangs}, self.going)

    def start_over(self) -> None:
        """For a new plan, in which as many of a gang's pods may be left, but others."""
        self.budgets.start_over()
        self._all_of.cache_clear()

    def candidates(self) -> list[Gang]:
        cache, framework = self.cache, self.framework
        levels = levels_below(cache, framework, self.gang) if False in self.takes_whole else []
        for queue in borrowers(cache, self._shares) if True in self.takes_whole else ():
            if queue is not self.gang.queue:
                levels += cache.running.by_queue[queue].values()
        gangs = chain.from_iterable(levels)
        return sorted(filter(self.is_candidate, gangs), key=cheapness)

    @cached_property
    def pods(self) -> list[Pod]:
        """Surplus pods before whole gangs of the same priority, and the last members first."""
        keyed: list[tuple[tuple[Any, ...], Pod]] = []
        for place, gang in enumerate(self.gangs):
            is_whole = gang.surplus <= 0
            members: Iterable[Pod] = gang.placed.values()
            if is_whole and not self._may_go_whole(gang):
                if not gang.stuck:
                    continue
                members, is_whole = filter(_cannot_start, members), False
            pods = list(filter(self._is_evictable, members))
            pods.sort(key=self.framework.pod_rank, reverse=True)
            self._dearness.update((pod, index) for index, pod in enumerate(pods))
            if not is_whole:
                self._largest_pod[gang] = max((self._size(p.charges) for p in pods), default=0)
            size = (
                len(pods) + len(self._all_of(gang, len(gang.placed)).dependents) if is_whole else 0
            )
            cost = (*cheapness(gang)[:2], size, place)
            if self.framework.plugins(VictimOrder):
                whole = self._plugin_cost_of(pods) if is_whole else 0
                keyed += [((*cost[:2], whole or self._plugin_cost(p), *cost[2:]), p) for p in pods]
            else:
                keyed += [(cost, pod) for pod in pods]
        keyed.sort(key=lambda each: each[0])
        return [pod for _, pod in keyed]

    def bundle(self, pod: Pod, besides: Iterable[Bundle] = ()) -> Bundle | None:
        """What must go for the pod to go, if that is allowed. `besides` are about to go too."""
        gang = pod.gang
        if gang is None or pod.key not in gang.placed:
            return None
        besides = list(besides)
        going = [each for bundle in besides if bundle.gang is gang for each in bundle.pods]
        if _cannot_start(pod):
            bundle = Bundle(gang, (pod,), pod.charges, is_whole=False)
        elif surplus := self._surplus_with(pod, gang, going):
            bundle = surplus
        elif self._may_go_whole(gang):
            bundle = self._rest_of(gang, going) if going else self._all_of(gang, len(gang.placed))
        else:
            return None
        if not (self.has_grounds(bundle, besides) and all(map(self._may_end, bundle.dependents))):
            return None
        pods = (pod for each in (*besides, bundle) if self.heeds(each.gang) for pod in each.pods)
        if not self.budgets.allow(pods):
            self.protections.add("a PodDisruptionBudget")
            return None
        return bundle

    def heeds(self, gang: Gang) -> bool:
        """Whether what the gang's tenant says protects its pods."""
        is_reclaim = gang.queue is not self.gang.queue
        return self._heeds_tenants and (not is_reclaim or self._may_protect(gang.queue))

    def _surplus_with(self, pod: Pod, gang: Gang, going: list[Pod]) -> Bundle | None:
        """A pod takes with it those that it owns or outranks. The minimum must be left."""
        if gang.surplus <= len(going) or keys.RESTARTS_GANG in pod.view.metadata.annotations:
            return None
        rank, owned = task_priority(pod), self._owners.dependents(pod)
        below = (p for each, pods in self._by_rank(gang).items() if each < rank for p in pods)
        pods = [pod]
        if others := dict.fromkeys(each for each in (*owned, *below) if each.key in gang.placed):
            pods += [each for each in others if each not in going and each is not pod]
        if gang.subjobs and not (pods := _in_whole_subgroups(gang, pods, going)):
            return None
        lost = Counter(each.task for each in (*going, *pods) if each is pod or not each.stuck)
        if (
            lost.total() > gang.surplus
            or any(count > gang.task_surplus(task) for task, count in lost.items())
            or any(keys.RESTARTS_GANG in each.view.metadata.annotations for each in pods)
            or not all(map(self._is_evictable, pods[1:]))
        ):
            return None
        return self._bundle_of(gang, pods, is_whole=False)

    def _rank(self, gang: Gang) -> dict[int, list[Pod]]:
        by_rank: dict[int, list[Pod]] = {}
        for pod in gang.pods.values():
            by_rank.setdefault(task_priority(pod), []).append(pod)
        return by_rank

    def _rest_of(self, gang: Gang, going: list[Pod]) -> Bundle:
        pods = [pod for pod in gang.placed.values() if pod not in going]
        return self._bundle_of(gang, pods, is_whole=True)

    def _bundle_of(self, gang: Gang, pods: list[Pod], *, is_whole: bool) -> Bundle:
        owned = (each for pod in pods for each in self._owners.dependents(pod))
        outside = dict.fromkeys(each for each in owned if each.gang is not gang)
        return Bundle(
            gang, pods, quota_of(p.assignment for p in pods if p.assignment), is_whole, outside
        )

    def _may_end(self, dependent: Pod) -> bool:
        gang = dependent.gang
        if gang and gang.queue is self.gang.queue and gang.priority >= self.gang.priority:
            return False
        return gang is None or not self.heeds(gang) or self._is_preemptable(dependent, gang)

    def cost(self, bundles: Collection[Bundle]) -> tuple[Any, ...]:
        """Lower is cheaper: priority, plugins' prices, whole gangs, pods, and the work lost."""
        # Last comes the order within a gang, so that a driver outlasts its executors.
        return (
            max((cheapness(bundle.gang)[:2] for bundle in bundles), default=()),
            sum(self._plugin_cost_of(each.pods) for each in bundles)
            if self.framework.plugins(VictimOrder)
            else 0,
            any(bundle.is_whole or bundle.dependents for bundle in bundles),
            sum(len(bundle.pods) + len(bundle.dependents) for bundle in bundles),
            sum(map(self._work_lost, bundles)),
            sum(
                self._dearness.get(pod, 0)
                for each in bundles
                if not each.is_whole
                for pod in each.pods
            ),
        )

    def _work_lost(self, bundle: Bundle) -> float:
        gang = bundle.gang
        # A gang's surplus pods count alike, or its small master would go before a large worker.
        each = None if bundle.is_whole else self._largest_pod.get(gang)
        size = each * len(bundle.pods) if each else self._size(bundle.amounts)
        return size * (self.cache.now - gang.started_at)

    def _size(self, amounts: Amounts) -> float:
        return price(amounts, self.cache.nodes.total)

    def is_entitled(self) -> bool:
        """Whether the gang may reclaim, as things stand."""
        shares, queue = self._shares, self.gang.queue
        return bool(shares and is_within_share(shares, queue, self._need, self._incoming()))

    def excess(self) -> set[str]:
        """What the gang needs, and its queue would then have more of than its share."""
        shares, queue, incoming = self._shares, self.gang.queue, self._incoming()
        deserved = shares.deserved(queue) if shares else {}
        listed = self._need.keys() & deserved.keys()
        return {n for n in listed if queue.allocated.get(n, 0) + incoming[n] > deserved[n]}

    def _plugin_cost_of(self, pods: Iterable[Pod]) -> float:
        return sum(map(self._plugin_cost, pods))

    def _incoming(self) -> Amounts:
        incoming = dict(self._need)
        for reservation in self.cache.reservations.in_force:
            if reservation.gang.queue is self.gang.queue and reservation.gang.nominated:
                add_to(incoming, reservation.quota)
        return incoming

    def is_candidate(self, gang: Gang) -> bool:
        if gang is self.gang or not gang.placed or gang.nominated:
            return False
        if gang.queue is self.gang.queue:
            if are_apart(self.gang, gang):
                return may_take_back(self.gang, self._need, gang, {})
            preemptables = self.framework.plugins(Preemptable)
            return all(each.preemptable(self.gang, self._need, gang, {}) for each in preemptables)
        return self.lends(gang)

    def lends(self, gang: Gang) -> bool:
        """The answer is the same for all gangs of a queue that use the same resources."""
        key = gang.queue, *(name for name, amount in gang.allocated.items() if amount)
        if key not in self._lenders:
            is_open = all(queue.spec.reclaimable for queue in self.apart(gang.queue))
            self._lenders[key] = is_open and self.borrows(gang, {})
        return self._lenders[key]

    def has_grounds(self, bundle: Bundle, besides: list[Bundle]) -> bool:
        gang, queue = bundle.gang, bundle.gang.queue
        if queue is self.gang.queue:
            if are_apart(self.gang, gang):
                gone = _total(each for each in besides if each.gang.charged is gang.charged)
                return may_take_back(self.gang, self._need, gang, gone)
            loss = _total(each for each in (*besides, bundle) if each.gang is gang)
            preemptables = self.framework.plugins(Preemptable)
            return all(each.preemptable(self.gang, self._need, gang, loss) for each in preemptables)
        gone = _total(each for each in besides if each.gang.queue is queue)
        if not self.borrows(gang, gone):
            return False
        # The spec's guarantee protects, even one that is too large to be set aside.
        borrowed = self._borrowed(queue, bundle.amounts, gone)
        for above in self.apart(queue):
            guarantee = amounts_of(above.spec.guarantee.resource)
            used = ((n, above.allocated.get(n, 0) - gone.get(n, 0)) for n in borrowed)
            if borrowed and all(amount <= guarantee.get(name, -1) for name, amount in used):
                return False
        return True

    def borrows(self, gang: Gang, gone: Amounts) -> bool:
        shares = self._shares
        less = {name: -amount for name, amount in gone.items()}
        if shares is None:
            return False
        if gang.queue in self.gang.queue.path:
            return bool(self._borrowed(gang.queue, gang.allocated, gone))
        return not any(
            is_within_share(shares, queue, gang.allocated, less)
            for queue in self.apart(gang.queue)[: shares.ancestor_levels + 1]
        )

    def _borrowed(self, queue: Queue, used: Amounts, gone: Amounts) -> list[str]:
        """Those of the `used` resources of which the queue has more than it deserves."""
        shares, has = self._shares, queue.allocated
        deserved = shares.deserved(queue) if shares else {}
        if shares and queue in self.gang.queue.path:
            # Against its own children, only the gangs that it has itself count.
            deserved, has = shares.deserved_by_own_gangs(queue), dict(has)
            for child in self.cache.queues.by_name.values():
                if child.parent is queue and child is not queue:
                    add_to(has, child.allocated, -1)
        asked = (name for name, amount in used.items() if amount and name != PODS)
        return [n for n in asked if has.get(n, 0) - gone.get(n, 0) > deserved.get(n, 0)]

    def apart(self, queue: Queue) -> list[Queue]:
        """The queue and those of its ancestors that are not the evicting gang's too."""
        return [queue, *(each for each in queue.path[1:] if each not in self.gang.queue.path)]

    def _may_go_whole(self, gang: Gang) -> bool:
        return self.takes_whole[gang.queue is not self.gang.queue] and self._all_evictable(gang)

    def _judge_gang(self, gang: Gang) -> bool:
        return all(map(self._is_evictable, gang.placed.values()))

    def judge_pod(self, pod: Pod) -> bool:
        now, gang = self.cache.now, pod.gang
        if gang is None or (self.heeds(gang) and not self._is_preemptable(pod, gang)):
            return False
        until = pod.spared_until
        for each in self.evictables[gang.queue is not self.gang.queue]:
            is_heeded = self._heeds_tenants if each.is_queues_word else self.heeds(gang)
            if is_heeded or not each.asked_by:
                until = max(until, protected_until := each.protected_until(pod))
                if each.asked_by and protected_until > now:
                    self.protections.add(each.asked_by)
        if not pod.is_bound and not gang.bind_diagnosis:
            until = max(until, now + _BIND_SECONDS)
        if until > now:
            self.retry_at = min(self.retry_at, until)
        return until <= now

    def _is_preemptable(self, pod: Pod, gang: Gang) -> bool:
        if _preemptable_mark(pod, gang) in TRUE:
            return True
        self.protections.add(f'{keys.PREEMPTABLE}: "false"')
        return False


def _in_whole_subgroups(gang: Gang, pods: list[Pod], going: list[Pod]) -> list[Pod]:
    """With the rest of each subgroup that they break. Empty if too few would be left."""
    lost = Counter(each.subjob for each in (*going, *pods) if not each.stuck)
    broken = [s for s, n in lost.items() if s and s.counted - n < s.policy.size]
    missing = gang.missing_by_policy
    for subjob in broken:
        missing[subjob.key.place] += not gang.lack_of(subjob)
    if any(missing[subjob.key.place] > 0 for subjob in broken):
        return []
    mates = (pod for subjob in broken for pod in subjob.placed.values() if pod not in going)
    return list(dict.fromkeys((*pods, *mates)))


def _cannot_start(pod: Pod) -> bool:
    """It is no part of its gang's minimum, and has no work to lose."""
    return pod.stuck is not None and pod.stuck.reason is StuckReason.CANNOT_START


def _preemptable_mark(pod: Pod, gang: Gang) -> str:
    for metadata in (pod.view.metadata, gang.group and gang.group.metadata):
        for marks in (metadata.annotations, metadata.labels) if metadata else ():
            if keys.PREEMPTABLE in marks:
                return marks[keys.PREEMPTABLE]
    return "true"


def cheapness(gang: Gang) -> tuple[Any, ...]:
    return gang.queue.spec.priority, gang.priority, -gang.started_at, -gang.created, gang.key


def _total(bundles: Iterable[Bundle]) -> Amounts:
    total: Amounts = {}
    for bundle in bundles:
        add_to(total, bundle.amounts)
    return total
