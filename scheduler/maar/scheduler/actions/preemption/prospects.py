"""Where a gang's victims could be, found without a look at any running gang."""

from collections.abc import Iterator

from maar.api.quantity import PODS
from maar.scheduler.actions.namespace_shares import borrowers_beside
from maar.scheduler.actions.shares import is_within_share
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import Shares


def levels_below(cache: Cache, framework: Framework, gang: Gang) -> list[dict[Gang, None]]:
    """The running gangs of its queue whose priority does not protect them."""
    above = gang.priority + framework.preempts_equals
    levels = cache.running.by_queue.get(gang.queue, {})
    below = [gangs for priority, gangs in levels.items() if priority < above]
    # Between the NamespaceQueues of a namespace, their shares decide in its place.
    if beside := {g: None for g in borrowers_beside(gang, levels) if g.priority >= above}:
        below.append(beside)
    return below


def shares_against(framework: Framework, gang: Gang) -> Shares | None:
    return framework.reclaim_shares.against(gang) if framework.reclaim_shares else None


def borrowers(cache: Cache, shares: Shares | None) -> Iterator[Queue]:
    """The queues that do not deserve all that they use."""
    if shares:
        for queue in cache.running.by_queue:
            deserved = shares.deserved_by_own_gangs(queue)
            used = [(name, n) for name, n in queue.allocated.items() if n and name != PODS]
            if not used or any(n > deserved.get(name, 0) for name, n in used):
                yield queue


def may_reclaim(framework: Framework, gang: Gang, resources: set[str]) -> bool:
    """Whether it waits for one of the resources, and its queue's share has room for it."""
    if gang.diagnosis and gang.diagnosis.unresolvable:
        return False
    shares, need = shares_against(framework, gang), gang.next_need
    wanted = any(need.get(name) for name in resources)
    return bool(wanted and shares and is_within_share(shares, gang.queue, need, need))


def most_to_reclaim(framework: Framework, gang: Gang) -> int:
    """How many of its waiting pods its queue's share still has room for."""
    shares, most = shares_against(framework, gang), 0
    deserved = shares.deserved(gang.queue) if shares else {}
    left = {name: amount - gang.queue.allocated.get(name, 0) for name, amount in deserved.items()}
    for shape in gang.shapes:
        if counts := [left[name] // n for name, n in shape.requests.items() if name in left]:
            most = max(most, min(counts))
    return min(most, len(gang.waiting))
