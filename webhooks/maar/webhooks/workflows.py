"""The hooks for CronJobs, JobFlows and JobTemplates.

They tell users early what would become of their Jobs. Each Job is still admitted when it is made.
"""

import re
import time
from collections.abc import Iterator

import msgspec

from maar.api import keys, kinds
from maar.api.cronjob import CronJob, TemplateMetadata
from maar.api.dns_names import is_label_key
from maar.api.field_errors import FieldError
from maar.api.job import Job
from maar.api.jobflow import FlowPhase, JobFlow, JobTemplate
from maar.api.kinds import Object, object_key
from maar.jobs.workflows.cronjobs import (
    in_job_template,
    schedule_faults,
    schedule_of,
    schedule_warnings,
    scheduled_job,
)
from maar.jobs.workflows.flows import flow_faults, step_job
from maar.jobs.workflows.patches import filled_in
from maar.kube.client import Client
from maar.webhooks.entry import Entry
from maar.webhooks.review import MAX_FAULTS, AdmissionResult, Request, first_faults
from maar.webhooks.rules.submission import QUEUE
from maar.webhooks.server import Hook

_LABEL_VALUE = re.compile("(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


class WorkflowHooks:
    def __init__(self, client: Client, validate_job: Hook, entry: Entry) -> None:
        self._client = client
        self._validate_job = validate_job
        self._entry = entry

    async def validate_cron_job(self, request: Request) -> AdmissionResult:
        """An update is held only to what it brings, so that any CronJob can be suspended."""
        cron = CronJob.model_validate(request.body)
        spec = cron.spec
        old = CronJob.model_validate(request.old_object).spec if request.old_object else None
        if faults := list(schedule_faults(spec)):
            known = set(schedule_faults(old)) if old else set()
            return AdmissionResult([fault for fault in faults if fault not in known])
        if old and (old.job_template, old.schedule) == (spec.job_template, spec.schedule):
            return AdmissionResult()
        schedule = schedule_of(spec)
        job = scheduled_job(cron, schedule, int(time.time()))
        faults, warnings = await self._check_job(request, job)
        metadata = spec.job_template.metadata
        faults += first_faults(_metadata_faults(metadata))
        warnings += [
            f"metadata.{field}: is not copied to the Jobs: remove it"
            for field in ("name", "namespace", "finalizers")
            if getattr(metadata, field)
        ]
        return AdmissionResult(
            list(map(in_job_template, faults)),
            warnings=[*schedule_warnings(schedule), *(f"spec.jobTemplate.{w}" for w in warnings)],
        )

    async def check_cron_job_namespace(self, request: Request) -> AdmissionResult:
        def job_of(body: Object) -> Job:
            template = CronJob.model_validate(body).spec.job_template
            metadata = {"annotations": template.metadata.annotations}
            return Job.model_validate({"metadata": metadata, "spec": template.spec.as_written()})

        old = job_of(request.old_object) if request.old_object else None
        faults = await self._entry.job_faults(request, job_of(request.body), old)
        return AdmissionResult(list(map(in_job_template, faults)))

    async def validate_template(self, request: Request) -> AdmissionResult:
        template = JobTemplate.model_validate(request.body)
        # As the Job of a flow with the shortest of names.
        metadata = {"name": f"f-{template.metadata.name}", "namespace": request.namespace}
        limit = template.metadata.annotations.get(keys.TIME_LIMIT)
        annotations = {} if limit is None else {keys.TIME_LIMIT: limit}
        job = {
            "metadata": metadata | {"annotations": annotations},
            "spec": template.spec.as_written(),
        }
        faults, warnings = await self._check_job(request, job)
        return AdmissionResult(faults, warnings=warnings)

    async def validate_flow(self, request: Request) -> AdmissionResult:
        flow = JobFlow.model_validate(request.body)
        old = JobFlow.model_validate(request.old_object) if request.old_object else None
        if old and old.spec.flows == flow.spec.flows:
            return AdmissionResult()
        if old and old.status.state.phase is FlowPhase.SUCCEED:
            message = "cannot change, as the flow has succeeded: create another flow"
            return AdmissionResult([FieldError("spec.flows", message)])
        warnings = [
            f"spec.flows[{position}].patch.jobSpec.{field}: is taken for the default that Volcano "
            "adds to a patch, and the template's stays: to set it, give only one of queue and "
            "maxRetry"
            for position, step in enumerate(flow.spec.flows)
            for field in filled_in(step.patch.job_spec.as_written())
        ]
        return AdmissionResult(first_faults(flow_faults(flow)), warnings=warnings)

    async def check_flow_templates(self, request: Request) -> AdmissionResult:
        """It reads the namespace, and so is private."""
        flow, result = JobFlow.model_validate(request.body), AdmissionResult()
        if next(flow_faults(flow), None):
            return result
        old = JobFlow.model_validate(request.old_object).spec.flows if request.old_object else []
        known = {step.name: step.patch for step in old}
        for position, step in enumerate(flow.spec.flows):
            if known.get(step.name) == step.patch or len(result.faults) > MAX_FAULTS:
                continue
            path, key = f"spec.flows[{position}]", object_key(request.namespace, step.name)
            if not (body := await self._client.get(kinds.JOB_TEMPLATE, key)):
                missing = f'JobTemplate "{step.name}" does not exist, and the step will wait for it'
                result.warnings.append(f"{path}.name: {missing}")
                continue
            job = step_job(flow, step, JobTemplate.model_validate(body))
            faults, warnings = await self._check_job(request, job)
            faults += await self._entry.job_faults(request, Job.model_validate(job))
            result.faults.extend(FieldError(path, f"in its Job, {each}") for each in faults)
            result.warnings.extend(f"{path}: in its Job, {each}" for each in warnings)
        return result

    async def _check_job(self, request: Request, job: Object) -> tuple[list[FieldError], list[str]]:
        """A queue that takes no work now gets only a warning, since it may by the Job's time."""
        creation = msgspec.structs.replace(request, operation="CREATE", object=job, old_object=None)
        result = await self._validate_job(creation)
        later = [str(fault) for fault in result.faults if fault.path == QUEUE]
        return [fault for fault in result.faults if fault.path != QUEUE], later + result.warnings


def _metadata_faults(metadata: TemplateMetadata) -> Iterator[FieldError]:
    form = "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
    for key, value in metadata.labels.items():
        if not (is_label_key(key) and _LABEL_VALUE.fullmatch(value)):
            yield FieldError(
                f"metadata.labels[{key}]", f"is not a label: for name and value, {form}"
            )
    for key in metadata.annotations:
        if not is_label_key(key.lower()):
            yield FieldError(f"metadata.annotations[{key}]", f"is not an annotation's name: {form}")
