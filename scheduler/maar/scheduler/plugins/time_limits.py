"""Keeps a gang waiting whose time limit cannot be granted, or has run out."""

from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.framework.interfaces import PreFilterPlugin

_RUN_OUT = "it has reached its time limit, and can start again once its pods have been stopped"


class TimeLimitRules(PreFilterPlugin):
    """It gives no hints: a change to the gang or to a queue's limits makes the gang dirty."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def pre_filter(self, gang: Gang) -> Diagnosis | None:
        if limit := gang.time_limit:
            has_run_out = self._cache.now >= limit.deadline
            return Diagnosis(Reason.TIME_LIMIT, _RUN_OUT) if has_run_out else None
        if gang.limit_fault:
            return Diagnosis(Reason.TIME_LIMIT, gang.limit_fault, unresolvable=True)
        return None
