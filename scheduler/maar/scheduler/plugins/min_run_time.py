"""A gang is not evicted before it has run for its queue's minimum run time."""

import functools
from contextlib import suppress

from maar.api import keys
from maar.api.budgets import parse_min_run_time
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.interfaces import Evictable


class MinRunTime(Evictable):
    """It remembers its answers, so each search for victims makes its own."""

    asked_by = keys.MIN_RUN_TIME
    is_queues_word = True

    def __init__(self) -> None:
        self._seconds = functools.cache(_min_run_time)
        self._began = functools.cache(_began)

    def protected_until(self, pod: Pod) -> float:
        if pod.gang and not pod.stuck and (seconds := self._seconds(pod.gang.queue)):
            return self._began(pod.gang) + seconds
        return 0


def _min_run_time(queue: Queue) -> float:
    """That of the nearest queue which has one."""
    for each in queue.resources:
        with suppress(KeyError, ValueError):
            return parse_min_run_time(each.metadata.annotations[keys.MIN_RUN_TIME])
    return 0


def _began(gang: Gang) -> float:
    """By its attempt, or a gang could renew its protection by adding or replacing pods."""
    if gang.attempt and gang.attempt.began:
        return gang.attempt.began
    pods = (pod for pod in gang.pods.values() if pod.placed_at and not pod.view.finished)
    return min((pod.placed_at for pod in pods), default=0)
