"""Makes sure that a pod's time is up. The scheduler's own clock may have jumped ahead."""

import asyncio
import time
from weakref import WeakKeyDictionary

from maar.api.times import parse_time
from maar.api.views import PodView
from maar.kube.client import Client
from maar.kube.errors import ApiError
from maar.kube.logs import Logger
from maar.scheduler.cache.admission import record_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.pods import Pod
from maar.scheduler.decisions import Displaced, Stopped

log = Logger(__name__)

_RETRY_SECONDS = 2
_LONGEST_SLEEP_SECONDS = 30
# The API server tells whole seconds, and clocks are slewed.
_SLACK_SECONDS = 2


class Deadlines:
    """Two more clocks must agree. The monotonic one outlasts a jump of every wall clock, and the
    API server's outlasts a restart, or a leader whose own clock is wrong."""

    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._monotonic: WeakKeyDictionary[Pod, float] = WeakKeyDictionary()

    def on_pod(self, _: PodView | None, new: PodView | None) -> None:
        """After the cache has it, on standbys too."""
        pod = self._cache.pods.get(new.metadata.key) if new else None
        if pod and pod.time_limit and pod not in self._monotonic:
            self._monotonic[pod] = time.monotonic() + pod.time_limit.deadline - time.time()

    async def wait_for(self, decision: Stopped) -> bool:
        """False if there is nothing to stop any more."""
        is_told = False
        while self._stands(decision):
            try:
                left = await self._seconds_left(decision)
            except ApiError as error:
                log.warning("Cannot read the API server's clock; will retry", error=error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if left <= 0:
                return True
            if left > _SLACK_SECONDS and not is_told:
                is_told = True
                log.warning(
                    "The clock is ahead, so a gang is stopped later",
                    gang=decision.gang.key,
                    seconds=round(left),
                )
            await asyncio.sleep(min(left, _LONGEST_SLEEP_SECONDS))
        return False

    def _stands(self, decision: Stopped) -> bool:
        active = self._cache.node_reservations.active()
        if isinstance(decision, Displaced) and decision.window not in active:
            return False
        return any(pod.node for pod in decision.pods)

    async def _seconds_left(self, decision: Stopped) -> float:
        now = await self._client.server_time()
        if isinstance(decision, Displaced):
            return decision.window.start - now
        monotonic = max(self._monotonic.get(pod, 0) for pod in decision.pods) - time.monotonic()
        return max(monotonic, max(map(_due_by_server, decision.pods)) - now - _SLACK_SECONDS)


def _due_by_server(pod: Pod) -> float:
    """The API server dates the bind, and the record says how long the pod had from then."""
    record, bound = record_of(pod.view), pod.view.status.condition("PodScheduled")
    if not (record and record.time_limit and bound and bound.last_transition_time):
        return 0
    return parse_time(bound.last_transition_time) + record.seconds_left
