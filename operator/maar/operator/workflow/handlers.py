"""Kopf's handlers for CronJobs, JobFlows and JobTemplates."""

import asyncio
from functools import partial
from typing import Any

import kopf

from maar.api.jobflow import JobFlow, JobTemplate
from maar.api.kinds import object_key
from maar.kube.store import Index
from maar.kube.workqueue import WorkQueue
from maar.operator.caches import Cache
from maar.operator.watching import Manager
from maar.operator.workflow.controller import OwnerController
from maar.operator.workflow.planning import cronjob, jobflow, records
from maar.operator.workflow.templates import TemplateController


def register(manager: Manager) -> None:
    owners = manager.owners
    plan_flow = partial(jobflow.plan, templates=owners.templates.objects)
    cron_jobs = OwnerController(manager, owners.cron_jobs, cronjob.plan, cronjob.unfinished_jobs)
    flows = OwnerController(manager, owners.flows, plan_flow, records.unfinished_jobs)
    templates = TemplateController(manager)
    users = Index(owners.flows, key=lambda flow: flow.key, groups=_templates_of)

    def on_template(old: JobTemplate | None, new: JobTemplate | None) -> None:
        is_alike = old and new and old.metadata.generation == new.metadata.generation
        if (template := new or old) and not is_alike:
            for key in users[template.key]:
                flows.work.add(key)

    async def run_workflows() -> None:
        async with asyncio.TaskGroup() as tasks:
            for controller in (cron_jobs, flows, templates):
                tasks.create_task(controller.run())

    owners.templates.subscribe(on_template)
    manager.add_workers(run_workflows)
    _handle(manager, owners.cron_jobs, cron_jobs.work)
    _handle(manager, owners.flows, flows.work)
    _handle(manager, owners.templates, templates.work)


def _handle(manager: Manager, cache: Cache[Any], work: WorkQueue) -> None:
    kind = cache.kind

    @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=manager.registry)
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        if changed := cache.observe(event):
            await work.process(changed.key)


def _templates_of(flow: JobFlow) -> list[str]:
    return [object_key(flow.metadata.namespace, step.name) for step in flow.spec.flows]
