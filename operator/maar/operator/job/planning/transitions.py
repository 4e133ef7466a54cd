"""The transitions that a Job makes by itself, as its pods start, finish and leave."""

from maar.api.job import JobPhase, JobSpec
from maar.jobs.attempts import first_of_attempt
from maar.operator.job.planning.phases import ENDS_AS, LIVE, Cause, StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts
from maar.operator.job.planning.pods import UNKNOWN


def advance(draft: StatusDraft, counts: PodCounts) -> None:
    spec = draft.job.spec
    if draft.phase in LIVE:
        _follow_pods(draft, counts)
    elif draft.exhausted:
        message = f"Used all {spec.max_retry} attempts (maxRetry). Last: {draft.cause.message}"
        cause = Cause("MaxRetryReached", message)
        draft.enter(JobPhase.FAILED, _with_first_failure(draft, cause, draft.retry_count - 1))
    elif draft.phase is JobPhase.RESTARTING:
        if (
            not counts.to_delete
            and max(spec.replicas - len(counts.terminating), 0) >= spec.min_available
        ):
            draft.enter(JobPhase.PENDING, Cause())
    elif draft.phase in ENDS_AS and not counts.terminating:
        draft.enter(ENDS_AS[draft.phase], draft.cause)


def has_enough_successes(spec: JobSpec, counts: PodCounts) -> bool:
    return spec.min_success is not None and counts.succeeded >= spec.min_success


def _follow_pods(draft: StatusDraft, counts: PodCounts) -> None:
    spec, started = draft.job.spec, counts.started
    if draft.phase is JobPhase.PENDING and started >= spec.min_available:
        draft.enter(JobPhase.RUNNING, Cause())
    elif has_enough_successes(spec, counts):
        draft.stop(JobPhase.COMPLETED, Cause())
    # Workers that wait for a launcher which can never start would hold their nodes for ever.
    elif spec.replicas and (_is_over(counts) or (not spec.min_success and counts.stranded())):
        failure = _failure(spec, counts)
        if failure is None:
            draft.stop(JobPhase.COMPLETED, Cause())
        elif not draft.record.timers:
            # While a policy's timeout runs, its action may yet save the Job.
            draft.stop(JobPhase.FAILED, _with_first_failure(draft, failure, draft.retry_count))
    elif draft.phase is JobPhase.RUNNING:
        # A pod whose node has stopped reporting is probably still running.
        unknown = sum(each.phases()[UNKNOWN] for each in counts.tasks.values())
        if started + unknown < spec.min_available:
            draft.enter(JobPhase.PENDING, Cause())


def _with_first_failure(draft: StatusDraft, cause: Cause, retry: int) -> Cause:
    first = first_of_attempt(draft.record.failures, retry)
    return Cause(cause.reason, f"{cause.message}. {first}") if first else cause


def _is_over(counts: PodCounts) -> bool:
    """Nothing runs, and what has not run waits for tasks that can no longer become ready."""
    if any(each.live for each in counts.tasks.values()):
        return False
    return {name for name, each in counts.tasks.items() if each.absent} <= counts.withheld()


def _failure(spec: JobSpec, counts: PodCounts) -> Cause | None:
    if withheld := counts.stranded() or counts.withheld():
        message = f"Task {min(withheld)} cannot start, because a task that it depends on failed"
        return Cause("DependencyFailed", message)
    if spec.min_available >= sum(task.minimum for task in spec.tasks):
        for name, each in counts.tasks.items():
            if len(each.succeeded) < each.task.minimum:
                return _too_few(len(each.succeeded), each.task.minimum, f"task {name} needs")
    if spec.min_success and counts.succeeded < spec.min_success:
        return _too_few(counts.succeeded, spec.min_success, "minSuccess is")
    if counts.succeeded < spec.min_available:
        return _too_few(counts.succeeded, spec.min_available, "minAvailable is")
    return None


def _too_few(succeeded: int, needed: int, rule: str) -> Cause:
    return Cause("TooFewSucceeded", f"{succeeded} of the pods succeeded, but {rule} {needed}")
