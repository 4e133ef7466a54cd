"""How the NamespaceQueues of one namespace divide what it gets of their Queue."""

from maar.api.quantity import PODS, Amounts
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue


def turn_rank(queue: Queue, total: Amounts) -> list[tuple[int, float]]:
    """Lower goes first: from the top down, by priority and then by the part of its share used."""
    return [(-each.spec.priority, _share_used(each, total)) for each in queue.own_path[::-1]]


def are_apart(gang: Gang, other: Gang) -> bool:
    """Whether the two, of one Queue, are in different NamespaceQueues of one namespace."""
    ours, theirs = gang.charged, other.charged
    return bool(ours.anchor and theirs.anchor and ours is not theirs) and (
        gang.namespace == other.namespace
    )


def may_take_back(gang: Gang, need: Amounts, victim: Gang, gone: Amounts) -> bool:
    """For two that `are_apart`. As between Queues, the rule lets no two evict in turn."""
    ours, theirs = gang.charged, victim.charged
    apart = [each for each in theirs.own_path if each not in ours.path]
    if not (apart and ours not in theirs.path and _deserves(ours, need, need)):
        return False
    less = {name: -amount for name, amount in gone.items()}
    return not _deserves(theirs, victim.allocated, less) and all(
        each.spec.reclaimable and not _is_within(each, each.guarantee, victim.allocated, less)
        for each in apart
    )


def borrowers_beside(gang: Gang, running: dict[int, dict[Gang, None]]) -> dict[Gang, None]:
    """Those of its Queue's running gangs that its NamespaceQueue could take something back from."""
    if not gang.charged.deserved:
        return {}
    need = gang.next_need
    others = (each for level in running.values() for each in level if are_apart(gang, each))
    return {each: None for each in others if may_take_back(gang, need, each, {})}


def _deserves(queue: Queue, used: Amounts, extra: Amounts) -> bool:
    return _is_within(queue, queue.deserved, used, extra)


def _is_within(queue: Queue, bounds: Amounts, used: Amounts, extra: Amounts) -> bool:
    listed = [name for name, amount in used.items() if amount and name in bounds]
    return bool(listed) and all(
        queue.allocated.get(name, 0) + extra.get(name, 0) <= bounds[name] for name in listed
    )


def _share_used(queue: Queue, total: Amounts) -> float:
    """One that deserves nothing goes after those that have not had their share."""
    deserves_any = any(queue.deserved.values())
    parts = (
        (queue.allocated.get(name, 0) + queue.inqueue.get(name, 0)) / amount
        for name, amount in (queue.deserved if deserves_any else total).items()
        if amount and name != PODS
    )
    return max(parts, default=0.0) + (not deserves_any)
