"""Gauges of what the queues have used lately, and of their budgets."""

from maar.api.times import parse_time
from maar.kube.metrics import Family, Page
from maar.scheduler.cache.cache import Cache

_QUEUES_PER_BATCH = 20
_BY_RESOURCE = ("queue_name", "resource")

_RECENT = Family(
    "maar_queue_recent_resource_hours",
    "What the queue and those below it have used, halved for each half-life since.",
    _BY_RESOURCE,
)
_BUDGET = Family("maar_queue_budget_resource_hours", "Its budget for a period.", _BY_RESOURCE)
_SPENT = Family(
    "maar_queue_budget_spent_resource_hours", "What it has spent of that budget.", _BY_RESOURCE
)
_RENEWAL = Family(
    "maar_queue_budget_renewal_timestamp_seconds", "When the next period begins.", ("queue_name",)
)


async def collect_usage(page: Page, cache: Cache, now: float) -> None:
    queues = [each for each in cache.queues.by_name.values() if each.resource]
    async for batch in page.batches(queues, _QUEUES_PER_BATCH):
        for queue in batch:
            account = queue.account
            if queue is not cache.queues.root:
                for name, hours in account.hours_at(now, cache.accounting.half_life).items():
                    page.add(_RECENT, hours, queue.name, name)
            if account.budget.hours:
                period, _ = account.periods_at(now)
                page.add(_RENEWAL, parse_time(period.end), queue.name)
                for name, hours in account.budget.hours.items():
                    page.add(_BUDGET, hours, queue.name, name)
                    page.add(_SPENT, period.hours.get(name, 0), queue.name, name)
