"""Preemption and reclaim: evict only when the whole incoming gang then fits."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from maar.api import kinds
from maar.api.quantity import PODS, Amounts, add_to
from maar.api.times import parse_time
from maar.scheduler.actions.namespace_shares import are_apart
from maar.scheduler.actions.preemption.domain_costs import DomainCosts
from maar.scheduler.actions.preemption.plan import EvictionPlan
from maar.scheduler.actions.preemption.prospects import may_reclaim, most_to_reclaim, shares_against
from maar.scheduler.actions.preemption.victims import Bundle, Victims
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.decisions import Decision, Evicted
from maar.scheduler.extenders import ExtenderRunner
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import Preemptable
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members, topology
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.bounds import Demand
from maar.scheduler.placement.room import Sizes

# A pod that outstays its grace period by this long is on a dead node, or has a finalizer.
_STUCK_SECONDS = 120
# A search that finds nothing is not repeated for about ten times as long as it took.
_PAUSE_SECONDS_PER_CANDIDATE = 2e-4
_FEW_CANDIDATES = 50
_HINTS = CAPACITY_EVENTS | EventType.VICTIMS


class _Found(NamedTuple):
    room: list[Assignment]
    """Empty if no victims would do."""
    bundles: list[Bundle]
    need: Amounts
    victims: Victims
    is_protected: bool = False
    """Whether victims would do that their tenants protect."""


class Preemptor:
    def __init__(
        self,
        cache: Cache,
        framework: Framework,
        allocator: Allocator,
        decisions: list[Decision],
        extenders: ExtenderRunner | None = None,
    ) -> None:
        self._extenders = extenders
        self._cache = cache
        self._framework = framework
        self._allocator = allocator
        self._decisions = decisions
        self._actions = framework.evicting
        self._reclaiming = framework.reclaiming

    def could_make_room(
        self, gang: Gang, shortage: Amounts, diagnosis: Diagnosis
    ) -> Diagnosis | None:
        """For a gang without pods: None if victims add up to what it lacks. Nobody is evicted."""
        if not self._may_evict(gang):
            return diagnosis
        if self._cache.now < gang.may_evict_at:
            return diagnosis.retrying(on=_HINTS, at=gang.may_evict_at)
        need = gang.to_come
        victims_for = partial(Victims, self._cache, self._framework, gang, need, self._actions)

        def suffice(victims: Victims) -> bool:
            with Statement(self._cache) as statement:
                return EvictionPlan(victims, statement).relieve(need, shortage)

        if (victims := victims_for()).gangs:
            if suffice(victims):
                return None
            self._pause(gang, victims)
            if victims.protections and suffice(victims_for(heeds_tenants=False)):
                diagnosis = diagnosis.noting(_behind(victims))
        return diagnosis.retrying(on=_HINTS, at=victims.retry_at)

    def run(self, gang: Gang, diagnosis: Diagnosis, outer: Statement) -> Diagnosis:
        """Afterwards the gang is `nominated` if, and only if, room is on its way."""
        if diagnosis.unresolvable or not (gang.nominated or self._may_evict(gang)):
            return self._give_up(gang, diagnosis)
        if self._cache.now < gang.may_evict_at:
            return diagnosis.retrying(on=_HINTS, at=gang.may_evict_at)
        actions = self._actions if self._may_evict(gang) else []
        if gang.missing:
            found = self._search(gang, actions, outer)
        elif (for_surplus := self._search_for_surplus(gang, actions, outer)) is None:
            return self._give_up(gang, diagnosis.retrying(on=_HINTS))
        else:
            found = for_surplus
        if found.room and self._would_be_reclaimed(gang, found):
            diagnosis = diagnosis.noting(
                "Preempting would take its queue past its share, while another queue waits"
            )
            return self._give_up(gang, diagnosis.retrying(on=_HINTS | EventType.SHARES))
        extenders = self._extenders if found.room and found.bundles else None
        if extenders and (pause := extenders.vet(gang, _of_waiting_pods(gang, found.room))):
            return pause
        if found.room and (found.bundles or gang.nominated):
            return self._nominate(gang, found, outer)
        self._pause(gang, found.victims)
        if found.is_protected:
            diagnosis = diagnosis.noting(_behind(found.victims))
        return self._give_up(gang, diagnosis.retrying(on=_HINTS, at=found.victims.retry_at))

    def _search(self, gang: Gang, actions: list[str], outer: Statement) -> _Found:
        """It leaves the cache as it was."""
        need = self._allocator.need(gang, self._allocator.pod_sets(gang))
        victims_for = partial(Victims, self._cache, self._framework, gang, need, actions)
        victims = victims_for()
        if not (victims.gangs or gang.nominated):
            return _Found([], [], need, victims)
        was_entitled = victims.is_entitled()
        delay = self._cache.node_reservations.delayed_by(() if gang.nominated else victims.gangs)
        with outer.nested() as statement, delay:
            victims.retry_at = min(victims.retry_at, self.count_leaving_as_gone(statement))
            before = statement.savepoint
            if was_entitled and self._reclaiming:
                room, bundles = self._plan_as_entitled(gang, victims, statement)
            else:
                room, bundles = self.plan(gang, victims, statement)
                if not room and self._reclaiming:
                    room, bundles = self._plan_within_share(gang, need, victims, statement)
            is_protected = False
            if not room and victims.protections:
                statement.discard(since=before)
                unheeded = victims_for(going=victims.going, heeds_tenants=False)
                is_protected = bool(self.plan(gang, unheeded, statement)[0])
        return _Found(room, bundles, need, victims, is_protected)

    def _search_for_surplus(
        self, gang: Gang, actions: list[str], outer: Statement
    ) -> _Found | None:
        """For as many pods above its minimum as it can, so that their victims end side by side."""
        if self._framework.preempts_for_surplus and not set(actions) <= set(self._reclaiming):
            most = len(gang.waiting)
        else:
            actions = [each for each in actions if each in self._reclaiming]
            most = most_to_reclaim(self._framework, gang) if actions else 0

        def search(count: int) -> _Found:
            spec = gang.spec
            root = spec.root._replace(minimum=spec.minimum + gang.surplus + count)
            gang.spec = replace(spec, root=root)
            try:
                return self._search(gang, actions, outer)
            finally:
                gang.spec = spec

        if not most:
            return None
        for_one = search(1)
        counts = (most >> halvings for halvings in range(most.bit_length() - 1))
        larger = map(search, counts) if for_one.room else ()
        return next((each for each in larger if each.room), for_one)

    def _would_be_reclaimed(self, gang: Gang, found: _Found) -> bool:
        """Its victims would be lost for nothing, and two queues could evict in turn for ever."""
        framework, queue = self._framework, gang.queue
        shares = shares_against(framework, gang)
        own = [each.amounts for each in found.bundles if each.gang.queue is queue]
        if not (own and shares and queue.spec.reclaimable):
            return False
        if not any(map(framework.takes_whole_gangs, self._reclaiming)):
            return False
        growth = dict(found.need)
        for amounts in own:
            add_to(growth, amounts, -1)
        newly_borrowed = {
            name
            for name, deserved in shares.deserved(queue).items()
            if 0 <= deserved - queue.allocated.get(name, 0) < growth.get(name, 0) and name != PODS
        }
        others = (each for each in self._cache.queues.by_name.values() if each is not queue)
        waiting = (each for other in others for each in other.usages if each.waiting)
        return bool(newly_borrowed) and any(
            may_reclaim(framework, each, newly_borrowed) and self._may_evict(each)
            for each in waiting
        )

    def _pause(self, gang: Gang, victims: Victims) -> None:
        if (count := max(len(victims.gangs), len(victims.pods))) > _FEW_CANDIDATES:
            gang.may_evict_at = self._cache.now + _PAUSE_SECONDS_PER_CANDIDATE * count

    def _may_evict(self, gang: Gang) -> bool:
        return bool(self._actions) and not never_preempts(self._cache, gang)

    def count_leaving_as_gone(self, statement: Statement) -> float:
        """Returns when the first of them is to be taken for stuck."""
        soonest = math.inf
        for pod in list(self._cache.leaving.values()):
            deadline = pod.view.metadata.deletion_timestamp
            stuck_at = (parse_time(deadline) if deadline else self._cache.now) + _STUCK_SECONDS
            if stuck_at > self._cache.now:
                statement.remove(pod)
                soonest = min(soonest, stuck_at)
        for allocation, since in self._cache.deallocating.values():
            if since + _STUCK_SECONDS > self._cache.now:
                statement.deallocate(allocation)
                soonest = min(soonest, since + _STUCK_SECONDS)
        return soonest

    def plan(
        self, gang: Gang, victims: Victims, statement: Statement
    ) -> tuple[list[Assignment], list[Bundle]]:
        before = statement.savepoint
        if before and self._allocator.start(gang, statement) is None:
            return self._allocator.room_taken(gang, statement, since=before), []
        plans, costs = [], DomainCosts(self._allocator.placer, victims)
        for domain in self._domains(gang, costs):
            plan = EvictionPlan(victims, statement)
            if placements := plan.find(self._allocator, domain, costs):
                plans.append((placements, plan.bundles))
            statement.discard(since=before)

        def cost(plan: tuple[list[Assignment], list[Bundle]]) -> tuple[object, ...]:
            """Closer pods count for more than younger victims, and less than fewer."""
            price, nodes = victims.cost(plan[1]), [each.node.index for each in plan[0]]
            lower = topology.scope_of(self._cache, gang).lower
            return price[:4], [len(each.domains_of(nodes)) for each in lower], price[4:]

        return min(plans, key=cost, default=([], []))

    def _plan_as_entitled(
        self, gang: Gang, victims: Victims, statement: Statement
    ) -> tuple[list[Assignment], list[Bundle]]:
        """Keeping out of other queues' reservations would push a reclaim onto dearer victims."""
        past = self._plan_past_reservations(gang, victims, statement)
        if any(bundle.gang.queue is not gang.queue for bundle in past[1]):
            return past
        room, bundles = self.plan(gang, victims, statement)
        return (room, bundles) if room else past

    def _plan_past_reservations(
        self, gang: Gang, victims: Victims, outer: Statement
    ) -> tuple[list[Assignment], list[Bundle]]:
        """What a queue reclaims is its own, and not that of other queues' blocked gangs."""
        in_force = self._cache.reservations.in_force
        firm = [
            each
            for each in in_force
            if each.purpose is not Purpose.BLOCKED_GANG or each.gang.queue is gang.queue
        ]
        if firm == in_force:
            return [], []
        with outer.nested(firm) as statement:
            room, bundles = self.plan(gang, victims, statement)
        return (room, bundles) if bundles or gang.nominated else ([], [])

    def _plan_within_share(
        self, gang: Gang, need: Amounts, own: Victims, statement: Statement
    ) -> tuple[list[Assignment], list[Bundle]]:
        """Preempting alone is too little, but may leave the queue entitled to reclaim the rest."""
        first = EvictionPlan(own, statement)
        if not first.shed_to_share():
            return [], []
        going = [*own.going, *(pod for bundle in first.bundles for pod in bundle.pods)]
        victims = Victims(self._cache, self._framework, gang, need, self._actions, going=going)
        placements, bundles = self.plan(gang, victims, statement)
        own.retry_at = min(own.retry_at, victims.retry_at)
        return placements, [*first.bundles, *bundles]

    def _domains(self, gang: Gang, costs: DomainCosts) -> Iterable[Mask | None]:
        """The cheapest by an estimate, and then all nodes, if the gang may use them all."""
        pod_sets = self._allocator.pod_sets(gang)
        tiers = self._allocator.tiers(gang, pod_sets)
        if not (named := [each for each in tiers if each.name]):
            return [None]
        least = list(filter(None, members.choose_members(gang, pod_sets)))
        need = Sizes.of(self._allocator.placer, pod_sets).need(least)
        cheapest = costs.cheapest_first(named, Demand.of(gang, pod_sets), need)
        return [
            *islice(cheapest, self._framework.eviction_domains),
            *([] if tiers[-1].name else [None]),
        ]

    def _nominate(self, gang: Gang, found: _Found, statement: Statement) -> Diagnosis:
        cache, bundles = self._cache, found.bundles
        lifecycle.nominate(
            cache, Reservation.covering(gang, Purpose.EVICTION, found.room, found.need)
        )
        # Whole gangs last: if the API refuses midway, fewer of them are left broken.
        bundles.sort(key=lambda bundle: bundle.is_whole)
        victims = {pod: _why(self._framework, gang, each) for each in bundles for pod in each.pods}
        for pod in victims:
            statement.evict(pod)
        cache.dirty.update((bundle.gang, None) for bundle in bundles)
        if victims:
            forced = [
                p for each in bundles if not found.victims.heeds(each.gang) for p in each.pods
            ]
            placements = _of_waiting_pods(gang, found.room)
            self._decisions.append(Evicted(gang, placements, victims, forced=frozenset(forced)))
        message = "room is being made for it: the pods that were evicted have not all ended"
        return Diagnosis(Reason.EVICTIONS, message, _HINTS, retry_at=cache.now + _STUCK_SECONDS / 2)

    def _give_up(self, gang: Gang, diagnosis: Diagnosis) -> Diagnosis:
        if gang.nominated:
            lifecycle.unreserve(self._cache, gang)
        return diagnosis


def never_preempts(cache: Cache, gang: Gang) -> bool:
    named = cache.objects[kinds.PRIORITY_CLASS].get(gang.spec.priority_class, {})
    policies = (pod.view.spec.preemption_policy for pod in gang.waiting.values())
    return named.get("preemptionPolicy") == "Never" or "Never" in policies


def _of_waiting_pods(gang: Gang, room: list[Assignment]) -> list[Assignment]:
    return [each for each in room if gang.waiting.get(each.pod.key) is each.pod]


def _behind(victims: Victims) -> str:
    protections = " or ".join(sorted(victims.protections))
    return f"It waits behind pods that it could evict, if they were not protected by {protections}"


def _why(framework: Framework, gang: Gang, bundle: Bundle) -> str:
    victim = bundle.gang
    who = gang.name_for(victim.namespace)
    if victim.queue is not gang.queue and victim.namespace != gang.namespace:
        ground = f'its queue takes back what "{victim.queue.name}" borrowed'
    elif victim.queue is not gang.queue:
        ground = f'its queue "{gang.queue.name}" takes back what "{victim.queue.name}" borrowed'
    elif are_apart(gang, victim):
        ground = f'its queue "{gang.charged.name}" takes back what "{victim.charged.name}" borrowed'
    elif gang.priority > victim.priority:
        ground = f"its priority {gang.priority} is above {victim.priority}"
    elif framework.time_division in framework.plugins(Preemptable):
        ground = "this gang is marked as preemptable, and that one is not"
    else:
        ground = "it has a smaller share of the cluster"
    part = "The whole gang leaves" if bundle.is_whole else "The pod was above its gang's minimum"
    if not bundle.is_whole and all(pod.stuck for pod in bundle.pods):
        part = "The pod was stuck"
    return f"Evicted for {who}: {ground}. {part}."
