"""The faults. Each takes the stage and dice of its own, and returns whether it struck."""

import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import psutil

from tests.soak.moments import MOMENTS, Moment
from tests.soak.stage import LEASE_SECONDS, ROLES
from tests.support.waiting import wait_until

_WRITES = (
    ("post", "pods/binding"),
    ("post", "pods/eviction"),
    ("post", "pods"),
    ("patch", "pods"),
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
# Longer than it takes from one eviction to the next.
_MOMENT_SECONDS = 60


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


@dataclass(frozen=True)
class Aimed:
    """Holds back the leading scheduler's requests that would end the moment, and strikes in it."""

    way: Callable
    moment: Moment

    @property
    def __name__(self):
        return f"{self.way.__name__} {self.moment.name}"

    def __call__(self, stage, dice):
        leader, moment = stage.wait_for_leader("scheduler"), self.moment
        with ExitStack() as holding:
            held = leader.proxy.passing_only(0, *moment.call, names=moment.names)
            gate = holding.enter_context(held)
            if not _comes(lambda: gate.struck and moment.is_now(stage.referee), _MOMENT_SECONDS):
                return False
            return self.way(leader, gate, holding.close)


def kill(leader, gate, let_go):
    return _kill(leader.process("scheduler"))


def freeze(leader, gate, let_go):
    """It wakes up deposed, to find that its requests have failed."""
    if process := leader.process("scheduler"):
        with suppress(psutil.NoSuchProcess), frozen(process):
            let_go()
            time.sleep(LEASE_SECONDS + 2)
            return True
    return False


def lose_request(leader, gate, let_go):
    let_go()
    return True


def lose_reply(leader, gate, let_go):
    with leader.proxy.losing_replies(gate.verb, gate.resource, names=gate.names) as rule:
        gate.passes_in_the_end = True
        let_go()
        return _strikes([rule], _AIM_SECONDS)


AIMED_FATAL = tuple(Aimed(way, each) for each in MOMENTS for way in (kill, freeze))
AIMED_SURVIVABLE = tuple(Aimed(way, each) for each in MOMENTS for way in (lose_request, lose_reply))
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
    return _comes(lambda: any(rule.struck for rule in rules), seconds)


def _comes(condition, seconds):
    with suppress(AssertionError):
        return bool(wait_until(condition, timeout=seconds))
    return False
