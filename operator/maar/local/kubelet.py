"""What a simulated kubelet does next to a pod. Nothing runs: only the status changes."""

from dataclasses import dataclass

from maar.api.keys import SIMULATED_EXIT_CODE, SIMULATED_RUN_TIME
from maar.api.kinds import Object
from maar.api.times import format_time, parse_duration
from maar.api.views import Container, PodView


@dataclass(frozen=True, slots=True)
class Report:
    status: Object


@dataclass(frozen=True, slots=True)
class Wait:
    seconds: float


@dataclass(frozen=True, slots=True)
class Remove:
    pass


def next_step(pod: PodView, *, started: float, now: float) -> Report | Wait | Remove | None:
    if pod.metadata.deletion_timestamp:
        return Remove()
    if pod.finished:
        return None
    try:
        run_seconds, exit_code = _script(pod.metadata.annotations)
    except ValueError as error:
        failure = {"reason": "InvalidSimulation", "message": str(error)}
        return Report(_ended(pod, 1, started, now) | failure)
    if pod.status.phase == "Pending":
        return Report(_running(pod, started))
    if run_seconds is None:
        return None
    if now < started + run_seconds:
        return Wait(started + run_seconds - now)
    return Report(_ended(pod, exit_code, started, now))


def _script(annotations: dict[str, str]) -> tuple[float | None, int]:
    exit_code = annotations.get(SIMULATED_EXIT_CODE, "0")
    if len(exit_code) > 3 or not exit_code.isdecimal() or int(exit_code) > 255:
        raise ValueError(f"{SIMULATED_EXIT_CODE}: {exit_code[:64]!r} is not a number from 0 to 255")
    if SIMULATED_RUN_TIME not in annotations:
        return None, int(exit_code)
    try:
        return parse_duration(annotations[SIMULATED_RUN_TIME]), int(exit_code)
    except ValueError as error:
        raise ValueError(f"{SIMULATED_RUN_TIME}: {error}") from error


def _running(pod: PodView, started: float) -> Object:
    state = {"running": {"startedAt": format_time(started)}}
    initialized = _terminated(0, started, started)
    return {
        "phase": "Running",
        "startTime": format_time(started),
        "conditions": _conditions(("Initialized", "ContainersReady", "Ready"), "True", started),
        "containerStatuses": [_container(each, state) for each in pod.spec.containers],
        "initContainerStatuses": [
            _container(each, state if _is_sidecar(each) else initialized)
            for each in pod.spec.init_containers
        ],
    }


def _ended(pod: PodView, exit_code: int, started: float, now: float) -> Object:
    state = _terminated(exit_code, started, now)
    reason = "PodFailed" if exit_code else "PodCompleted"
    return {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": _conditions(("ContainersReady", "Ready"), "False", now, reason=reason),
        "containerStatuses": [_container(each, state) for each in pod.spec.containers],
        "initContainerStatuses": [
            _container(each, _terminated(0, started, now if _is_sidecar(each) else started))
            for each in pod.spec.init_containers
        ],
    }


def _is_sidecar(container: Container) -> bool:
    return container.restart_policy == "Always"


def _terminated(exit_code: int, started: float, finished: float) -> Object:
    return {
        "terminated": {
            "exitCode": exit_code,
            "reason": "Error" if exit_code else "Completed",
            "startedAt": format_time(started),
            "finishedAt": format_time(finished),
        }
    }


def _container(container: Container, state: Object) -> Object:
    running = "running" in state
    return {
        "name": container.name,
        "image": container.image,
        "ready": running,
        "started": running,
        "state": state,
    }


def _conditions(types: tuple[str, ...], status: str, since: float, **more: str) -> list[Object]:
    common = {"status": status, "lastTransitionTime": format_time(since), **more}
    return [{"type": type, **common} for type in types]
