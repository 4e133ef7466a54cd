"""Finds the CronJobs, JobFlows and JobTemplates that Maar would not run as they are written."""

from collections.abc import AsyncIterator, Iterator

from pydantic import ValidationError

from maar.api.cronjob import CronJob
from maar.api.field_errors import field_errors_of
from maar.api.jobflow import FlowPhase, JobFlow, JobTemplate
from maar.api.kinds import key_of
from maar.api.model import Resource
from maar.doctor.findings import Finding, Install
from maar.jobs.workflows.cronjobs import schedule_faults
from maar.jobs.workflows.flows import flow_faults


async def check_workflows(install: Install) -> AsyncIterator[Finding]:
    for model in (CronJob, JobFlow, JobTemplate):
        for body in await install.all(model.KIND):
            try:
                findings = list(workflow_findings(model.model_validate(body)))
            except ValidationError as error:
                findings = [Finding(f"Maar cannot read it: {field_errors_of(error)[0]}")]
            for each in findings:
                yield Finding(f"{model.KIND.name} {key_of(body)}: {each.text}", each.is_warning)


def workflow_findings(resource: Resource) -> Iterator[Finding]:
    if isinstance(resource, CronJob):
        yield from (Finding(str(fault)) for fault in schedule_faults(resource.spec))
    elif isinstance(resource, JobFlow) and resource.status.state.phase is not FlowPhase.SUCCEED:
        yield from (Finding(str(fault)) for fault in flow_faults(resource))
