"""What Queues have used lately and of their budgets, as cells for tables."""

from collections.abc import Mapping

from msgspec import to_builtins

from maar.api.budgets import Budget
from maar.api.kinds import Object, key_of
from maar.api.quantity import PODS
from maar.api.queue_usage import QueueUsage, Use, format_hours
from maar.api.times import format_time
from maar.frontend.text import NONE, pairs


def _annotations(queue: Object) -> Mapping[str, str]:
    """A tenant writes a NamespaceQueue's, and the scheduler does not read them."""
    metadata = queue["metadata"]
    return {} if metadata.get("namespace") else metadata.get("annotations") or {}


def usage_of(queue: Object, now: float) -> QueueUsage | None:
    annotations = _annotations(queue)
    stored = QueueUsage.of(annotations, queue["metadata"].get("uid", ""))
    return stored.as_of(now, Budget.of(annotations).period) if stored else None


def usage_document(queue: Object, now: float) -> Object:
    """The record brought up to now, with the Queue's name and budget."""
    budget, usage = Budget.of(_annotations(queue)), usage_of(queue, now)
    known: Object = to_builtins(usage) if usage else {}
    return {"metadata": {"name": key_of(queue)}, "budgetHours": dict(budget.hours), **known}


def usage_cells(queue: Object, now: float) -> Object:
    budget, usage = Budget.of(_annotations(queue)), usage_of(queue, now)
    spent = usage.period.hours if usage and usage.period else {}
    parts = {
        name: f"{format_hours(name, spent.get(name, 0))}/{format_hours(name, hours)}"
        for name, hours in budget.hours.items()
    }
    return {
        "RECENT-HOURS": _hours(usage.recent_hours if usage else {}),
        "BUDGET-HOURS": pairs(parts),
        "RENEWS": format_time(budget.period.around(now)[1]) if budget.hours else NONE,
    }


def namespace_rows(queue: Object, now: float) -> list[Object]:
    """The queue with all that is below it, and then each of its own namespaces."""
    usage = usage_of(queue, now)
    uses: Mapping[str, Use] = usage.namespaces if usage else {}
    total = {"QUEUE": key_of(queue), "NAMESPACE": "*"} | usage_cells(queue, now)
    blank = total | {"BUDGET-HOURS": NONE, "RENEWS": NONE}
    return [
        total,
        *(
            blank | {"NAMESPACE": name, "RECENT-HOURS": _hours(uses[name].recent_hours)}
            for name in sorted(uses)
        ),
    ]


def _hours(hours: Mapping[str, float]) -> str:
    return pairs({name: format_hours(name, n) for name, n in hours.items() if name != PODS})
