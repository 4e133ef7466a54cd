"""Folds what was seen of one gang into its attempts. It is pure, and seeing twice adds nothing."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from maar.api import keys
from maar.api.history import Outcome
from maar.api.kinds import split_key
from maar.api.quantity import Amounts, raise_to
from maar.history.observations import SeenOwner, SeenPod
from maar.history.records import Account, Attempt, End, Holding, PodSet, Submission, Totals
from maar.pods.evictions import EvictionReason

MOST_NODES = 1000
_MOST_POD_SETS = 32
# A Job's status trails its pods, and is dated by another clock.
_STATUS_LAG_SECONDS = 30
_EXPLAINED_BY_THE_JOB = (Outcome.COMPLETED, Outcome.FAILED, Outcome.DELETED, Outcome.UNKNOWN)
_END, _START, _RESIZE, _END_AT_START = range(4)

Changes = defaultdict[Account, defaultdict[int, Totals]]
"""By account and second."""


def no_changes() -> Changes:
    return defaultdict(lambda: defaultdict(Totals))


@dataclass(slots=True)
class PodRow:
    attempt: str
    node: str
    holding: Holding | None
    ended: int | None = None


@dataclass(slots=True)
class SeenGang:
    key: str
    owner: SeenOwner | None = None
    pods: list[SeenPod] = field(default_factory=list)
    is_settled: bool = False
    """Its owner's end was seen long enough ago that no news of its pods is still to come."""
    unwatched_until: int = 0
    """Pods may have come and gone unseen before this."""


@dataclass(slots=True)
class Gang:
    """The rows of the pods that were seen, their attempts, and the latest attempt."""

    seen: SeenGang
    attempts: dict[str, Attempt]
    pods: dict[str, PodRow]
    changes: Changes
    kept_since: int = 0
    """What ended before this may have been recorded, and dropped since."""

    def fold(self, *, now: int) -> None:
        for _, step, _, pod in sorted(self._steps(now), key=lambda each: each[:3]):
            if step == _START:
                self._start(pod)
            elif step == _RESIZE:
                self._resize(pod)
            else:
                self._end(pod)
        if owner := self.seen.owner:
            self._name_restarts(owner)
            self._follow(owner)

    @property
    def _latest(self) -> Attempt | None:
        return max(self.attempts.values(), key=lambda each: each.number, default=None)

    def _steps(self, now: int) -> list[tuple[int, int, bool, SeenPod]]:
        """Of ends in one second, a failure comes before the deletions that it causes."""
        steps = []
        for pod in self.seen.pods:
            row = self.pods.get(pod.uid)
            if row is None:
                if not pod.node or (pod.end and pod.end.at < self.kept_since):
                    continue
                steps.append((pod.started, _START, False, pod))
            elif row.holding is None:
                continue
            elif not pod.end and pod.resources != row.holding.resources:
                steps.append((pod.seen, _RESIZE, False, pod))
            if end := pod.end:
                if end.outcome is Outcome.UNKNOWN and (owner := self.seen.owner):
                    end.at = min(owner.stopped_after(end.at) or end.at, now)
                end.at = max(end.at, pod.started)
                step = _END_AT_START if end.at == pod.started else _END
                steps.append((end.at, step, end.outcome is Outcome.DELETED, pod))
        return steps

    def _start(self, pod: SeenPod) -> None:
        owner = self.seen.owner
        queue = pod.queue or (owner.queue if owner else keys.DEFAULT_QUEUE)
        attempt = self._latest
        if not (attempt and self._belongs(pod, queue, attempt)):
            attempt = self._open(queue, pod.created, started=pod.started)
            attempt.version, attempt.priority = pod.version, pod.priority
            attempt.priority_class = pod.priority_class
        if pod.started >= attempt.changed:
            attempt.failure = None
        attempt.end = attempt.owner_ended = None
        attempt.started = min(attempt.started or pod.started, pod.started)
        attempt.running += 1
        attempt.pods += 1
        if len(attempt.nodes) < MOST_NODES and pod.node not in attempt.nodes:
            attempt.nodes.append(pod.node)
        holding = Holding(since=pod.started, resources=pod.resources, shared=pod.shared)
        holding.pod_set = _pod_set_for(attempt, pod)
        self.pods[pod.uid] = PodRow(attempt.id, pod.node, holding)
        self._hold(attempt, holding, 1, at=pod.started)

    def _belongs(self, pod: SeenPod, queue: str, attempt: Attempt) -> bool:
        uid = self.seen.owner.submission.uid if self.seen.owner else attempt.submission.uid
        is_same = (attempt.submission.uid, attempt.version, attempt.queue) == (
            uid,
            pod.version,
            queue,
        )
        if not is_same or attempt.started is None:
            return False
        # After a success, the pod is of the next stage. After any other end, it is a new try.
        if attempt.end is None or attempt.end.outcome is Outcome.COMPLETED:
            return True
        return pod.started < attempt.end.at or max(pod.created, pod.started) <= attempt.started

    def _open(self, queue: str, asked: int, *, started: int | None) -> Attempt:
        """`asked` is when a gang that has run before is known to have wanted nodes again."""
        key, owner, previous = self.seen.key, self.seen.owner, self._latest
        submission = (
            owner.submission if owner else Submission(name=split_key(key)[1], created=asked)
        )
        queued = submission.created
        if previous and previous.submission.uid == submission.uid:
            again = owner.entered.get("Pending", asked) if owner else asked
            queued = max(previous.changed, min(again, asked))
        number = previous.number + 1 if previous else 1
        attempt = Attempt(
            id=hashlib.blake2b(f"{key}/{number}".encode(), digest_size=12).hexdigest(),
            gang=key,
            number=number,
            submission=submission,
            queue=queue,
            priority_class=owner.priority_class if owner else "",
            queued=min(queued, asked if started is None else started),
            started=started,
        )
        if started is not None:
            change = self.changes[attempt.account][started]
            change.starts += 1
            change.wait_seconds += started - attempt.queued
        self.attempts[attempt.id] = attempt
        return attempt

    def _resize(self, pod: SeenPod) -> None:
        row = self.pods[pod.uid]
        assert row.holding
        attempt, at = self.attempts[row.attempt], max(pod.seen, row.holding.since)
        self._charge(attempt, row.holding.resources, -1, at=at)
        self._charge(attempt, pod.resources, 1, at=at)
        row.holding = replace(row.holding, since=at, resources=pod.resources)

    def _end(self, pod: SeenPod) -> None:
        row, end = self.pods[pod.uid], pod.end
        assert row.holding and end
        attempt, at = self.attempts[row.attempt], max(end.at, row.holding.since)
        self._hold(attempt, row.holding, -1, at=at)
        row.holding, row.ended = None, at
        attempt.running -= 1
        attempt.is_estimate |= end.outcome is Outcome.UNKNOWN
        if end.outcome is not Outcome.COMPLETED and not attempt.failure:
            attempt.failure = end
        if not attempt.running:
            attempt.end = replace(attempt.failure or end, at=attempt.changed)
            attempt.failure = None

    def _hold(self, attempt: Attempt, holding: Holding, times: int, *, at: int) -> None:
        attempt.changed = max(attempt.changed, at)
        self._charge(attempt, holding.resources, times, at=at)
        for claim, charge in holding.shared.items():
            before = attempt.claim_users.pop(claim, 0)
            if before + times:
                attempt.claim_users[claim] = before + times
            if not (before and before + times):
                self._charge(attempt, charge, times, at=at)
        if holding.pod_set is not None:
            pod_set = attempt.pod_sets[holding.pod_set]
            pod_set.running += times
            pod_set.offset -= times * at
            pod_set.most = max(pod_set.most, pod_set.running)

    def _charge(self, attempt: Attempt, resources: Amounts, times: int, *, at: int) -> None:
        attempt.use.change(resources, times, at=at)
        raise_to(attempt.peak, attempt.use.held)
        self.changes[attempt.account][at].change(resources, times, at=at)

    def _name_restarts(self, owner: SeenOwner) -> None:
        restarted = owner.entered.get("Restarting", -1)
        for each in self.attempts.values():
            if (
                each.end
                and each.end.outcome in (Outcome.DELETED, Outcome.UNKNOWN)
                and (each.started or 0) <= restarted <= each.end.at + _STATUS_LAG_SECONDS
            ):
                each.end.outcome = Outcome.RESTARTED

    def _follow(self, owner: SeenOwner) -> None:
        """A Job knows why its pods were deleted, and whether enough of them succeeded."""
        end, latest = owner.end, self._latest
        if latest and latest.submission.uid != owner.submission.uid:
            latest = None
        if not end or end.at < self.kept_since:
            return
        if latest and (not latest.end or (latest.owner_ended or -1) >= end.at):
            return
        if latest and not owner.is_job:
            return
        ran = owner.entered.get("Running")
        if ran is not None and (latest is None or ran > latest.changed + _STATUS_LAG_SECONDS):
            if end.at <= self.seen.unwatched_until and (latest or ran >= self.kept_since):
                self._estimate(owner, end, started=min(ran, end.at))
        elif latest and _ends_with(latest, end):
            _conclude(latest, end)
        elif self.seen.is_settled:
            attempt = self._open(owner.queue, end.at, started=None)
            attempt.end, attempt.changed, attempt.owner_ended = end, end.at, end.at

    def _estimate(self, owner: SeenOwner, end: End, *, started: int) -> None:
        """The Job ran while nobody watched, and its pods are gone."""
        attempt = self._open(owner.queue, started, started=started)
        for declared in owner.pod_sets:
            count = declared.most
            attempt.pods += count
            self._charge(attempt, declared.resources, count, at=started)
            if len(attempt.pod_sets) < _MOST_POD_SETS:
                attempt.pod_sets.append(replace(declared, offset=count * (end.at - started)))
        self._charge(attempt, dict(attempt.use.held), -1, at=end.at)
        attempt.end, attempt.changed, attempt.owner_ended = end, end.at, end.at
        attempt.is_estimate = True


def _ends_with(attempt: Attempt, end: End) -> bool:
    """Whether the Job's end is this attempt's, and not that of a later wait."""
    assert attempt.end
    if attempt.owner_ended is not None:
        return False
    if attempt.end.outcome is Outcome.COMPLETED or end.outcome in (
        Outcome.COMPLETED,
        Outcome.FAILED,
    ):
        return True
    return end.at <= attempt.end.at + _STATUS_LAG_SECONDS and (
        attempt.end.outcome in _EXPLAINED_BY_THE_JOB
    )


def _conclude(attempt: Attempt, end: End) -> None:
    own = attempt.end
    assert own
    attempt.owner_ended = end.at
    if own.outcome is Outcome.FAILED and end.outcome is not Outcome.COMPLETED:
        # The pod's failure says more than the Job's, unless the time limit caused it.
        if end.reason == EvictionReason.TIME_LIMIT:
            own.reason, own.message = end.reason, end.message
    else:
        attempt.end = replace(end, at=own.at)


def _pod_set_for(attempt: Attempt, pod: SeenPod) -> int | None:
    for index, each in enumerate(attempt.pod_sets):
        if (each.resources, each.constraints) == (pod.resources, pod.constraints):
            return index
    if len(attempt.pod_sets) == _MOST_POD_SETS:
        return None
    attempt.pod_sets.append(PodSet(resources=pod.resources, constraints=pod.constraints))
    return len(attempt.pod_sets) - 1
