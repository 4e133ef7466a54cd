"""Lets gangs through their namespace's quotas whole, and in order."""

import math
from collections.abc import Iterator
from typing import Any

from maar.api.kinds import split_key
from maar.api.quantity import Amounts, add_to
from maar.config.arguments import AllocateArguments
from maar.pods.quotas import hard_limits
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.reservations import Purpose
from maar.scheduler.cache.states import Inqueue
from maar.scheduler.framework.interfaces import PreFilterPlugin
from maar.scheduler.plugins.resourcequota.accounts import Account, Quotas
from maar.scheduler.plugins.resourcequota.needs import LIVE, Charge, charges_of, outstanding
from maar.scheduler.plugins.resourcequota.shortfalls import OverResourceQuota, Shortfall

# A queue's demand falls when Pending pods are deleted, which frees no node.
_HINTS = CAPACITY_EVENTS | EventType.SHARES


class NamespaceQuota(PreFilterPlugin):
    """It comes before any action, so a gang that cannot get its pods reserves no nodes either."""

    def __init__(self, cache: Cache, timing: AllocateArguments) -> None:
        self._cache = cache
        self._timing = timing
        self._quotas = cache.tracker(Quotas)

    def pre_filter(self, gang: Gang) -> Diagnosis | None:
        diagnosis = None
        if gang.namespace in self._quotas.by_namespace and self._is_judged(gang):
            diagnosis = self._refusal(gang)
        if _is_in_line(gang) and (diagnosis is None or diagnosis.unresolvable):
            # Those behind it may go now, even if something else still stops it.
            self._cache.notify(EventType.QUOTA, queue=gang.queue)
        return diagnosis

    def _is_judged(self, gang: Gang) -> bool:
        """An admitted gang is only told why its pods are overdue."""
        if not gang.admitted:
            return not gang.nominated
        if not isinstance(gang.state, Inqueue) or gang.has_members or gang.stuck:
            return False
        own = self._cache.reservations.by_gang.get(gang)
        is_moving = own is not None and own.purpose is Purpose.MOVE
        return self._cache.now >= gang.pods_due and not is_moving

    def _refusal(self, gang: Gang) -> Diagnosis | None:
        charges = outstanding(gang, self._cache.groups.defaults)
        quotas = sorted(self._quotas.by_namespace[gang.namespace].items())
        accounts = [Account(name, body, hard_limits(body)) for name, body in quotas]
        if not (accounts := [each for each in accounts if each.share_of(charges)]):
            return None
        prefix = f"{gang.namespace}/"
        gangs = [each for key, each in self._cache.gangs.items() if key.startswith(prefix)]
        self._count_pods(gang.namespace, gangs, accounts)
        others = [] if gang.admitted else [each for each in gangs if each is not gang]
        retry_at = self._count_claims(others, accounts)
        found = [each for account in accounts for each in _shortfalls(account, gang, charges)]
        if not (found or gang.has_members):
            for account in accounts:
                holder, need, changes_at = self._holder(gang, others, account)
                if holder and (behind := list(_shortfalls(account, gang, charges, holder, need))):
                    found, retry_at = found + behind, min(retry_at, changes_at)
        if not found:
            return None
        found.sort(key=lambda each: not each.is_oversized)
        is_oversized = found[0].is_oversized
        # Its own pods hold quota already. If no work is about to free more, waiting is no use.
        if gang.has_members and not (is_oversized or any(map(_will_free_quota, others))):
            return None
        # Gangs that differ only in minResources' `limits.` look alike, unless pods are a hint.
        hints = _HINTS | EventType.PODS if _has_hidden_needs(gang) else _HINTS
        cause = OverResourceQuota(tuple(found))
        return Diagnosis(Reason.QUOTA, cause, hints, unresolvable=is_oversized, retry_at=retry_at)

    def _count_pods(self, namespace: str, gangs: list[Gang], accounts: list[Account]) -> None:
        finite: list[Pod] = []
        long_running = list(self._quotas.foreign.get(namespace, {}).values())
        for gang in gangs:
            for pod in gang.pods.values():
                (long_running if pod.is_long_running else finite).append(pod)
        charges = list(charges_of(finite)), list(charges_of(long_running))
        for account in accounts:
            account.count(*charges)

    def _count_claims(self, gangs: list[Gang], accounts: list[Account]) -> float:
        """Returns when the first of the claims runs out."""
        now, soonest = self._cache.now, math.inf
        for gang in gangs:
            if not (gang.admitted and gang.group and self._expects_pods(gang)):
                continue
            charges, own = outstanding(gang, self._cache.groups.defaults), _own_charges(gang)
            needs = [(each, each.share_of(charges)) for each in accounts]
            if not all(
                each.holds(need, each.share_of(own), each.long_running) for each, need in needs
            ):
                continue
            if not (gang.working or gang.has_members):
                if now < gang.pods_due:
                    soonest = min(soonest, gang.pods_due)
                # Overdue pods are waited for only while it is the quota that keeps them away.
                elif all(each.holds(need, each.used) for each, need in needs):
                    continue
            for account, need in needs:
                add_to(account.claimed, need)
        return soonest

    def _expects_pods(self, gang: Gang) -> bool:
        if gang.working:
            return bool(gang.queue.usages[gang].inqueue or gang.missing)
        if not isinstance(gang.progress, Inqueue):
            return False
        if gang.has_members:
            return not (gang.diagnosed and gang.diagnosed.unresolvable)
        return self._cache.now < gang.pods_due or any(
            pod.state in LIVE or pod.state is PodState.LEAVING for pod in gang.pods.values()
        )

    def _holder(
        self, gang: Gang, others: list[Gang], account: Account
    ) -> tuple[Gang | None, Amounts, float]:
        """The first in line, if quota is kept for it as it frees; its need; and until when."""
        place = _place(gang)
        ahead = [each for each in others if _is_in_line(each) and _place(each) < place]
        for first in sorted(ahead, key=_place) if self._timing.reserve else ():
            need = account.share_of(outstanding(first, self._cache.groups.defaults))
            if need and account.holds(need, account.long_running) and _is_within_caps(first):
                until = self._holds_until(first, gang)
                return (first if until else None), need, until or math.inf
        return None, {}, math.inf

    def _holds_until(self, first: Gang, gang: Gang) -> float | None:
        """As with nodes: at once against a lower priority, and against its equals after a wait.

        It pauses for as long as it has held, in case it waits for work that never ends. Each
        round is twice as long as the last, so it outlasts work of any length.
        """
        assert first.diagnosed
        start, length = first.diagnosed.since, self._timing.reservation_seconds
        if (first.queue.spec.priority, first.priority) <= (gang.queue.spec.priority, gang.priority):
            start += self._timing.reservation_wait_seconds
        while start + length <= self._cache.now:
            start, length = start + 2 * length, 2 * length
        return start + length if start <= self._cache.now else None


def _shortfalls(
    account: Account,
    gang: Gang,
    charges: list[Charge],
    holder: Gang | None = None,
    held: Amounts | None = None,
) -> Iterator[Shortfall]:
    own = account.share_of(_own_charges(gang))
    for name, need in sorted(account.share_of(charges).items()):
        claimed, hard = account.claimed.get(name, 0), account.hard[name]
        if need > (left := account.free(name) - claimed - (held or {}).get(name, 0)):
            yield Shortfall(
                account.name,
                name,
                hard,
                need,
                left,
                is_oversized=need + own.get(name, 0) > hard,
                counts_others=claimed > 0,
                holder=split_key(holder.job or holder.key)[1] if holder else "",
            )


def _own_charges(gang: Gang) -> list[Charge]:
    return list(charges_of([pod for pod in gang.pods.values() if pod.state in LIVE]))


def _is_in_line(gang: Gang) -> bool:
    """Until a new scheduler has tried a gang, it knows only that some quota stopped it."""
    diagnosed = gang.diagnosed
    if not diagnosed or diagnosed.reason is not Reason.QUOTA or diagnosed.unresolvable:
        return False
    is_ours = gang.diagnosis is None or isinstance(gang.diagnosis.cause, OverResourceQuota)
    return is_ours and not gang.admitted and gang.group is not None


def _place(gang: Gang) -> tuple[Any, ...]:
    return -gang.queue.spec.priority, gang.rank


def _is_within_caps(gang: Gang) -> bool:
    caps = (each for queue in gang.charged.path for each in queue.capability.items())
    return all(gang.spec.resources.get(name, 0) <= cap for name, cap in caps)


def _will_free_quota(gang: Gang) -> bool:
    return any(not pod.is_long_running for pod in gang.placed.values())


def _has_hidden_needs(gang: Gang) -> bool:
    declared = gang.group.spec.min_resources if gang.group and not gang.spec.pod_sets else {}
    return not declared.keys() <= gang.spec.resources.keys()
