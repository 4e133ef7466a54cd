"""What recent use and budgets have to do with a gang's wait."""

import math
from collections.abc import Iterator
from functools import partial

from maar.api import keys, kinds
from maar.api.quantity import PODS
from maar.api.queue_usage import format_hours, in_base_units
from maar.explain.changes import Change, Patch, Remedy, by_patch, fixed
from maar.explain.findings import FOR_ROOM, Findings
from maar.explain.report import RecentUse
from maar.scheduler.actions.budgets import spent_budgets
from maar.scheduler.actions.fair_order import FairOrder
from maar.scheduler.cache.accounts import Meter, dominant
from maar.scheduler.cache.queues import Queue

_MOST_RIVALS = 3
# A raised budget should last the gang this long, unless it has an estimate.
_HOURS = 1


def lighter_users(findings: Findings) -> tuple[RecentUse, ...]:
    """Queues and namespaces that wait too, and go first because they have used less."""
    if findings.diagnosis.reason not in FOR_ROOM:
        return ()
    return *_queues(findings)[:_MOST_RIVALS], *_namespaces(findings)[:_MOST_RIVALS]


def _queues(findings: Findings) -> list[RecentUse]:
    own, cache = findings.gang.queue, findings.cache
    order, found = FairOrder(cache, findings.framework), {}
    for queue in sorted(cache.accounting.waiting, key=order.queue_rank):
        # The two compete where their paths part.
        pairs = zip(own.path[::-1], queue.path[::-1], strict=False)
        ours, theirs = next(((a, b) for a, b in pairs if a is not b), (own, own))
        is_ahead = order.queue_rank(queue) < order.queue_rank(own)
        is_peer = queue.spec.priority == own.spec.priority
        if is_ahead and is_peer and order.past_share(theirs) < order.past_share(ours):
            meters = theirs.account, ours.account
            name = theirs.name if findings.may_name_queue(theirs) else ""
            found[theirs] = _use(findings, "queue", name, ours.name, *meters)
    return list(found.values())


def _namespaces(findings: Findings) -> list[RecentUse]:
    gang, meters = findings.gang, findings.gang.queue.account.namespaces
    score = partial(findings.framework.fair_share.namespace_score, gang.queue)
    waiting = sorted(findings.cache.accounting.waiting.get(gang.queue, ()))
    return [
        _use(
            findings,
            "namespace",
            "" if findings.tenant else n,
            gang.namespace,
            meters.get(n),
            meters[gang.namespace],
        )
        for n in sorted(waiting, key=score)
        if score(n) < score(gang.namespace)
    ]


def _use(
    findings: Findings, kind: str, name: str, own: str, theirs: Meter | None, ours: Meter
) -> RecentUse:
    """In the resource of which the gang's side has used the largest part."""
    cache = findings.cache
    hours, own_hours = (
        each.hours_at(cache.now, cache.accounting.half_life) for each in (theirs or Meter(), ours)
    )
    chosen = kind == "namespace" and findings.framework.fair_share.resource_of(findings.gang.queue)
    parts = {name: dominant({name: n}, cache.nodes.total) for name, n in sorted(own_hours.items())}
    resource = chosen or max(parts, key=parts.__getitem__, default=PODS)
    figures = (round(each.get(resource, 0), 6) for each in (hours, own_hours))
    return RecentUse(kind, name, own, resource, *figures)


def budget_remedies(findings: Findings) -> Iterator[Remedy]:
    """One change for all the budgets that are in the way, as none would do alone."""
    budgets: dict[Queue, dict[str, float]] = {}
    raised = []
    estimate = findings.gang.spec.estimate_seconds
    for queue, name in spent_budgets(findings.gang):
        account = queue.account
        spent = account.periods_at(findings.cache.now)[0].hours.get(name, 0)
        hours = estimate / 3600 if estimate < math.inf else _HOURS
        rate = in_base_units(name, findings.need.get(name, 0)) + account.holding.get(name, 0)
        limit = math.ceil(spent + max(rate * hours, 1))
        budgets.setdefault(queue, dict(account.budget.hours))[name] = limit
        raised.append(f'queue "{queue.name}" to {format_hours(name, limit)} {name}-hours')
    if raised:
        yield fixed(_raising(budgets, "raise the budget of " + ", and of ".join(raised)))


def _raising(budgets: dict[Queue, dict[str, float]], summary: str) -> Change:
    patches = []
    for queue, hours in budgets.items():
        text = ",".join(f"{name}={amount:.15g}" for name, amount in hours.items())
        body = {"metadata": {"annotations": {keys.BUDGET: text}}}
        patches.append(Patch(kinds.QUEUE, queue.name, body))
    return by_patch("budget", summary, *patches)
