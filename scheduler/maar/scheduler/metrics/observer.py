"""Counters and histograms: what happened, which a look at the core's state cannot tell."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

from maar.api.quantity import Amounts
from maar.api.queue_usage import in_base_units
from maar.api.views import PodView
from maar.kube.metrics import Family, Histogram, Page, exponential, moment_of
from maar.scheduler import decisions
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.queues import Queue
from maar.scheduler.metrics.gangs import collect_gangs
from maar.scheduler.metrics.gpus import collect_gpus
from maar.scheduler.metrics.nodes import collect_nodes
from maar.scheduler.metrics.queues import collect_queues
from maar.scheduler.metrics.usage import collect_usage
from maar.scheduler.scheduler import Scheduler

_POD_LATENCY = Family(
    "volcano_task_scheduling_latency_milliseconds",
    "From a pod's creation until it is seen, placed and bound.",
    ("stage",),
    "histogram",
)
_GANG_LATENCY = Family(
    "volcano_e2e_job_scheduling_latency_milliseconds",
    "From a PodGroup's creation to the placement of each of its pods.",
    kind="histogram",
)
_STAGE_DURATION = Family(
    "volcano_scheduling_stage_duration_milliseconds",
    "How long the call that binds a pod takes.",
    ("stage",),
    "histogram",
)
_TRANSACTIONS = Family(
    "volcano_eviction_transactions_total", "Decisions to evict for a gang.", ("action",), "counter"
)
_VICTIMS = Family(
    "volcano_pod_preemption_victims", "The victims of the last preemption, until all have ended."
)
_WAITS = Family(
    "maar_gang_wait_seconds",
    "How long gangs waited to reach their minimum.",
    ("queue_name",),
    "histogram",
)
_EVICTED = Family(
    "maar_evicted_pods_total",
    "The queue's pods that the scheduler took off their nodes.",
    ("queue_name", "cause"),
    "counter",
)
_USED = Family(
    "maar_queue_resource_seconds_total",
    "What the pods of the queue and those below it held, times for how long. CPU is in cores.",
    ("queue_name", "resource"),
    "counter",
)
_ERRORS = Family(
    "maar_scheduler_errors_total",
    "Gangs that could not be bound, and faults.",
    ("kind",),
    "counter",
)
_PLACED_BY_FLUSH = Family(
    "maar_gangs_placed_by_flush_total",
    "Gangs that started only when they were tried again without an event. It should stay at 0.",
    kind="counter",
)

_WAIT_SECONDS = (1, 2, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 259_200)
_ACTIONS = ("preempt", "reclaim", "gangpreempt", "gangreclaim")
_ERROR_KINDS = ("bind", "fault")
_RELEASES = {
    decisions.Released: "release",
    decisions.Expired: "time_limit",
    decisions.Displaced: "node_reservation",
}
_CAUSES = ("preempt", "reclaim", "shuffle", *_RELEASES.values())


@dataclass(slots=True)
class _Account:
    """A queue's past. It goes with the queue."""

    waits: Histogram = field(default_factory=lambda: Histogram(_WAIT_SECONDS))
    evicted: Counter[str] = field(default_factory=Counter)
    used: dict[str, float] = field(default_factory=dict)
    """Amounts times seconds, until `since`."""
    since: float = 0.0
    holds: Amounts = field(default_factory=dict)

    def accrue(self, now: float) -> None:
        seconds, self.since = max(now - self.since, 0), now
        for name, amount in self.holds.items():
            if amount:
                self.used[name] = self.used.get(name, 0) + amount * seconds


class Observer:
    """One term as the leader. The runtime tells it what happens."""

    def __init__(self, scheduler: Scheduler, clock: Callable[[], float]) -> None:
        self.binds = Histogram(exponential(0.1, 500, 20))
        """In milliseconds."""
        self._scheduler = scheduler
        self._clock = clock
        self._cache = scheduler.cache
        self._watched, self._assumed, self._bound = (
            Histogram(exponential(50, 60_000, 30)) for _ in range(3)
        )
        self._gang_latency = Histogram(exponential(100, 120_000, 30))
        self._transactions = dict.fromkeys(_ACTIONS, 0)
        self._errors = dict.fromkeys(_ERROR_KINDS, 0)
        self._victims: list[Pod] = []
        self._causes: WeakKeyDictionary[Gang, dict[object, str]] = WeakKeyDictionary()
        gangs = scheduler.cache.gangs.values()
        self._started = WeakSet(gang for gang in gangs if gang.has_run or gang.started_at)
        self._accounts: dict[Queue, _Account] = {}
        self._version = -1, -1

    def on_pod(self, old: PodView | None, new: PodView | None) -> None:
        if new is None or (old and old.spec.node_name):
            return
        is_bound = bool(new.spec.node_name)
        if is_bound == (old is not None) and self._cache.pod_updates.gang_key(new):
            waited = self._clock() - moment_of(new.metadata.creation_timestamp)
            (self._bound if is_bound else self._watched).observe(waited * 1000)

    def on_decision(self, decision: decisions.Decision) -> None:
        if isinstance(decision, decisions.Placed):
            self._on_placed(decision.gang, decision.placements)
        elif type(decision) is decisions.Evicted:  # A move is no preemption.
            self._on_evicted(decision.gang, list(decision.victims))
        elif isinstance(decision, decisions.Released):
            cause = _RELEASES[type(decision)]
            self._account(decision.gang.queue).evicted[cause] += len(decision.pods)
        elif isinstance(decision, decisions.Faulted):
            self._errors["fault"] += 1

    def on_record(self, what: str, gang: Gang, details: Mapping[str, object]) -> None:
        """Follows the flight recorder for outcomes: the API server may refuse a decision."""
        if what == "Evicted":
            cause = self._causes.get(gang, {}).pop(details.get("pod"), "shuffle")
            self._account(gang.queue).evicted[cause] += 1
        elif what == "Unplaced" and details["reason"]:
            self._errors["bind"] += 1

    def advance(self) -> None:
        """Call it soon after each change to the cluster. It costs nothing for each pod."""
        queues = self._cache.queues
        version = queues.root.revision, self._cache.usage_generation
        if version == self._version:
            return
        self._version = version
        existing, now = 0, self._clock()
        for queue in queues.by_name.values():
            if queue.resource:
                existing += 1
                account = self._account(queue)
                if account.holds != queue.allocated:
                    account.accrue(now)
                    account.holds = dict(queue.allocated)
        if existing < len(self._accounts):
            self._accounts = {q: account for q, account in self._accounts.items() if q.resource}

    async def collect(self, page: Page) -> None:
        self.advance()
        stages = {"Watched": self._watched, "Assumed": self._assumed, "Bound": self._bound}
        page.declare_public("stage", [*stages, "Bind"])
        page.declare_public("action", _ACTIONS)
        page.declare_public("kind", _ERROR_KINDS)
        for stage, histogram in stages.items():
            page.add(_POD_LATENCY, histogram, stage)
        page.add(_GANG_LATENCY, self._gang_latency)
        page.add(_STAGE_DURATION, self.binds, "Bind")
        for action, count in self._transactions.items():
            page.add(_TRANSACTIONS, count, action)
        for kind, count in self._errors.items():
            page.add(_ERRORS, count, kind)
        if not any(pod.state is PodState.LEAVING for pod in self._victims):
            self._victims = []
        page.add(_PLACED_BY_FLUSH, self._scheduler.placed_by_flush)
        page.add(_VICTIMS, len(self._victims))
        await self._collect_accounts(page)
        asked = await collect_gangs(page, self._cache, self._clock())
        await collect_queues(page, self._scheduler, asked)
        await collect_usage(page, self._cache, self._clock())
        collect_gpus(page, self._cache)
        collect_nodes(page, self._cache)

    async def _collect_accounts(self, page: Page) -> None:
        offered = {name: 0.0 for name, amount in self._cache.capacity.items() if amount}
        async for accounts in page.batches(self._accounts.items()):
            for queue, account in accounts:
                if queue is self._cache.queues.root or queue.resource is None:
                    continue
                page.add(_WAITS, account.waits, queue.name)
                for cause in _CAUSES:
                    page.add(_EVICTED, account.evicted[cause], queue.name, cause)
                account.accrue(self._clock())
                for name, used in (offered | account.used).items():
                    page.add(_USED, in_base_units(name, used), queue.name, name)

    def _on_placed(self, gang: Gang, placements: list[Assignment]) -> None:
        now = since = self._cache.now
        for pod, *_ in placements:
            created = moment_of(pod.view.metadata.creation_timestamp)
            self._assumed.observe((now - created) * 1000)
            if created < since:
                since = created
        self._gang_latency.observe((now - gang.created) * 1000, len(placements))
        if gang not in self._started:
            self._started.add(gang)
            self._account(gang.queue).waits.observe(now - gang.created)
        elif gang.surplus < len(placements):
            # The time that it ran before it lost its pods was no wait.
            self._account(gang.queue).waits.observe(now - since)

    def _on_evicted(self, gang: Gang, victims: list[Pod]) -> None:
        causes = set()
        for pod in victims:
            if pod.gang:
                cause = "preempt" if pod.gang.queue is gang.queue else "reclaim"
                self._causes.setdefault(pod.gang, {})[pod.key] = cause
                causes.add(cause)
        for cause in causes:
            actions = (name for name in self._scheduler.framework.actions if name.endswith(cause))
            self._transactions[next(actions, cause)] += 1
        if "preempt" in causes:
            self._victims = victims

    def _account(self, queue: Queue) -> _Account:
        if (account := self._accounts.get(queue)) is None:
            account = self._accounts[queue] = _Account()
        return account
