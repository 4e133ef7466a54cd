"""How a pod ended: with a result of its own, or lost to something that was done to it.

The phase alone does not tell. The kubelet ends every pod that it stops as Succeeded or Failed,
which says how the process took the signal, and not whether the work was done.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from maar.api.times import parse_time
from maar.api.views import Condition, PodStatus, PodView, Termination

SUCCEEDED = "Succeeded"
FAILED = "Failed"
PEER_SECONDS = 1800
"""How long after one pod its peers may fail because of it: the timeout of PyTorch's collectives."""

# The other reasons of DisruptionTarget only announce a deletion, which may never come.
_ENDED_BY = ("TerminationByKubelet", "DeletionByPodGC")
_STOPPED = ("Terminated", "Shutdown", "Evicted", "Preempting", "NodeLost")
_REJECTED = (
    "OutOf", "UnexpectedAdmissionError", "NodeAffinity", "NodeShutdown", "NodePorts",
    "TaintToleration", "TopologyAffinityError", "SMTAlignmentError",
)  # fmt: skip
_REJECTION = "Pod was rejected"
_OVER_OWN_LIMIT = re.compile(r"\bexceed(?:s|ed) .*\blimit\b")
# After a reboot: the kubelet's word for a container that it cannot find, and containerd's.
_VANISHED = ("ContainerStatusUnknown", "Unknown")
_CLOCK_SKEW_SECONDS = 30
_LONGEST_MESSAGE = 300


class Loss(NamedTuple):
    reason: str
    message: str = ""
    rejected: bool = False
    """The kubelet did not admit the pod, and may well reject its replacement too."""

    def __str__(self) -> str:
        return with_detail(self.reason, self.message)


def result_of(pod: PodView) -> str | None:
    """SUCCEEDED or FAILED, if that is known to be the workload's own doing."""
    if not pod.finished or loss_of(pod):
        return None
    if pod.metadata.deletion_timestamp and not _ended_before_deletion(pod):
        return None
    return pod.status.phase


def loss_of(pod: PodView) -> Loss | None:
    """What its node, or the loss of its node, did to end the pod. Nobody need have deleted it."""
    status = pod.status
    if not pod.finished or status.reason == "DeadlineExceeded":
        return None
    # When the containers exit 0, the kubelet drops the reason, and only this is left.
    if (disruption := _disruption(status)) and disruption.reason in _ENDED_BY:
        return Loss(status.reason or disruption.reason, disruption.message or status.message)
    if status.message.startswith(_REJECTION) or status.reason.startswith(_REJECTED):
        return Loss(status.reason, status.message, rejected=True)
    if status.reason == "Evicted" and _OVER_OWN_LIMIT.search(status.message):
        return None
    if status.reason in _STOPPED:
        return Loss(status.reason, status.message)
    # The containers of a pod that is deleted before it starts are reported as vanished too.
    is_undeleted_failure = status.phase == FAILED and not pod.metadata.deletion_timestamp
    failures = list(_failures(pod)) if is_undeleted_failure else []
    if failures and all(each.reason in _VANISHED for each in failures):
        return Loss("ContainerStatusUnknown", "its containers vanished, as in a reboot")
    return None


def exit_code_of(pod: PodView) -> int | None:
    """That of the first container to have failed. A code that the kubelet made up comes last."""
    failures = sorted(_failures(pod), key=lambda each: each.reason in _VANISHED)
    return failures[0].exit_code if failures else None


def ended_at(pod: PodView) -> float:
    """The last moment that a finished pod's status tells of."""
    status = pod.status
    moments = (
        pod.metadata.creation_timestamp,
        status.start_time,
        *(each.last_transition_time for each in status.conditions),
        *(each.finished_at for each in _terminations(pod)),
    )
    return max(map(parse_time, filter(None, moments)), default=0.0)


def failed_at(pod: PodView) -> float:
    """When its first container failed. The others may have run on."""
    ends = (parse_time(each.finished_at) for each in _failures(pod) if each.finished_at)
    return min(ends, default=0) or ended_at(pod)


def exceeded_own_limit(pod: PodView) -> str:
    """For a failed pod that is no loss: the reason, if it ran out of its time, memory or disk."""
    if pod.status.reason in ("DeadlineExceeded", "Evicted"):
        return pod.status.reason
    return next((each.reason for each in _failures(pod) if each.reason == "OOMKilled"), "")


def deleted_at(pod: PodView) -> float:
    """When its grace period ends, or ended. The kubelet's last delete moves this to that moment."""
    moment = pod.metadata.deletion_timestamp
    return parse_time(moment) if moment else math.inf


def ended_long_before(pod: PodView, moment: float) -> bool:
    """By more than the node's clock is likely to be wrong."""
    ends = [parse_time(each.finished_at) for each in _terminations(pod) if each.finished_at]
    return bool(ends) and max(ends) + _CLOCK_SKEW_SECONDS < moment


def gist_of(message: str) -> str:
    """Stands in for a pod's status message in `loss_of`, and repeats nothing else of it."""
    if message.startswith(_REJECTION):
        return _REJECTION
    return "Pod exceeded its own limit" if _OVER_OWN_LIMIT.search(message) else ""


def with_detail(reason: str, message: str) -> str:
    message = " ".join(message.split())[:_LONGEST_MESSAGE].rstrip(". ")
    return f"{reason}: {message}" if reason and message else reason or message


def _disruption(status: PodStatus) -> Condition | None:
    condition = status.condition("DisruptionTarget")
    return condition if condition and condition.status == "True" else None


def _ended_before_deletion(pod: PodView) -> bool:
    """Only an eviction says when it began: the kubelet's last delete moves deletionTimestamp."""
    disruption = _disruption(pod.status)
    began = disruption and disruption.last_transition_time
    return ended_long_before(pod, parse_time(began)) if began else False


def _failures(pod: PodView) -> Iterator[Termination]:
    return (each for each in _terminations(pod) if each.exit_code)


def _terminations(pod: PodView) -> Iterator[Termination]:
    """Without those of sidecars, which are killed at the end and have no say in the result."""
    sidecars = {each.name for each in pod.spec.init_containers if each.restart_policy == "Always"}
    for container in (*pod.status.container_statuses, *pod.status.init_container_statuses):
        # A container that the runtime has forgotten is shown as waiting, with a last state.
        states = (container.state, container.last_state)
        ended = next((each.terminated for each in states if each and each.terminated), None)
        if ended and container.name not in sidecars:
            yield ended
