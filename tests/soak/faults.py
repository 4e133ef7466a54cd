"""The faults. Each takes the stage and dice of its own, and returns whether it struck."""

import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.soak.stage import LEASE_SECONDS, ROLES
from tests.support.waiting import wait_until

_WRITES = (
    ("post", "pods/binding"),
    ("post", "pods"),
    ("post", "resourceclaims"),
    ("put", "resourceclaims"),
    ("put", "resourceclaims/status"),
    ("delete", "pods"),
    (None, "jobs/status"),
    ("post", "podgroups"),
    (None, "podgroups"),
)
_WATCHED = ("pods", "podgroups", "jobs", "queues", "nodes")
# How long a fault waits for the request that it is aimed at.
_AIM_SECONDS = 8


def kill_scheduler(stage, dice):
    return _kill(_any_process(stage, "scheduler", dice))


def kill_operator(stage, dice):
    return _kill(_any_process(stage, "operator", dice))


def kill_webhook(stage, dice):
    stage.cluster.children["webhook"].kill()
    return True


def stop_operator(stage, dice):
    stage.wait_for_leader("operator").child.stop(grace_seconds=60)
    return True


def kill_after_a_bind(stage, dice):
    return _kill_after(stage, "scheduler", dice.randint(1, 3), "post", "pods/binding")


def kill_after_a_claim_is_written(stage, dice):
    resource = dice.choice(("resourceclaims", "resourceclaims/status"))
    return _kill_after(stage, "scheduler", dice.randint(1, 3), "put", resource)


def kill_after_a_pod_is_made(stage, dice):
    return _kill_after(stage, "operator", dice.randint(1, 3), "post", "pods")


def freeze_briefly(stage, dice):
    return _freeze(stage, dice.choice(ROLES), dice.uniform(0.5, 2))


def freeze_past_the_lease(stage, dice):
    return _freeze(stage, dice.choice(ROLES), LEASE_SECONDS + 2)


def restart_api_server(stage, dice):
    server = stage.cluster.children["kube-apiserver"]
    server.kill()
    server.start()
    stage.wait_for_leader("operator")
    return True


def throttle(stage, dice):
    return _on_writes(stage, dice, lambda proxy, *call: proxy.answering(429, *call))


def fail_requests(stage, dice):
    return _on_writes(stage, dice, lambda proxy, *call: proxy.answering(500, *call))


def lose_replies(stage, dice):
    return _on_writes(stage, dice, lambda proxy, *call: proxy.losing_replies(*call))


def delay_a_watch(stage, dice):
    resource = dice.choice(_WATCHED[:3])
    with _on_each(stage, lambda proxy: proxy.holding("watch", resource)):
        time.sleep(dice.uniform(1, 4))
    return True


def stall_a_watch(stage, dice):
    resource = dice.choice(_WATCHED)
    for replica in dice.sample(stage.replicas, len(stage.replicas)):
        if replica.proxy.is_open("watch", resource):
            replica.proxy.stall("watch", resource)
            return True
    return False


def expire_a_watch(stage, dice):
    resource = dice.choice(_WATCHED[:3])
    for replica in stage.replicas:
        replica.proxy.expire(resource)
        replica.proxy.cut("watch", resource)
    return True


def expire_tokens(stage, dice):
    for replica in stage.replicas:
        replica.proxy.rotate_token()
    return True


def cut_connections(stage, dice):
    for replica in stage.replicas:
        replica.proxy.cut()
    return True


FATAL = (
    kill_scheduler,
    kill_operator,
    kill_webhook,
    stop_operator,
    kill_after_a_bind,
    kill_after_a_claim_is_written,
    kill_after_a_pod_is_made,
    freeze_past_the_lease,
    restart_api_server,
)
SURVIVABLE = (
    freeze_briefly,
    throttle,
    fail_requests,
    lose_replies,
    delay_a_watch,
    stall_a_watch,
    expire_a_watch,
    expire_tokens,
    cut_connections,
)


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def _any_process(stage, role, dice):
    """The leader twice as often as the standby."""
    leader = stage.wait_for_leader(role)
    standby = next(each for each in stage.replicas if each is not leader)
    return dice.choice((leader, leader, standby)).process(role) or leader.process(role)


def _kill(process):
    if process:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            return True
    return False


def _kill_after(stage, role, count, *call):
    leader = stage.wait_for_leader(role)
    with leader.proxy.passing_only(count, *call) as rule:
        has_struck = _strikes([rule], 3 * _AIM_SECONDS)
        return _kill(leader.process(role)) and has_struck


def _freeze(stage, role, seconds):
    if process := stage.wait_for_leader(role).process(role):
        with suppress(psutil.NoSuchProcess), frozen(process):
            time.sleep(seconds)
            return True
    return False


def _on_writes(stage, dice, spoil):
    calls = dice.sample(_WRITES, 4)
    with ExitStack() as stack:
        rules = [
            stack.enter_context(spoil(replica.proxy, *call))
            for replica in stage.replicas
            for call in calls
        ]
        has_struck = _strikes(rules, _AIM_SECONDS)
        time.sleep(dice.uniform(0.2, 2))
    return has_struck


@contextmanager
def _on_each(stage, spoil):
    with ExitStack() as stack:
        for replica in stage.replicas:
            stack.enter_context(spoil(replica.proxy))
        yield


def _strikes(rules, seconds):
    with suppress(AssertionError):
        return wait_until(lambda: any(rule.struck for rule in rules), timeout=seconds)
    return False
