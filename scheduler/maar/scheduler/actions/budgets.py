"""Once a queue has spent its budget for the period, new work there and below it waits."""

from dataclasses import dataclass
from itertools import chain

from maar.api.queue_usage import format_hours
from maar.api.times import parse_time
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.placement import members


@dataclass(frozen=True)
class OverBudget(Cause):
    queue: str
    resource: str
    hours: float
    until: str
    """Empty for a budget of nothing, which no new period renews."""

    @property
    def substance(self) -> object:
        return "budget", self.queue, self.resource, self.hours, self.until

    def __str__(self) -> str:
        if not self.until:
            return f'queue "{self.queue}" has a budget of 0 {self.resource}-hours; raise it'
        return (
            f'queue "{self.queue}" has spent its budget of'
            f" {format_hours(self.resource, self.hours)} {self.resource}-hours;"
            f" new work waits until {self.until}"
        )


def spent_budgets(gang: Gang) -> list[tuple[Queue, str]]:
    """The queues and resources whose budgets keep it waiting."""
    spent = [(queue, name) for queue in gang.queue.path for name in queue.account.exhausted]
    # Work that is under way may finish: a repair, the rest of minResources, room made by evictions.
    if not spent or gang.nominated:
        return []
    claimed = gang.claimed if gang.working else {}
    spent = [(queue, name) for queue, name in spent if name not in claimed]
    if gang.is_broken:
        return [(queue, name) for queue, name in spent if _would_grow(gang, name)]
    # Without pods that wait, the question is whether those that run could come back.
    wanted = (gang.asked, gang.to_come) if gang.waiting or gang.missing else (gang.allocated,)
    return [(queue, name) for queue, name in spent if any(each.get(name) for each in wanted)]


def over_budget(gang: Gang) -> Diagnosis | None:
    """It names the budget that lasts the longest."""
    if not (causes := [_cause(*each) for each in spent_budgets(gang)]):
        return None
    cause = max(causes, key=lambda each: (not each.until, each.until))
    diagnosis = Diagnosis(Reason.BUDGET, cause, EventType.QUEUES, unresolvable=True)
    return diagnosis.retrying(at=parse_time(cause.until)) if cause.until else diagnosis


def _would_grow(gang: Gang, resource: str) -> bool:
    """Whether its repair may ask for more than it lost. Its tenant chooses the replacements."""
    if not (gang.attempt and gang.attempt.held):
        return False
    pod_sets = members.by_shape_and_task(gang.waiting.values())
    pod_sets.sort(key=lambda pods: -pods[0].shape.requests.get(resource, 0))
    chosen = members.choose_members(gang, pod_sets)
    pods = chain((pod for pod in gang.placed.values() if not pod.stuck), *chosen)
    need = sum(pod.shape.requests.get(resource, 0) for pod in pods)
    return need > gang.attempt.held.get(resource, 0)


def _cause(queue: Queue, resource: str) -> OverBudget:
    hours = queue.account.budget.hours[resource]
    return OverBudget(queue.name, resource, hours, queue.account.renewal if hours else "")
