"""Queues with a history, a budget or a minimum run time."""

from maar.api import keys, kinds
from maar.api.budgets import Budget
from maar.api.queue_usage import QueueUsage
from tests.support import objects

HOUR, DAY = 3600, 86_400


def annotated_queue(name, *, budget=None, period=None, min_run_time=None, **spec):
    given = {keys.BUDGET: budget, keys.BUDGET_PERIOD: period, keys.MIN_RUN_TIME: min_run_time}
    body = objects.queue(name, **spec)
    body["metadata"]["annotations"] = {key: text for key, text in given.items() if text}
    return body


def put_queue(world, name, **options):
    world.put(kinds.QUEUE, annotated_queue(name, **options))


def use(world, seconds, *, queue="default", namespace="default", **pod):
    """Runs a pod for so long, and removes it."""
    name = f"{namespace}/past"
    world.gang(name, group={"queue": queue}, **pod)
    assert world.running(name)
    world.advance(seconds)
    world.remove(name)
    world.settle()


def stored_usage(queue, now):
    """As a program would read it from the Queue's body."""
    annotations = queue["metadata"].get("annotations") or {}
    usage = QueueUsage.of(annotations, queue["metadata"]["uid"])
    return usage and usage.as_of(now, Budget.of(annotations).period)


def usage_in(world, name):
    world.write_status()
    return stored_usage(world.cache.queues.by_name[name].resource.model_dump(), world.now)
