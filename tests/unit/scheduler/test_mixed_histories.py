"""The promises of `History` hold with limits, bookings, budgets, NamespaceQueues and bad nodes."""

import os

import pytest

from maar.api import keys, kinds
from maar.api.namespace_queue import IN_NAMESPACE
from maar.scheduler import decisions
from tests.support.audited_world import works
from tests.support.bad_nodes import REJECTED, failed
from tests.support.histories import PARENTS
from tests.support.objects import namespace_queue
from tests.support.time_world import TimedHistory

HISTORIES = int(os.environ.get("MAAR_HISTORIES", "3"))
LONGEST_SECONDS, MIN_RUN_SECONDS = 150, 20
RULES = {
    "org": {keys.MAX_TIME_LIMIT: f"{LONGEST_SECONDS}s", keys.MIN_RUN_TIME: f"{MIN_RUN_SECONDS}s"},
    "a": {keys.BUDGET: "cpu=0.1", keys.BUDGET_PERIOD: "10m"},
    "b": {keys.DEFAULT_TIME_LIMIT: "1m"},
}


class MixedHistory(TimedHistory):
    """Every other gang reaches its Queue through a NamespaceQueue of the same name."""

    def __init__(self, seed):
        super().__init__(seed)
        world, self.bound_at = self.world, {}
        self._put, world.put = world.put, self._put_with_rules
        self._evict, world.evict = world.evict, self._checked_evict
        world.path = self._path
        for name, spec in list(world.queues.items()):
            world.queue(name, **spec)
        for name in "abc":
            world.put(kinds.NAMESPACE_QUEUE, namespace_queue(name, parent=f"cluster/{name}"))

    def restart_with_all_stored(self):
        self.world.write_status()
        self.world.restart()

    def submit_another(self):
        super().submit_another()
        self.restart_with_all_stored()

    def lose_a_pod(self):
        if pod := self._any_pod(works):
            status = self.random.choice([REJECTED, failed(self.world.now)])
            self.world.report(kinds.key_of(pod), status)
            self._replace(pod, f"{pod['metadata']['name']}x")

    def _put_with_rules(self, kind, body):
        name = body["metadata"]["name"]
        if kind is kinds.QUEUE:
            body["metadata"].setdefault("annotations", {}).update(RULES.get(name, {}))
            body["spec"]["allowedNamespaces"] = ["*"]
        elif kind is kinds.POD_GROUP and int(name[1:]) % 2:
            body["spec"]["queue"] = IN_NAMESPACE + body["spec"]["queue"][-1]
        return self._put(kind, body)

    def _group_of(self, pod):
        group = super()._group_of(pod)
        return group | {"spec": group["spec"] | {"queue": group["spec"]["queue"][-1]}}

    def _path(self, pod):
        queue = self._group_of(pod)["spec"]["queue"]
        return list(dict.fromkeys([queue, PARENTS[queue], "root"]))

    def _checked_bind(self, decision):
        super()._checked_bind(decision)
        for pod, *_ in decision.placements:
            body, self.bound_at[pod.key] = self.world.pods[pod.key], self.world.now
            if "org" in self._path(body):
                assert keys.DEADLINE in body["metadata"]["annotations"]
                assert decision.gang.time_limit.deadline <= self.world.now + LONGEST_SECONDS + 1

    def _checked_evict(self, decision):
        for pod in decision.victims:
            if "org" in self._path(body := self.world.pods[pod.key]) and works(body):
                began = min(self.bound_at.get(key, self.world.now) for key in pod.gang.pods)
                assert self.world.now >= began + MIN_RUN_SECONDS
        self._evict(decision)


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_the_promises_hold(seed):
    made = MixedHistory(seed).play()
    assert made[decisions.Placed]
    assert made[decisions.Expired]
