"""What a simulated kubelet does next to a pod. Nothing runs: only the status changes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from maar.api import keys
from maar.api.kinds import Object
from maar.api.times import parse_duration
from maar.api.views import PodView
from maar.local import pod_status
from maar.pods import simulated
from maar.pods.outcomes import deleted_at

_KILLED = 137
_START_ERRORS = {
    "ErrImagePull": 'failed to pull and unpack image "{image}": not found',
    "ImagePullBackOff": 'Back-off pulling image "{image}"',
    "InvalidImageName": 'Failed to apply default image tag "{image}": invalid reference format',
    "CreateContainerConfigError": 'secret "simulated" not found',
}
_REJECTED = simulated.REJECTED
_INIT_ERROR = "InitError"
_OUT_OF_MEMORY = "OOMKilled"
_EVICTED = "Evicted"
_FAILURES = (*_START_ERRORS, _REJECTED, _INIT_ERROR, _OUT_OF_MEMORY, _EVICTED)
_CLAIM_RETRY_SECONDS = 0.5
_SHUTDOWN = "Pod was terminated in response to imminent node shutdown."
_PRESSURE = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 64Mi. "


@dataclass(frozen=True, slots=True)
class Report:
    status: Object


@dataclass(frozen=True, slots=True)
class Delay:
    seconds: float


@dataclass(frozen=True, slots=True)
class Remove:
    pass


@dataclass(slots=True)
class Clocks:
    """What the kubelet remembers of one pod, whose own times are rounded to the second."""

    admitted: float
    started: float = math.inf
    signalled: float = math.inf


@dataclass(frozen=True, slots=True)
class Devices:
    """What stands between a pending pod and its devices."""

    plugin_error: str = ""
    unready_claim: str = ""


@dataclass(frozen=True, slots=True)
class _Script:
    pull_seconds: float = 0
    run_seconds: float = math.inf
    exit_code: int = 0
    stop_seconds: float = 0
    stop_code: int = 143
    failure: str = ""

    @classmethod
    def of(cls, pod: PodView) -> Self:
        annotations = pod.metadata.annotations
        failure = annotations.get(keys.SIMULATED_FAILURE, "")
        if failure and failure not in _FAILURES:
            choices = ", ".join(_FAILURES)
            raise ValueError(f"{keys.SIMULATED_FAILURE}: {failure[:64]!r} is not one of {choices}")
        if failure == _INIT_ERROR and not pod.spec.init_containers:
            raise ValueError(f"{keys.SIMULATED_FAILURE}: {failure} needs an init container")
        # What keeps a pod from starting does nothing to one that runs.
        run_seconds = 0 if failure in (_OUT_OF_MEMORY, _EVICTED) else math.inf
        return cls(
            pull_seconds=_seconds(annotations, keys.SIMULATED_PULL_TIME, 0),
            run_seconds=_seconds(annotations, keys.SIMULATED_RUN_TIME, run_seconds),
            exit_code=_code(annotations, keys.SIMULATED_EXIT_CODE, 0),
            stop_seconds=_seconds(annotations, keys.SIMULATED_STOP_TIME, 0),
            stop_code=_code(annotations, keys.SIMULATED_STOP_CODE, 143),
            failure=failure,
        )

    def on_node(self, annotations: Mapping[str, str]) -> Self:
        try:
            failure = simulated.node_failure(annotations)
        except ValueError as error:
            raise ValueError(f"{keys.SIMULATED_FAILURE}: {error}") from error
        if failure == simulated.ERROR:
            seconds = min(self.run_seconds, simulated.SECONDS_TO_ERROR)
            return replace(self, run_seconds=seconds, exit_code=self.exit_code or 1)
        return replace(self, failure=failure) if failure else self


def next_step(
    pod: PodView,
    clocks: Clocks,
    *,
    now: float,
    is_shutting_down: bool = False,
    devices: Devices | None = None,
    node_annotations: Mapping[str, str] | None = None,
) -> Report | Delay | Remove | None:
    """Brings the clocks up to date."""
    if pod.finished:
        return Remove() if pod.metadata.deletion_timestamp else None
    if pod.status.phase != "Pending":
        clocks.started = min(clocks.started, now)
    started = clocks.admitted if clocks.started == math.inf else clocks.started
    try:
        script = _Script.of(pod).on_node(node_annotations or {})
    except ValueError as error:
        failure = {"reason": "InvalidSimulation", "message": str(error)}
        return Report(pod_status.ended(pod, 1, started, now) | failure)
    if is_shutting_down and pod.status.start_time:
        status = pod_status.stopped(pod, script.stop_code, started, now)
        return Report(pod_status.disrupted(status, "Terminated", _SHUTDOWN, now))
    if is_shutting_down:
        why = "Pod was rejected as the node is shutting down."
        return Report(pod_status.rejected("NodeShutdown", why, now))
    if pod.metadata.deletion_timestamp:
        clocks.signalled = min(clocks.signalled, now)
        return _stop(pod, script, clocks.signalled, started, now)
    if pod.status.phase == "Pending":
        return _await_devices(pod, devices or Devices(), now) or _start(pod, script, clocks, now)
    return _run(pod, script, started, now)


def _await_devices(pod: PodView, devices: Devices, now: float) -> Report | Delay | None:
    if devices.plugin_error:
        return Report(pod_status.rejected(_REJECTED, devices.plugin_error, now))
    if not devices.unready_claim:
        return None
    if pod.status.container_statuses:
        return Delay(_CLAIM_RETRY_SECONDS)
    return Report(pod_status.waiting(pod, _creating(pod), devices.unready_claim, now))


def _creating(pod: PodView) -> str:
    return "PodInitializing" if pod.spec.init_containers else "ContainerCreating"


def _start(pod: PodView, script: _Script, clocks: Clocks, now: float) -> Report | Delay | None:
    failure, pulled = script.failure, clocks.admitted + script.pull_seconds
    if failure == _REJECTED:
        return Report(pod_status.rejected(failure, simulated.REJECTION, now))
    if now < pulled:
        if pod.status.container_statuses:
            return Delay(pulled - now)
        return Report(pod_status.waiting(pod, _creating(pod), "", clocks.admitted))
    if failure in _START_ERRORS:
        return _fail_to_start(pod, failure, clocks.admitted)
    if failure == _INIT_ERROR:
        return Report(pod_status.failed_in_init(pod, script.exit_code or 1, clocks.admitted, now))
    clocks.started = now
    return Report(pod_status.running(pod, now))


def _fail_to_start(pod: PodView, reason: str, since: float) -> Report | None:
    """Until the annotation is removed. A failed pull is followed by a back-off."""
    statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    said = next(
        (each.state.waiting.reason for each in statuses if each.state and each.state.waiting), ""
    )
    if reason == "ErrImagePull" and said in (reason, "ImagePullBackOff"):
        reason = "ImagePullBackOff"
    if said == reason:
        return None
    image = (*pod.spec.init_containers, *pod.spec.containers)[0].image
    return Report(pod_status.waiting(pod, reason, _START_ERRORS[reason].format(image=image), since))


def _run(pod: PodView, script: _Script, started: float, now: float) -> Report | Delay | None:
    if script.run_seconds == math.inf:
        return None
    if now < started + script.run_seconds:
        return Delay(started + script.run_seconds - now)
    if script.failure == _OUT_OF_MEMORY:
        return Report(pod_status.ended(pod, _KILLED, started, now, _OUT_OF_MEMORY))
    if script.failure == _EVICTED:
        status = pod_status.stopped(pod, script.stop_code, started, now)
        return Report(pod_status.disrupted(status, _EVICTED, _PRESSURE, now))
    return Report(pod_status.ended(pod, script.exit_code, started, now))


def _stop(
    pod: PodView, script: _Script, signalled: float, started: float, now: float
) -> Report | Delay:
    """A deleted pod gets a terminal phase before it goes. Its grace period ends with SIGKILL."""
    exits = signalled + (0 if pod.status.phase == "Pending" else script.stop_seconds)
    killed = max(deleted_at(pod), signalled)
    if now < min(exits, killed):
        return Delay(min(exits, killed) - now)
    exit_code = script.stop_code if exits <= killed else _KILLED
    return Report(pod_status.stopped(pod, exit_code, started, now))


def _seconds(annotations: Mapping[str, str], key: str, default: float) -> float:
    try:
        return parse_duration(annotations[key]) if key in annotations else default
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error


def _code(annotations: Mapping[str, str], key: str, default: int) -> int:
    text = annotations.get(key, str(default))
    if len(text) > 3 or not text.isdecimal() or int(text) > 255:
        raise ValueError(f"{key}: {text[:64]!r} is not a number from 0 to 255")
    return int(text)
