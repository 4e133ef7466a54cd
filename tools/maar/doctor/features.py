"""What the cluster uses of Volcano that Maar lacks."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from itertools import islice

import msgspec
from pydantic import ValidationError

from maar.api import keys, kinds
from maar.api.field_errors import field_errors_of
from maar.api.job import Job
from maar.api.kinds import Kind, Object, key_of, object_key
from maar.api.podgroup import GroupPhase, PodGroup
from maar.api.queue import Queue
from maar.api.schedulerconfig import CONFIG_NAME
from maar.api.unknown_fields import unknown_fields
from maar.config.file import SettingsError, read_settings
from maar.doctor.findings import Finding, Install
from maar.doctor.workflows import check_workflows
from maar.operator.job.planning.phases import FINAL
from maar.operator.job.planning.spec import CheckedSpec
from maar.pods.phases import UNFINISHED
from maar.webhooks.rules.disruption_budgets import ScaledBudget, budget_warnings
from maar.webhooks.rules.ignored import (
    ignored_in_config_map,
    ignored_in_group,
    ignored_in_job,
    ignored_in_pod,
    ignored_in_queue,
    ignored_in_settings,
)
from maar.webhooks.rules.topology import no_limit_faults, topologies_of

_KUBE_SCHEDULER = "default-scheduler"
_MOST_FIELDS = 20
_VOLCANOS_NAMESPACE = "volcano-system"
_SHARDING = "volcano-sharding-configmap"


async def check_features(install: Install) -> AsyncIterator[Finding]:
    given = [name for each in install.operators for name in each.flags("--scheduler-name")]
    names = set(given or [keys.SCHEDULER_NAME])
    async for finding in _settings_findings(install):
        yield finding
    for namespace in sorted({_VOLCANOS_NAMESPACE, *(each.namespace for each in install.volcano)}):
        key = object_key(namespace, _SHARDING)
        config_map = await install.client.get(kinds.CONFIG_MAP, key) or {}
        for finding in _warnings(ignored_in_config_map(config_map), f"ConfigMap {key}: "):
            yield finding
    async for finding in check_workflows(install):
        yield finding
    budgets: dict[str, list[ScaledBudget]] = defaultdict(list)
    for budget in filter(None, map(ScaledBudget.of, await install.all(kinds.DISRUPTION_BUDGET))):
        budgets[budget.namespace].append(budget)
    for kind in (kinds.QUEUE, kinds.JOB, kinds.POD_GROUP):
        for body in await install.all(kind):
            for each in resource_findings(kind, body, names, budgets):
                yield Finding(f"{kind.name} {key_of(body)}: {each.text}", each.is_warning)
    for name in sorted(names):
        async for finding in _pod_findings(install, name):
            yield finding


async def _pod_findings(install: Install, scheduler_name: str) -> AsyncIterator[Finding]:
    """One pod speaks for the others of its namespace, and a Job for its own."""
    said: set[tuple[str, str]] = set()
    unfinished = f"spec.schedulerName={scheduler_name},{UNFINISHED}"
    async for page in install.client.pages(kinds.POD, fieldSelector=unfinished):
        for pod in map(msgspec.json.decode, page.items or ()):
            owners = pod["metadata"].get("ownerReferences", ())
            if any(owner["apiVersion"] == kinds.JOB.api_version for owner in owners):
                continue
            for text in ignored_in_pod(pod):
                if (use := (pod["metadata"]["namespace"], text)) not in said:
                    said.add(use)
                    yield Finding(f"Pod {key_of(pod)}: {text}", is_warning=True)


def _warnings(texts: Iterable[str], about: str = "") -> Iterator[Finding]:
    return (Finding(about + text, is_warning=True) for text in texts)


def resource_findings(
    kind: Kind, body: Object, scheduler_names: set[str], budgets: Mapping[str, list[ScaledBudget]]
) -> Iterator[Finding]:
    yield from _warnings(map(str, islice(unknown_fields(kind.name, body), _MOST_FIELDS)))
    try:
        if kind is kinds.JOB:
            job = Job.model_validate(body)
            yield from _job_findings(job, scheduler_names, budgets.get(job.metadata.namespace, []))
        elif kind is kinds.POD_GROUP:
            yield from _group_findings(PodGroup.model_validate(body))
        else:
            yield from _warnings(ignored_in_queue(Queue.model_validate(body)))
    except ValidationError as error:
        yield Finding(f"Maar cannot read it: {field_errors_of(error)[0]}")


def _job_findings(
    job: Job, scheduler_names: set[str], budgets: list[ScaledBudget]
) -> Iterator[Finding]:
    if job.status.state.phase in FINAL:
        return
    if fault := CheckedSpec.of(job).fault:
        yield Finding(str(fault))
    yield from (Finding(str(each)) for each in no_limit_faults(topologies_of(job.spec)))
    if (name := job.spec.scheduler_name) not in {*scheduler_names, _KUBE_SCHEDULER}:
        fix = "if that was Volcano, give the operator --scheduler-name"
        yield Finding(f"its scheduler is {name}: {fix}", is_warning=True)
    yield from _warnings(ignored_in_job(job))
    yield from _warnings(budget_warnings(job, budgets))


def _group_findings(group: PodGroup) -> Iterator[Finding]:
    owners = group.metadata.owner_references
    is_of_a_job = any(owner.api_version == kinds.JOB.api_version for owner in owners)
    if is_of_a_job or group.status.phase is GroupPhase.COMPLETED:
        return
    yield from (Finding(str(each)) for each in no_limit_faults(topologies_of(group.spec)))
    yield from _warnings(ignored_in_group(group))


async def _settings_findings(install: Install) -> AsyncIterator[Finding]:
    """Maar's own settings, and the configuration that Volcano's scheduler runs with."""
    config = await install.client.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME) or {}
    for about, spec in {
        f"{kinds.SCHEDULER_CONFIG.name} {CONFIG_NAME}: spec.": config.get("spec"),
        "the scheduler's file: ": config.get("status", {}).get("lastGood", {}).get("file"),
    }.items():
        for finding in _warnings(ignored_in_settings(spec or {}), about):
            yield finding
    for part in install.volcano:
        found = part.kind == "Deployment" and await install.client.get(kinds.DEPLOYMENT, part.key)
        for volume in found["spec"]["template"]["spec"].get("volumes", ()) if found else ():
            if name := volume.get("configMap", {}).get("name"):
                key = object_key(part.namespace, name)
                config_map = await install.client.get(kinds.CONFIG_MAP, key) or {}
                for each in _file_findings(config_map.get("data", {})):
                    yield Finding(f"ConfigMap {key}: {each.text}", each.is_warning)


def _file_findings(files: dict[str, str]) -> Iterator[Finding]:
    for name, text in files.items():
        if "scheduler" in name and name.endswith(".conf"):
            try:
                yield from _warnings(ignored_in_settings(read_settings(text.encode())))
            except SettingsError as error:
                yield from (Finding(str(fault)) for fault in error.faults)
