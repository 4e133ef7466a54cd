"""Each hook: the look-ups that its rules need, then the rules. None has a side effect.

Anyone on the pod network can call a public hook, and claim any user and namespace. So its answer
may depend only on the object sent and on what a dry run would show to any tenant. A private hook
answers the API server alone.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice

from pydantic import ValidationError

from maar.api import keys, kinds
from maar.api.command import Command
from maar.api.crds import RESOURCES
from maar.api.job import Job, JobPhase
from maar.api.namespace_queue import namespace_queue_key
from maar.api.queue import Queue
from maar.api.queue_access import closed_to_namespace
from maar.api.queue_group_caps import group_caps_of
from maar.config.validation import config_faults
from maar.kube.client import Client
from maar.kube.volcano import VolcanoWatch
from maar.webhooks.budgets import BudgetStore
from maar.webhooks.defaults import (
    defaulted_job,
    job_defaults,
    pod_defaults,
    queue_defaults,
)
from maar.webhooks.entry import Entry
from maar.webhooks.guarantees import guarantee_warnings
from maar.webhooks.namespace_queues import NamespaceQueueStore
from maar.webhooks.network import NetworkStore
from maar.webhooks.newer_fields import naming_unknown_fields
from maar.webhooks.nodes import NodeStore
from maar.webhooks.podgroups import GroupHooks
from maar.webhooks.queues import QueueStore
from maar.webhooks.review import MAX_FAULTS, AdmissionResult, Request, added_warnings, first_faults
from maar.webhooks.rules.command import command_faults
from maar.webhooks.rules.disruption_budgets import budget_warnings
from maar.webhooks.rules.feasibility import cap_faults, demands_of
from maar.webhooks.rules.ignored import (
    ignored_in_job,
    ignored_in_queue,
    ignored_in_settings,
)
from maar.webhooks.rules.job import job_faults, job_warnings
from maar.webhooks.rules.job_update import update_faults
from maar.webhooks.rules.limits import limit_faults
from maar.webhooks.rules.queue import (
    GUARANTEE,
    annotation_path,
    changed_resources,
    deletion_faults,
    listing,
    queue_faults,
)
from maar.webhooks.rules.queue_tree import needs_tree, tree_faults
from maar.webhooks.rules.submission import (
    QUEUE,
    priority_classes_of,
)
from maar.webhooks.rules.template_errors import UNKNOWN_FIELD
from maar.webhooks.rules.time_limits import KEEPS_DEADLINE, changes_limit
from maar.webhooks.rules.topology import topologies_of
from maar.webhooks.server import Hook
from maar.webhooks.submitters import record_submitter, submitter_patch
from maar.webhooks.templates import TemplateChecker
from maar.webhooks.workflows import WorkflowHooks


class Hooks:
    def __init__(
        self,
        client: Client,
        queues: QueueStore,
        budgets: BudgetStore,
        network: NetworkStore,
        templates: TemplateChecker,
        volcano: VolcanoWatch,
        nodes: NodeStore,
        *,
        operator: str,
    ) -> None:
        self._nodes = nodes
        self._operator = operator
        """Its user name."""
        self._client = client
        self._queues = queues
        self.namespace_queues = NamespaceQueueStore(client, queues)
        self._budgets = budgets
        self._network = network
        self._templates = templates
        self._volcano = volcano
        self._entry = Entry(queues, self.namespace_queues)
        self._groups = GroupHooks(client, queues, network, self._entry)
        self._workflows = WorkflowHooks(client, self._validate_job, self._entry)

    def public(self) -> dict[str, Hook]:
        """By path."""
        of_volcanos_kinds = {
            "/jobs/mutate": self._mutate_job,
            "/jobs/validate": self._validate_job,
            "/cronjobs/validate": self._workflows.validate_cron_job,
            "/jobflows/validate": self._workflows.validate_flow,
            "/jobtemplates/validate": self._workflows.validate_template,
            "/queues/mutate": self._mutate_queue,
            "/podgroups/mutate": self._groups.mutate,
            "/podgroups/validate": self._groups.validate,
            # Beside Volcano, it would name its controller as the user of each automatic group.
            "/podgroups/submitter": record_submitter,
            "/pods/mutate": self._mutate_pod,
            "/commands/validate": self._validate_command,
        }
        settings: dict[str, Hook] = {"/schedulerconfigs/validate": self._validate_config}
        hooks = settings | self._standing_by(of_volcanos_kinds)
        hooks["/jobs/mutate"] = partial(self._with_submitter, hooks["/jobs/mutate"])
        submitted = (kinds.JOB, kinds.CRON_JOB, kinds.JOB_FLOW)
        return hooks | {f"/{kind.plural}/submitter": record_submitter for kind in submitted}

    def private(self) -> dict[str, Hook]:
        """By path, without its token. These read a tree, the nodes or a namespace."""
        return self._standing_by(
            {
                "/jobs/namespace": self._check_job_namespace,
                "/cronjobs/namespace": self._workflows.check_cron_job_namespace,
                "/jobflows/namespace": self._workflows.check_flow_templates,
                "/queues/validate": self._validate_queue,
                "/namespacequeues/validate": self.namespace_queues.validate,
                "/hypernodes/validate": self._network.validate_hypernode,
                "/podgroups/default-queue": self._groups.default_queue,
                "/podgroups/namespace": self._groups.check_namespace,
            }
        )

    def _standing_by(self, hooks: Mapping[str, Hook]) -> dict[str, Hook]:
        hooks = dict(hooks)
        for kind in (each.KIND for each in RESOURCES):
            if hook := hooks.get(path := f"/{kind.plural}/validate"):
                hooks[path] = partial(naming_unknown_fields, kind, hook)
        return {path: partial(self._unless_volcano_runs, hook) for path, hook in hooks.items()}

    async def _unless_volcano_runs(self, hook: Hook, request: Request) -> AdmissionResult:
        """While it does, its own admission decides on its kinds."""
        return AdmissionResult() if self._volcano.present.is_set() else await hook(request)

    async def _with_submitter(self, hook: Hook, request: Request) -> AdmissionResult:
        """Saves a new Job the call to another hook. The operator passes on its owner's."""
        result = await hook(request)
        if request.operation == "CREATE" and request.user_info.username != self._operator:
            result.patch.extend(submitter_patch(request))
        return result

    async def _mutate_job(self, request: Request) -> AdmissionResult:
        try:
            job = Job.model_validate(request.body)
            old = Job.model_validate(request.old_object) if request.old_object else None
        except ValidationError:
            # The API server checks the schema next, and says what is wrong in its usual words.
            return AdmissionResult()
        if faults := first_faults(limit_faults(job.spec)):
            return AdmissionResult(faults)
        return AdmissionResult(patch=job_defaults(request.body, job, old))

    async def _validate_job(self, request: Request) -> AdmissionResult:
        job = Job.model_validate(request.body)
        if faults := first_faults(limit_faults(job.spec)):
            return AdmissionResult(faults)
        if request.old_object:
            return await self._validate_job_update(request, job, defaulted_job(request.old_object))
        queue = job.spec.queue
        faults = await self._entry.faults(request, queue, priority_classes_of(job.spec))
        faults += await self._queues.leaf_refusals(queue)
        faults += await self._entry.limit_faults(job, queue)
        faults += first_faults(job_faults(job))
        unknown, warnings = await self._network.check_tier_names(topologies_of(job.spec))
        faults += unknown
        warnings += job_warnings(job.spec) + _first(ignored_in_job(job))
        for fault in await self._templates.faults(job):
            # As for any other field: kubectl asks for a refusal, and most libraries do not.
            if fault.message != UNKNOWN_FIELD or request.field_validation == "Strict":
                faults.append(fault)
            elif request.field_validation != "Ignore":
                warnings.append(str(fault))
        return AdmissionResult(faults, warnings=warnings)

    async def _validate_job_update(self, request: Request, job: Job, old: Job) -> AdmissionResult:
        faults = first_faults(update_faults(job, old))
        if (name := job.spec.priority_class_name) != old.spec.priority_class_name:
            faults += await self._entry.class_faults(request, job.spec.queue, name)
        if not changes_limit(job, old):
            return AdmissionResult(faults)
        faults += await self._entry.limit_faults(job, job.spec.queue)
        is_running = old.status.state.phase is JobPhase.RUNNING
        return AdmissionResult(faults, warnings=[KEEPS_DEADLINE] if is_running else [])

    async def _check_job_namespace(self, request: Request) -> AdmissionResult:
        job, namespace = Job.model_validate(request.body), request.namespace
        old = Job.model_validate(request.old_object) if request.old_object else None
        if faults := await self._entry.job_faults(request, job, old):
            return AdmissionResult(faults)
        if old or first_faults(limit_faults(job.spec)):
            return AdmissionResult()
        warnings = _first(budget_warnings(job, self._budgets.of(namespace)))
        warnings += await self._feasibility_warnings(job, namespace)
        # The public hook refuses a parent queue, and may not say what lies below it.
        children = self._queues.cached_children(job.spec.queue)
        if usable := [each.key for each in children if not closed_to_namespace([each], namespace)]:
            warnings.append(f"{QUEUE}: below it, this namespace may use {listing(usable)}")
        return AdmissionResult(warnings=warnings)

    async def _feasibility_warnings(self, job: Job, namespace: str) -> list[str]:
        demands = demands_of(job.spec)
        judge = partial(cap_faults, demands=demands, minimum=job.spec.min_available)
        if own := namespace_queue_key(namespace, job.spec.queue):
            over_cap = list(judge(await self.namespace_queues.path(own)))
        else:
            over_cap = await self._queues.refusals(job.spec.queue, judge)
        return [*map(str, over_cap), *self._nodes.warnings(demands)]

    async def _mutate_pod(self, request: Request) -> AdmissionResult:
        return AdmissionResult(patch=pod_defaults(request.body))

    async def _mutate_queue(self, request: Request) -> AdmissionResult:
        return AdmissionResult(patch=queue_defaults(request.body))

    async def _validate_queue(self, request: Request) -> AdmissionResult:
        if request.operation == "DELETE":
            children = await self._queues.children(request.name)
            return AdmissionResult(list(deletion_faults(request.name, children)))
        queue = Queue.model_validate(request.body)
        old = Queue.model_validate(request.old_object) if request.old_object else None
        faults = first_faults(queue_faults(queue, old))
        if needs_tree(queue, old):
            faults += first_faults(tree_faults(queue, old, await self._queues.all()))
        warnings = added_warnings(ignored_in_queue(queue), ignored_in_queue(old) if old else ())
        if group_caps_of(queue).by_group and self._queues.cached_children(queue.key):
            where = annotation_path(keys.NODE_GROUP_LIMITS)
            warnings.append(f"{where}: does not hold for the Queues below: give each its own")
        warnings += self.namespace_queues.orphan_warnings(queue, old)
        if not faults and GUARANTEE in changed_resources(queue, old):
            warnings += await guarantee_warnings(self._client, queue, self._queues.cached)
        return AdmissionResult(faults, warnings=warnings)

    async def _validate_command(self, request: Request) -> AdmissionResult:
        """Who may open or close a queue is for the chart's policy to say."""
        return AdmissionResult(list(command_faults(Command.model_validate(request.body))))

    async def _validate_config(self, request: Request) -> AdmissionResult:
        if faults := config_faults(request.body):
            return AdmissionResult(faults)
        spec = request.body.get("spec") or {}
        return AdmissionResult(warnings=_first(ignored_in_settings(spec, under="spec.")))


def _first(warnings: Iterable[str]) -> list[str]:
    return list(islice(warnings, MAX_FAULTS))
