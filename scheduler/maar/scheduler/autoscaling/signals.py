"""Which of the pods that lack nodes their queues' caps would let start, once nodes came.

A cycle judges one gang as if the rest of the quota were all its own. An autoscaler adds up every
pod that is `Unschedulable`, so here the quota is dealt out once: to minimums, then to the rest.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.usage import SCALE_UP_SECONDS, scale_up_deadline
from maar.scheduler.framework.framework import Framework
from maar.scheduler.placement import members, units
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.quota import cap_rule
from maar.scheduler.plugins.group_caps import GroupCaps, GroupLimit


class _Choice(NamedTuple):
    """One way to make up a gang's minimum."""

    minimum: list[PodSet]
    need: Amounts
    rest: list[PodSet]


@dataclass(frozen=True, slots=True)
class _Share:
    choice: _Choice | None
    """None when the quota does not cover a minimum."""
    extra: tuple[int, ...] = ()
    """How many pods of each of the choice's other pod sets are covered."""
    cap: str = ""
    """The cap that leaves pods uncovered, in words."""


class Signals:
    def __init__(self, cache: Cache) -> None:
        self.next_change = math.inf
        """When time alone calls for a `refresh`."""
        self._cache = cache
        self._capped: set[Queue] = set()
        self._shares: dict[Gang, _Share] = {}
        self._choices: dict[Gang, tuple[object, list[_Choice]]] = {}
        self._covered: dict[Gang, set[Pod]] = {}

    def refresh(self, framework: Framework, now: float) -> list[Gang]:
        """Returns the gangs for which something changed. It costs nothing without caps."""
        queues = self._cache.queues if framework.quota_shares else ()
        self._capped = {queue for queue in queues if _is_capped(queue)}
        capped = (g for q in self._capped for g in q.members or q.usages if g.charged is q)
        gangs = list(filter(lacks_nodes, capped))
        gangs.sort(key=lambda gang: (-gang.queue.spec.priority, gang.rank))
        self.next_change = math.inf
        # A ProvisioningRequest may rightly take hours, and would lose its place if it were remade.
        if not framework.autoscaler.provisioning_class:
            gangs = self._rotated(gangs, now)
        known, self._choices = self._choices, {}
        for gang in gangs:
            basis = gang.diagnosis, gang.spec, len(gang.placed), list(gang.waiting.values())
            old_basis, choices = known.get(gang, (None, []))
            self._choices[gang] = (
                basis,
                choices if basis == old_basis else _choices(gang, framework),
            )
        dealer = _QuotaDealer(framework.group_caps)
        shares = {gang: dealer.cover_minimum(gang, self._choices[gang][1]) for gang in gangs}
        for gang, share in shares.items():
            if share.choice and share.choice.rest:
                shares[gang] = dealer.cover_rest(gang, share.choice)
        old, self._shares, self._covered = self._shares, shares, {}
        return [gang for gang in old.keys() | shares.keys() if old.get(gang) != shares.get(gang)]

    def wait_of(self, pod: Pod, gang: Gang) -> Diagnosis | None:
        """The pod's own reason. None until the next `refresh`, for a gang that is new to it."""
        if gang.diagnosis is None or not lacks_nodes(gang):
            return gang.diagnosis
        if exception := gang.diagnosis.exceptions.get(pod.key):
            return exception
        if gang.charged not in self._capped:
            return gang.diagnosis
        if (share := self._shares.get(gang)) is None:
            return None
        if gang not in self._covered:
            self._covered[gang] = set(_covered(share))
        if pod in self._covered[gang]:
            return gang.diagnosis
        return _over_quota(share.cap) if share.cap else None

    def is_open(self, gang: Gang) -> bool:
        """Whether it has come to lack nodes since the last `refresh`, and that matters."""
        return lacks_nodes(gang) and gang.charged in self._capped and gang not in self._shares

    def minimum_of(self, gang: Gang, framework: Framework) -> list[PodSet]:
        """The members to ask nodes for: none if the quota does not cover them."""
        if gang.charged not in self._capped:
            return _choices(gang, framework)[0].minimum
        share = self._shares.get(gang)
        return share.choice.minimum if share and share.choice else []

    def _rotated(self, gangs: list[Gang], now: float) -> list[Gang]:
        """Those that have asked in vain come last, in rotation: any might yet get nodes."""
        fresh = [gang for gang in gangs if now < scale_up_deadline(gang)]
        self.next_change = min(map(scale_up_deadline, fresh), default=math.inf)
        vain = [gang for gang in gangs if now >= scale_up_deadline(gang)]
        if len(vain) < 2:
            return fresh + vain
        since = min(map(scale_up_deadline, vain))
        period = int((now - since) // SCALE_UP_SECONDS) + 1
        self.next_change = min(self.next_change, since + period * SCALE_UP_SECONDS)
        first = period % len(vain)
        return fresh + vain[first:] + vain[:first]


def lacks_nodes(gang: Gang) -> bool:
    return bool(gang.diagnosis and gang.diagnosis.reason is Reason.NODES and gang.waiting)


def _is_capped(queue: Queue) -> bool:
    return bool((queue.anchor or queue).group_caps) or any(each.capability for each in queue.path)


class _QuotaDealer:
    def __init__(self, group_caps: GroupCaps) -> None:
        self._group_limits = functools.cache(group_caps.limits)
        self._dealt_in_groups: Counter[GroupLimit] = Counter()
        self._dealt: dict[Queue, Amounts] = {}
        self._own_claims: dict[Gang, Amounts] = {}

    def cover_minimum(self, gang: Gang, choices: list[_Choice]) -> _Share:
        for choice in choices:
            count, cap = self._affordable(gang, choice.need, 1)
            if count:
                self._deal(gang, choice.need, 1)
                return _Share(choice)
        return _Share(None, cap=cap)

    def cover_rest(self, gang: Gang, choice: _Choice) -> _Share:
        counts, first_cap = [], ""
        for pod_set in choice.rest:
            count, cap = self._affordable(gang, pod_set[0].shape.requests, len(pod_set))
            self._deal(gang, pod_set[0].shape.requests, count)
            counts.append(count)
            first_cap = first_cap or cap
        return _Share(choice, tuple(counts), first_cap)

    def _affordable(self, gang: Gang, each: Amounts, most: int) -> tuple[int, str]:
        cap, own = "", self._own_claims.get(gang, gang.queue.usages[gang].inqueue)
        for queue in gang.charged.path:
            dealt = self._dealt.get(queue, {})
            for name, ceiling in queue.capability.items():
                if amount := each.get(name):
                    taken = queue.allocated.get(name, 0) + queue.inqueue.get(name, 0)
                    room = max(ceiling - taken - dealt.get(name, 0) + own.get(name, 0), 0)
                    if room // amount < most:
                        most, cap = room // amount, cap_rule(queue, name)
        for limit in self._group_limits(gang):
            room = limit.room - self._dealt_in_groups[limit]
            if (amount := each.get(limit.resource)) and room // amount < most:
                most, cap = room // amount, limit.rule
        return most, cap

    def _deal(self, gang: Gang, each: Amounts, count: int) -> None:
        """The gang's inqueue quota is in the queues' usage already, and is spent first."""
        own = self._own_claims.setdefault(gang, dict(gang.queue.usages[gang].inqueue))
        beyond = {}
        for name, amount in each.items():
            claimed = min(own.get(name, 0), amount * count)
            own[name], beyond[name] = own.get(name, 0) - claimed, amount * count - claimed
        for queue in gang.charged.path:
            add_to(self._dealt.setdefault(queue, {}), beyond)
        for limit in self._group_limits(gang):
            self._dealt_in_groups[limit] += each.get(limit.resource, 0) * count


def _choices(gang: Gang, framework: Framework) -> list[_Choice]:
    """The members that come first, and then the cheapest."""
    barred = gang.diagnosis.exceptions if gang.diagnosis else {}
    pods = sorted(gang.waiting.values(), key=framework.pod_rank)
    pods = [pod for pod in pods if pod.key not in barred]
    if gang.subjobs and gang.missing:
        # Nodes for parts of several subgroups would start none of them.
        whole = units.minimum_of(gang, units.candidates(gang, pods))
        first = {pod for each in whole for pod in each.pods}
        minimum = members.by_shape_and_task(pod for pod in pods if pod in first)
        rest = members.by_shape_and_task(pod for pod in pods if pod not in first)
        return [_Choice(minimum, members.total_of(minimum), rest)]
    orders = [members.by_shape_and_task(pods)]
    if len(orders[0]) > 1 and 0 < gang.missing < len(gang.waiting):
        orders.append(members.cheapest_first(orders[0], gang.asked))
    choices = []
    for pod_sets in orders:
        chosen = members.choose_members(gang, pod_sets)
        rest = [pod_set[len(taken) :] for pod_set, taken in zip(pod_sets, chosen, strict=True)]
        minimum = list(filter(None, chosen))
        choices.append(_Choice(minimum, members.total_of(minimum), list(filter(None, rest))))
    return choices


def _covered(share: _Share) -> Iterator[Pod]:
    if share.choice:
        for pod_set in share.choice.minimum:
            yield from pod_set
        for pod_set, count in zip(share.choice.rest, share.extra, strict=True):
            yield from pod_set[:count]


def _over_quota(cap: str) -> Diagnosis:
    return Diagnosis(
        Reason.QUOTA, f"{cap}, which the pods ahead of this one use up once they have nodes"
    )
