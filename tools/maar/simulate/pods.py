"""The pods of a simulation: the API server's part in their lives, and the kubelet's."""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial
from itertools import count

import msgspec
from msgspec.structs import replace

from maar.api import keys, kinds
from maar.api.kinds import Object, key_of, object_key
from maar.api.times import format_time, parse_duration, parse_time
from maar.api.views import (
    Condition,
    ContainerState,
    ContainerStatus,
    PodStatus,
    PodView,
    Termination,
)
from maar.pods import simulated
from maar.pods.stuck import is_down, stuck_of
from maar.scheduler.cache.admission import bind_annotations
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.nodes import Assignment
from maar.simulate.allowances import Allowances
from maar.simulate.calendar import Calendar
from maar.simulate.claims import SimulatedClaims
from maar.simulate.recording import OTHERS, Work
from maar.simulate.usage import Usage
from maar.snapshot.pod_defaults import PodDefaults, PodRefusedError, refusing_malformed
from maar.snapshot.snapshot import Snapshot

_GRACE_SECONDS = 30
_MARKS = (keys.RELEASED, keys.EVICTED, keys.DEADLINE)


@dataclass(slots=True, eq=False)
class LivePod:
    key: str
    view: PodView
    work: Work | None
    """None for another scheduler's pod."""
    grace_seconds: float
    started: float | None = None
    ends: float = math.inf
    is_gone: bool = False
    is_stuck: bool = False
    fails: bool = False
    """Because of its node."""
    was_evicted: bool = False
    """In the simulation. A pod that was leaving before that may have its replacement already."""


class Pods:
    def __init__(
        self,
        snapshot: Snapshot,
        cache: Cache,
        calendar: Calendar,
        usage: Usage,
        *,
        default_run_seconds: float | None,
        on_change: Callable[[LivePod], None],
    ) -> None:
        self.by_key: dict[str, LivePod] = {}
        self.most = 0
        """How many there have been at once."""
        self.assumed_claims: set[str] = set()
        self.defaulted: set[Work] = set()
        """The jobs that were given the default run time."""
        self.stuck = 0
        """How many pods were stuck at the start. Nothing in a simulation frees them."""
        self.resource_claims = SimulatedClaims(cache)
        self._claims = snapshot.of(kinds.VOLUME_CLAIM)
        self._defaults = PodDefaults(snapshot)
        self._allowances = Allowances(cache)
        self._cache = cache
        self._calendar = calendar
        self._usage = usage
        self._default_run_seconds = default_run_seconds
        self._on_change = on_change
        self._uids = count()

    def create(
        self, body: Object, work: Work | None, *, needed_claims: Set[str] = frozenset()
    ) -> None:
        """Changes `body`. The pod waits for `needed_claims` to exist. Raises PodRefusedError."""
        if (key := key_of(body)) in self.by_key:
            raise PodRefusedError(f'a pod named "{body["metadata"]["name"]}" exists already')
        with refusing_malformed():
            self._defaults.fill(body)
            body["metadata"] |= self._identity()
            body["spec"]["volumes"] = self._real_volumes(body, needed_claims)
            pod = LivePod(key, msgspec.convert(body, PodView), work, _grace_seconds(body))
        self._allowances.admit(pod.view)
        self._add(pod)

    def restore(self, body: Object, work: Work | None) -> None:
        """A pod that was there before the simulation."""
        view = msgspec.convert(body, PodView)
        self._add(LivePod(view.metadata.key, view, work, _grace_seconds(body)))

    def recreate(self, pod: LivePod) -> None:
        """As a ReplicaSet, a StatefulSet or a batch Job replaces a pod that is gone."""
        view, identity = pod.view, self._identity()
        annotations = {k: v for k, v in view.metadata.annotations.items() if k not in _MARKS}
        metadata = replace(
            view.metadata,
            uid=identity["uid"],
            creation_timestamp=identity["creationTimestamp"],
            deletion_timestamp=None,
            deletion_grace_period_seconds=None,
            annotations=annotations,
        )
        # The claim of an ephemeral volume went with the old pod.
        volumes = tuple(each for each in view.spec.volumes if "ephemeral" not in each)
        fresh = PodView(metadata, replace(view.spec, node_name="", volumes=volumes))
        self._add(LivePod(pod.key, fresh, pod.work, pod.grace_seconds))

    def bind(self, placement: Assignment) -> None:
        pod, gang = self.by_key[placement.pod.key], placement.pod.gang
        metadata, status = pod.view.metadata, pod.view.status
        if placement.devices:
            status = self.resource_claims.reserve(pod.view, placement.devices)
        if gang and (placement.devices or gang.time_limit):
            told = bind_annotations(gang, placement.pod, self._calendar.now)
            metadata = replace(metadata, annotations=metadata.annotations | told)
        spec = replace(pod.view.spec, node_name=placement.node.name)
        is_rejected = self._failure_on(spec.node_name) == simulated.REJECTED
        phase = PodStatus() if is_rejected else _RUNNING
        self._update(pod, PodView(metadata, spec, _keeping_claims(status, phase)))
        if is_rejected:
            self._calendar.at(
                self._calendar.now + simulated.SECONDS_TO_ERROR, partial(self._reject, pod)
            )
            return
        self._start(pod, since=self._calendar.now)
        if pod.work:
            pod.work.pods_started += 1

    def nominate(self, pod: LivePod, node: str) -> None:
        status = _keeping_claims(pod.view.status, PodStatus(nominated_node_name=node))
        self._update(pod, replace(pod.view, status=status))

    def delete(
        self, pod: LivePod, *, marks: dict[str, str] | None = None, grace_seconds: float = math.inf
    ) -> None:
        """One that runs takes its whole grace period to leave, unless it ends before that."""
        metadata, now = pod.view.metadata, self._calendar.now
        if pod.is_gone or metadata.deletion_timestamp:
            return
        is_running = pod.started is not None and not pod.view.finished
        grace_seconds = min(grace_seconds, pod.grace_seconds)
        leaves = max(min(now + grace_seconds, pod.ends), now) if is_running else now
        annotations = metadata.annotations | (marks or {})
        metadata = replace(
            metadata,
            deletion_timestamp=format_time(leaves),
            deletion_grace_period_seconds=int(leaves - now),
            annotations=annotations,
        )
        if is_running:
            self._count_running(pod, -1)
        self._update(pod, replace(pod.view, metadata=metadata))
        if is_running:
            self._leave_at(pod, leaves)
        else:
            self._remove(pod)

    def clear_away(self, pod: LivePod) -> None:
        """As `delete`, for a pod whose Job is over, so that nobody watches it go."""
        if pod.view.finished and not pod.view.metadata.deletion_timestamp:
            self._remove(pod)
        else:
            self.delete(pod)

    def _remove(self, pod: LivePod) -> None:
        if not pod.view.finished:
            self._free(pod)
        self._allowances.count_stored(pod.view, -1)
        pod.is_gone = True
        del self.by_key[pod.key]
        self._cache.put_pod(pod.key, None)
        self._on_change(pod)

    def _real_volumes(self, pod: Object, needed_claims: Set[str]) -> list[Object]:
        """No provisioner runs, so a claim that is from no cluster is taken to suit every node."""
        metadata, kept = pod["metadata"], []
        for volume in pod["spec"].get("volumes", ()):
            name = volume.get("persistentVolumeClaim", {}).get("claimName")
            key = object_key(metadata["namespace"], name or f"{metadata['name']}-{volume['name']}")
            is_real = name in needed_claims or "status" in self._claims.get(key, {})
            if "ephemeral" in volume or (name and not is_real):
                self.assumed_claims.add(key)
            else:
                kept.append(volume)
        return kept

    def _identity(self) -> Object:
        created = format_time(self._calendar.now)
        return {"uid": f"simulated-pod-{next(self._uids)}", "creationTimestamp": created}

    def _add(self, pod: LivePod) -> None:
        view = self.resource_claims.generate(pod.view)
        self.by_key[pod.key] = pod
        self.most = max(self.most, len(self.by_key))
        is_placed = bool(view.spec.node_name) and not view.finished
        cannot_start = is_placed and not view.metadata.deletion_timestamp and stuck_of(view)
        pod.is_stuck = bool(pod.work and (cannot_start or self._is_on_down_node(pod)))
        self.stuck += pod.is_stuck
        if is_placed and not pod.is_stuck:
            statuses = tuple(replace(each, ready=True) for each in view.status.container_statuses)
            status = replace(view.status, phase="Running", container_statuses=statuses)
            view = replace(view, status=status)
        self._update(pod, view)
        self._allowances.count_stored(view, 1)
        if not view.finished:
            self._allowances.count_unfinished(view, 1)
        if is_placed:
            now, since = self._calendar.now, view.status.start_time
            self._start(pod, since=min(parse_time(since), now) if since else now)
        if leaves := view.metadata.deletion_timestamp:
            if is_placed:
                self._count_running(pod, -1)
            self._leave_at(pod, parse_time(leaves))

    def _leave_at(self, pod: LivePod, moment: float) -> None:
        """Only its kubelet can report its end."""
        if not self._is_on_down_node(pod):
            self._calendar.at(moment, partial(self._remove, pod))

    def _is_on_down_node(self, pod: LivePod) -> bool:
        node = self._cache.nodes.by_name.get(pod.view.spec.node_name)
        return node is not None and not pod.view.finished and is_down(node.view)

    def _update(self, pod: LivePod, view: PodView) -> None:
        pod.view = view
        self._cache.put_pod(pod.key, view)
        self._on_change(pod)

    def _start(self, pod: LivePod, *, since: float) -> None:
        pod.started = since
        if pod.work and (pod.work.started is None or since < pod.work.started):
            pod.work.started = since
        self._usage.start(pod.key, pod.work.queue if pod.work else OTHERS, self._calendar.now)
        self._count_running(pod, 1)
        pod.ends = self._end_of(pod, since)
        if pod.work and self._failure_on(pod.view.spec.node_name) == simulated.ERROR:
            pod.fails = not pod.is_stuck and self._default_run_seconds is not None
        if pod.fails:
            pod.ends = min(pod.ends, self._calendar.now + simulated.SECONDS_TO_ERROR)
        self._calendar.at(pod.ends, partial(self._end, pod))

    def _end_of(self, pod: LivePod, since: float) -> float:
        if self._default_run_seconds is None or pod.is_stuck:
            return math.inf
        known = self._cache.pods[pod.key]
        group = known.gang.group if known.gang else None
        for annotations in (
            pod.view.metadata.annotations,
            group.metadata.annotations if group else {},
        ):
            if text := annotations.get(keys.SIMULATED_RUN_TIME):
                return since + parse_duration(text)
        if known.gang and known.gang.spec.estimate_seconds < math.inf:
            return since + known.gang.spec.estimate_seconds
        if known.is_long_running or pod.work is None:
            return math.inf
        self.defaulted.add(pod.work)
        # How long it has run says nothing of how long it has left.
        end = self._calendar.now + self._default_run_seconds
        # A guess must not fail a job.
        return min(end, known.time_limit.deadline) if known.time_limit else end

    def _end(self, pod: LivePod) -> None:
        if pod.view.metadata.deletion_timestamp:
            return
        self._count_running(pod, -1)
        self._free(pod)
        status = _SUCCEEDED
        code = int(pod.view.metadata.annotations.get(keys.SIMULATED_EXIT_CODE, 0))
        if code := code or int(pod.fails):
            failure = Termination(exit_code=code, finished_at=format_time(self._calendar.now))
            container = ContainerStatus(state=ContainerState(failure))
            status = PodStatus(phase="Failed", container_statuses=(container,))
        if keys.DEADLINE in pod.view.metadata.annotations:
            # The next stage gets what is left of the limit.
            ended = Condition("Ready", "False", last_transition_time=format_time(pod.ends))
            status = replace(status, conditions=(ended,))
        self._update(pod, replace(pod.view, status=_keeping_claims(pod.view.status, status)))

    def _reject(self, pod: LivePod) -> None:
        if pod.view.metadata.deletion_timestamp:
            return
        self._free(pod)
        message, now = f"Pod was rejected: {simulated.REJECTION}", format_time(self._calendar.now)
        status = PodStatus("Failed", simulated.REJECTED, message, start_time=now)
        self._update(pod, replace(pod.view, status=_keeping_claims(pod.view.status, status)))

    def _failure_on(self, name: str) -> str:
        node = self._cache.nodes.by_name.get(name)
        annotations = node.view.metadata.annotations if node and node.view else {}
        return simulated.node_failure(annotations)

    def _free(self, pod: LivePod) -> None:
        self._allowances.count_unfinished(pod.view, -1)
        self.resource_claims.release(pod.view.metadata.uid)
        if pod.started is not None:
            self._usage.end(pod.key, self._calendar.now)

    def _count_running(self, pod: LivePod, sign: int) -> None:
        if pod.is_stuck:
            return
        self._allowances.count_healthy(pod.view, sign)
        if pod.work:
            pod.work.running += sign


_RUNNING = PodStatus(phase="Running")
_SUCCEEDED = PodStatus(phase="Succeeded")


def _keeping_claims(old: PodStatus, new: PodStatus) -> PodStatus:
    return replace(
        new,
        resource_claim_statuses=old.resource_claim_statuses,
        extended_resource_claim_status=old.extended_resource_claim_status,
    )


def _grace_seconds(pod: Object) -> float:
    return max(int(pod["spec"].get("terminationGracePeriodSeconds", _GRACE_SECONDS)), 0)
