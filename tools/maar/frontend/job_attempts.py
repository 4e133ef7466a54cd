"""A Job's attempts, and the pod that failed first, with the end of its log."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace

from maar.api.kinds import Object, key_of
from maar.api.times import format_time, parse_time
from maar.frontend.job_pods import failure_in, list_pods, statuses_of
from maar.frontend.job_rows import ENDED, last_retry, phase_of, state_of
from maar.frontend.requests import describe
from maar.frontend.text import NONE, aligned, log_lines, printable
from maar.jobs.attempts import (
    FAILED,
    FAILURES_ENTRY,
    MOST_FAILURES,
    FirstFailure,
    decode_failures,
    first_of_attempt,
)
from maar.kube.client import Client
from maar.kube.errors import ApiError, ForbiddenError

_LAST_LINES = 20
_LONGEST_LINE = 500
_MOST_LOG_BYTES = 1 << 20
_LOG_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Failure:
    pod: str
    node: str
    exit_code: int | None
    cause: str
    at: float
    retry: int | None = None
    """The Job's `retryCount` then, if the failure is on its record."""
    container: str = ""
    message: str = ""
    log: tuple[str, ...] = ()
    no_log: str = ""
    """Why there is none."""

    def lines(self, *, with_log: bool = True) -> list[str]:
        fields = {
            "Attempt:": "" if self.retry is None else str(self.retry + 1),
            "Pod:": self.pod,
            "Container:": self.container,
            "Node:": self.node or NONE,
            "Exit code:": NONE if self.exit_code is None else str(self.exit_code),
            "Cause:": self.cause,
            "Message:": self.message[:_LONGEST_LINE],
            "Time:": format_time(self.at),
            "Log:": self.no_log if with_log else "",
        }
        lines = aligned((name, value) for name, value in fields.items() if value)
        if self.log and with_log:
            lines += ["Last lines of its log:", *(f"| {line[:_LONGEST_LINE]}" for line in self.log)]
        return ["First failure:", *(f"  {line}" for line in lines)]


def recorded_failures(job: Object) -> list[FirstFailure]:
    entries = job.get("status", {}).get("controlledResources", {})
    return decode_failures(entries.get(FAILURES_ENTRY, ""))


def attempt_rows(job: Object) -> list[Object]:
    """The latest ones. A restart that spends no retry, as after an eviction, is no new attempt."""
    failures, last = recorded_failures(job), last_retry(job)
    rows = []
    for retry in range(max(last + 1 - MOST_FAILURES, 0), last + 1):
        own = [_row(retry, _cause(each), each.at, each) for each in failures if each.retry == retry]
        if retry < last:
            rows += own or [_row(retry, "Restarted")]
        elif own and phase_of(job) in ("Failed", "Restarting"):
            rows += own
        else:
            ended = state_of(job).get("lastTransitionTime") if phase_of(job) in ENDED else None
            rows += [*own, _row(retry, phase_of(job), parse_time(ended) if ended else None)]
    return rows


def _row(
    retry: int, result: str, ended: float | None = None, failure: FirstFailure | None = None
) -> Object:
    return {
        "ATTEMPT": retry + 1,
        "RESULT": result,
        "ENDED": format_time(ended) if ended else NONE,
        "FIRST-FAILED": failure.pod if failure else NONE,
        "NODE": (failure and failure.node) or NONE,
        "EXIT": failure.exit_code if failure and failure.exit_code is not None else NONE,
    }


def _cause(failure: FirstFailure) -> str:
    return "Error" if failure.cause == FAILED else failure.cause


async def first_failure(client: Client, job: Object) -> Failure | None:
    """In the last attempt that had one. Its pod is gone if another attempt has followed."""
    if phase_of(job) == "Completed":
        return None
    recorded = recorded_failures(job)
    first = first_of_attempt(recorded, recorded[-1].retry) if recorded else None
    known = None
    if first:
        known = Failure(
            first.pod, first.node, first.exit_code, _cause(first), first.at, first.retry
        )
    try:
        pods = await list_pods(client, job)
    except ForbiddenError:
        return known and replace(known, no_log="you may not read pods")
    if first:
        pods = [pod for pod in pods if _is_pod_of(first, pod)]
    # A container that restarts in place fails no pod, and so is in no record.
    found = min(
        (each for pod in pods for each in _failed_containers(pod)),
        key=lambda e: e[0].at,
        default=None,
    )
    if not found:
        message = pods[0].get("status", {}).get("message", "") if pods else ""
        why = "no container failed" if pods else "its pod is gone"
        return known and replace(known, message=message, no_log=why)
    seen, pod, status = found
    failure = replace(known, container=seen.container, message=seen.message) if known else seen
    return await _with_log(client, failure, pod, status)


def _is_pod_of(failure: FirstFailure, pod: Object) -> bool:
    return (
        (pod["metadata"]["name"], pod["spec"].get("nodeName")) == (failure.pod, failure.node)
        and pod.get("status", {}).get("phase") == "Failed"
        and parse_time(pod["metadata"]["creationTimestamp"]) <= failure.at
    )


def _failed_containers(pod: Object) -> Iterator[tuple[Failure, Object, Object]]:
    """Not those that were killed because the pod was deleted, or was done with its sidecars."""
    inits, phase = pod["spec"].get("initContainers", ()), pod.get("status", {}).get("phase")
    sidecars = {each["name"] for each in inits if each.get("restartPolicy") == "Always"}
    if "deletionTimestamp" in pod["metadata"] or phase == "Succeeded":
        return
    for status in statuses_of(pod):
        if (ended := failure_in(status)) and status["name"] not in sidecars:
            failure = Failure(
                pod=pod["metadata"]["name"],
                node=pod["spec"].get("nodeName", ""),
                exit_code=ended["exitCode"],
                cause=pod["status"].get("reason") or ended.get("reason") or "Error",
                at=parse_time(ended.get("finishedAt") or pod["metadata"]["creationTimestamp"]),
                container=status["name"],
                message=pod["status"].get("message", ""),
            )
            yield failure, pod, status


async def _with_log(client: Client, failure: Failure, pod: Object, status: Object) -> Failure:
    query = {"container": failure.container, "tailLines": str(_LAST_LINES)}
    query |= {} if "terminated" in status.get("state", {}) else {"previous": "true"}
    data, why = b"", "it is empty"
    try:
        async with (
            asyncio.timeout(_LOG_SECONDS),
            aclosing(client.pod_log(key_of(pod), **query)) as log,
        ):
            async for chunk in log:
                data = (data + chunk)[-_MOST_LOG_BYTES:]
    except ApiError as error:
        why = printable(describe(error))
    except TimeoutError:
        why = f"its node did not answer in {_LOG_SECONDS} s"
    # The kubelet says here why a container could not start, or keeps the end of its log.
    text = data.decode(errors="replace") or (failure_in(status) or {}).get("message", "")
    if not text.strip():
        return replace(failure, no_log=why)
    return replace(failure, log=tuple(log_lines(text.rstrip("\n"))[-_LAST_LINES:]))
