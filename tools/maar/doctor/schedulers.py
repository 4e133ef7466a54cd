"""Whether a mutating webhook hands the pods of Jobs to another scheduler."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from pydantic import ValidationError

from maar.api import keys, kinds
from maar.api.job import Job
from maar.api.kinds import Object, key_of
from maar.api.selectors import Selector, matches, selector_of
from maar.api.views import PodView
from maar.doctor.findings import Finding, Install
from maar.operator.caches import job_of
from maar.operator.job.planning.schedulers import asked_for
from maar.pods.phases import UNFINISHED
from maar.webhooks.trust import CONFIGURATIONS

# HwameiStor writes this hook itself at each start, so an edit to it does not last.
_HWAMEISTOR_HOOK = "hwameistor.io.mutate-hook"
_HWAMEISTOR_LABEL = "hwameistor.io/webhook=ignore"


@dataclass(frozen=True, slots=True)
class PodHook:
    """A mutating webhook that sees new pods."""

    configuration: str
    name: str
    namespaces: Selector


@dataclass(frozen=True, slots=True, order=True)
class Mismatch:
    """A Job has pods with another scheduler than it asked for."""

    namespace: str
    job: str
    asked: str
    actual: str


async def check_schedulers(install: Install) -> AsyncIterator[Finding]:
    hooks = list(pod_hooks(await install.all(CONFIGURATIONS[0])))
    labels = {
        key_of(each): each["metadata"].get("labels", {})
        for each in await install.all(kinds.NAMESPACE)
    }
    jobs = {job.metadata.uid: job for job in _readable(await install.all(kinds.JOB))}
    mismatches: Counter[Mismatch] = Counter()
    pages = install.client.pages(kinds.POD, labelSelector=keys.JOB_NAME, fieldSelector=UNFINISHED)
    async for page in pages:
        pods = (msgspec.json.decode(item, type=PodView) for item in page.items or ())
        mismatches.update(mismatches_of(pods, jobs))
    in_use = {each["metadata"]["namespace"] for each in await install.all(kinds.POD_GROUP)}
    in_use |= {job.metadata.namespace for job in jobs.values()}
    for finding in scheduler_findings(hooks, labels, in_use, mismatches):
        yield finding


def pod_hooks(configurations: Iterable[Object]) -> Iterator[PodHook]:
    for configuration in configurations:
        for hook in configuration.get("webhooks", ()):
            if any(map(_covers_new_pods, hook.get("rules", ()))):
                namespaces = selector_of(hook.get("namespaceSelector", {}))
                yield PodHook(key_of(configuration), hook["name"], namespaces)


def mismatches_of(pods: Iterable[PodView], jobs: Mapping[str, Job]) -> Iterator[Mismatch]:
    """One for each such pod. `jobs` is by UID."""
    for pod in pods:
        if (owner := job_of(pod)) and (job := jobs.get(owner[1])):
            name = pod.metadata.labels.get(keys.TASK_NAME)
            asked = next((asked_for(job, task) for task in job.spec.tasks if task.name == name), "")
            if asked and asked != pod.spec.scheduler_name and not pod.metadata.deletion_timestamp:
                metadata = job.metadata
                yield Mismatch(metadata.namespace, metadata.name, asked, pod.spec.scheduler_name)


def scheduler_findings(
    hooks: list[PodHook],
    labels: Mapping[str, Mapping[str, str]],
    in_use: set[str],
    mismatches: Counter[Mismatch],
) -> Iterator[Finding]:
    """`labels` are each namespace's. Those `in_use` have a Job or a PodGroup."""
    seen_by = defaultdict(list)
    for namespace, own in labels.items():
        seen_by[namespace] = [hook for hook in hooks if matches(hook.namespaces, own)]
    exposed = {name for name in in_use if _has_hwameistor(seen_by[name])}
    affected = exposed & {each.namespace for each in mismatches if "hwameistor" in each.actual}
    # First, since a report is cut short, and this fix comes before those of the Jobs.
    if affected:
        yield _hwameistor_finding(affected, is_warning=False)
    if exposed - affected:
        yield _hwameistor_finding(exposed - affected, is_warning=True)
    if not in_use and _has_hwameistor(hooks):
        yield _hwameistor_finding(set(), is_warning=True)
    for mismatch, count in sorted(mismatches.items()):
        yield _job_finding(mismatch, count, seen_by[mismatch.namespace])


def _hwameistor_finding(namespaces: set[str], *, is_warning: bool) -> Finding:
    names = sorted(namespaces)
    return Finding(
        f"HwameiStor's webhook {'would give' if is_warning else 'gives'} its own scheduler to pods"
        f" with its volumes in {', '.join(names) or 'a namespace that gets Jobs'}: run"
        f" `kubectl label --overwrite namespace {' '.join(names) or 'NAME'} {_HWAMEISTOR_LABEL}`."
        " Other pods there that need HwameiStor's scheduler must then name it",
        is_warning,
    )


def _job_finding(mismatch: Mismatch, count: int, hooks: list[PodHook]) -> Finding:
    namespace, job = mismatch.namespace, mismatch.job
    suspects = sorted({hook.configuration for hook in hooks})
    first = ""
    if "hwameistor" in mismatch.actual and _has_hwameistor(hooks):
        first = "label its namespace, then "
    elif suspects:
        first = (
            f"exempt {namespace} from the MutatingWebhookConfiguration that sets it"
            f" ({' or '.join(suspects)}), then "
        )
    # A pod's schedulerName cannot be changed.
    return Finding(
        f"Job {namespace}/{job} asks for the scheduler {mismatch.asked}, and {count} of its pods"
        f" got {mismatch.actual}: {first}replace them with"
        f" `maar job suspend -n {namespace} {job} && maar job resume -n {namespace} {job}`"
    )


def _has_hwameistor(hooks: list[PodHook]) -> bool:
    return any(hook.name == _HWAMEISTOR_HOOK for hook in hooks)


def _covers_new_pods(rule: Object) -> bool:
    wanted = {"operations": "CREATE", "apiGroups": "", "resources": "pods"}
    return all({value, "*", "*/*"} & set(rule.get(field, ())) for field, value in wanted.items())


def _readable(bodies: Iterable[Object]) -> Iterator[Job]:
    """The check of features reports the others."""
    for body in bodies:
        with suppress(ValidationError):
            yield Job.model_validate(body)
