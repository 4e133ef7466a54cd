"""What the API server and the webhook would refuse in a manifest."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, get_args

import msgspec
from pydantic import BaseModel, ValidationError

from maar.api import keys, kinds
from maar.api.cronjob import CronJob
from maar.api.field_errors import FieldError, field_errors_of, suggestion
from maar.api.hypernode import HyperNode
from maar.api.job import MAX_PODS, Job
from maar.api.jobflow import JobFlow, JobTemplate
from maar.api.kinds import Kind, Object
from maar.api.namespace_queue import NamespaceQueue
from maar.api.node_failure_history import NodeFailureHistory
from maar.api.node_reservation import NodeReservation, window_faults
from maar.api.podgroup import PodGroup
from maar.api.quantity import Quantity
from maar.api.queue import Queue
from maar.api.run_time_history import RunTimeHistory
from maar.api.selectors import is_comparable
from maar.api.times import parse_time
from maar.api.views import Meta, NodeView, PodSpec, PodStatus, Resources, Toleration
from maar.jobs.workflows.cronjobs import (
    in_job_template,
    schedule_faults,
    schedule_of,
    scheduled_job,
)
from maar.jobs.workflows.flows import flow_faults
from maar.operator.podgroup.adapters.registry import BY_KIND
from maar.pods import simulated
from maar.simulate.inputs import devices, schemas
from maar.simulate.inputs.adapted import pods_of, templates_in
from maar.webhooks.rules.fields import duration_faults, quantity_faults
from maar.webhooks.rules.hypernode import member_faults
from maar.webhooks.rules.job import job_faults
from maar.webhooks.rules.limits import limit_faults
from maar.webhooks.rules.namespace_queue import namespace_queue_faults
from maar.webhooks.rules.podgroup import group_faults, reported_faults
from maar.webhooks.rules.queue import queue_faults

_Model = type[Job | Queue | NamespaceQueue | PodGroup | HyperNode | NodeReservation]
_MODELS: dict[Kind, _Model] = {
    model.KIND: model
    for model in (Job, Queue, NamespaceQueue, PodGroup, HyperNode, NodeReservation)
}
_WORKFLOWS: dict[Kind, type[CronJob | JobFlow | JobTemplate]] = {
    model.KIND: model for model in (CronJob, JobFlow, JobTemplate)
}
_TOP_KEYS = ("apiVersion", "kind", "metadata", "spec", "status")
_POD_KEYS = tuple(each.encode_name for each in msgspec.structs.fields(PodSpec))
_SOME_DUE_TIME = 10**9
_MISPLACED = ("requests", "limits", "nodeSelector", "affinity", "tolerations")
_TOLERATION_OPERATORS = ("Equal", "Exists", "Gt", "Lt")
_AT = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$(.*)`)?", re.DOTALL)


class _RefusedError(Exception):
    """The shape is wrong, so that nothing more can be checked."""


def faults_in(kind: Kind, body: Object, *, is_stored: bool) -> list[FieldError]:
    """An object that `is_stored` comes from a cluster, which has admitted it already."""
    faults: list[FieldError] = []
    try:
        faults += _metadata_faults("metadata", body["metadata"])
        if kind in _MODELS:
            faults += _resource_faults(_MODELS[kind], body, is_stored=is_stored)
        elif kind in _WORKFLOWS:
            faults += _workflow_faults(_WORKFLOWS[kind], body, is_stored=is_stored)
        elif kind in BY_KIND:
            faults += _adapted_faults(kind, body)
        elif kind is kinds.RUN_TIME_HISTORY:
            RunTimeHistory.model_validate(body, by_name=False)
        elif kind is kinds.NODE_FAILURE_HISTORY:
            NodeFailureHistory.model_validate(body, by_name=False)
        else:
            faults += _builtin_faults(kind, body)
    except ValidationError as error:
        faults += field_errors_of(error)
    except _RefusedError as error:
        faults += error.args
    return faults


def _resource_faults(model: _Model, body: Object, *, is_stored: bool) -> Iterator[FieldError]:
    try:
        resource = model.model_validate(body)
    except ValidationError as error:
        raise _RefusedError(*field_errors_of(error)) from None
    if not is_stored:
        yield from (_unknown(key, key, _TOP_KEYS) for key in body if key not in _TOP_KEYS)
        yield from _unknown_fields("spec", body.get("spec", {}), type(resource.spec))
    if isinstance(resource, Queue):
        yield from queue_faults(resource, None)
    elif isinstance(resource, NamespaceQueue):
        yield from () if is_stored else namespace_queue_faults(resource, None)
    elif isinstance(resource, PodGroup):
        yield from group_faults(resource.spec)
        is_refusable = not (is_stored or resource.metadata.owner_references)
        yield from reported_faults(resource) if is_refusable else ()
    elif isinstance(resource, NodeReservation):
        spec = resource.spec
        unread = [*time_faults("spec.start", spec.start), *time_faults("spec.end", spec.end)]
        yield from () if is_stored else unread or window_faults(spec)
    elif isinstance(resource, HyperNode):
        yield from () if is_stored else member_faults(resource, None)
    else:
        if faults := list(limit_faults(resource.spec)):
            raise _RefusedError(*faults)
        for position, task in enumerate(resource.spec.tasks):
            for fault in _template_faults(msgspec.json.encode(task.template)):
                yield FieldError(f"spec.tasks[{position}].template.{fault.path}", fault.message)
        yield from () if is_stored else job_faults(resource)


def _workflow_faults(
    model: type[CronJob | JobFlow | JobTemplate], body: Object, *, is_stored: bool
) -> Iterator[FieldError]:
    """A step's Job is checked when it is made, as it takes both the flow and the template."""
    try:
        resource = model.model_validate(body, by_name=False)
    except ValidationError as error:
        raise _RefusedError(*field_errors_of(error)) from None
    if not is_stored:
        yield from _unknown_fields("spec", body.get("spec", {}), type(resource.spec))
    if isinstance(resource, JobFlow):
        yield from flow_faults(resource)
    elif isinstance(resource, JobTemplate):
        job = {"metadata": body["metadata"], "spec": resource.spec.as_written()}
        yield from _resource_faults(Job, job, is_stored=is_stored)
    elif faults := list(schedule_faults(resource.spec)):
        yield from faults
    else:
        job = scheduled_job(resource, schedule_of(resource.spec), _SOME_DUE_TIME)
        yield from map(in_job_template, faults_in(kinds.JOB, job, is_stored=is_stored))


def _adapted_faults(kind: Kind, body: Object) -> Iterator[FieldError]:
    if (count := pods_of(_convert("", body, BY_KIND[kind].view))) > MAX_PODS:
        yield FieldError("spec", f"makes {count} pods, and at most {MAX_PODS} are simulated")
    for path, template in templates_in(kind, body):
        for fault in _template_faults(msgspec.json.encode(template)):
            yield FieldError(f"{path}.{fault.path}", fault.message)


def _node_faults(body: Object) -> Iterator[FieldError]:
    annotations = _convert("", body, NodeView).metadata.annotations
    try:
        simulated.node_failure(annotations)
    except ValueError as error:
        yield FieldError(f"metadata.annotations[{keys.SIMULATED_FAILURE}]", str(error))
    status = body.get("status", {})
    if not (part := next(filter(status.get, ("allocatable", "capacity")), None)):
        raise _RefusedError(
            FieldError("status.allocatable", "is missing: list the node's resources")
        )
    amounts = _convert(f"status.{part}", status[part], dict[str, Quantity])
    yield from quantity_faults(f"status.{part}", amounts)


def _builtin_faults(kind: Kind, body: Object) -> Iterator[FieldError]:
    spec = body.get("spec", {})
    if kind is kinds.POD:
        _convert("status", body.get("status", {}), PodStatus)
        yield from _pod_faults(spec)
    elif kind is kinds.NODE:
        yield from _node_faults(body)
    elif kind is kinds.PRIORITY_CLASS:
        _convert("", body, schemas.PriorityClass)
    elif kind is kinds.RESOURCE_QUOTA:
        yield from quantity_faults("spec.hard", _convert("spec", spec, schemas.Quota).hard)
    elif kind is kinds.DISRUPTION_BUDGET:
        _convert("spec", spec, schemas.DisruptionBudget)
        _convert("status", body.get("status", {}), dict)
    elif kind is kinds.LIMIT_RANGE:
        for position, limit in enumerate(_convert("spec", spec, schemas.Limits).limits):
            for amounts in (limit.min, limit.max, limit.default, limit.default_request):
                yield from quantity_faults(f"spec.limits[{position}]", amounts)
    elif kind is kinds.RUNTIME_CLASS:
        yield from _runtime_faults(_convert("", body, schemas.RuntimeClass))
    elif kind in devices.SHAPES:
        _convert("", body, devices.SHAPES[kind])


def _runtime_faults(runtime: schemas.RuntimeClass) -> Iterator[FieldError]:
    if runtime.overhead:
        yield from quantity_faults("overhead.podFixed", runtime.overhead.pod_fixed)
    if runtime.scheduling:
        yield from _toleration_faults("scheduling.tolerations", runtime.scheduling.tolerations)


@lru_cache(maxsize=1024)
def _template_faults(encoded: bytes) -> list[FieldError]:
    template = msgspec.json.decode(encoded)
    try:
        return [
            *(_unknown(key, key, _TOP_KEYS[2:4]) for key in template if key not in _TOP_KEYS),
            *_metadata_faults("metadata", template.get("metadata", {})),
            *_pod_faults(template.get("spec", {})),
        ]
    except _RefusedError as error:
        return list(error.args)


def _metadata_faults(path: str, given: object) -> Iterator[FieldError]:
    metadata = _convert(path, given, Meta)
    times = {
        "creationTimestamp": metadata.creation_timestamp,
        "deletionTimestamp": metadata.deletion_timestamp,
    }
    for name, text in times.items():
        yield from () if text is None else time_faults(f"{path}.{name}", text)
    annotations = metadata.annotations
    for name in annotations.keys() & {keys.SIMULATED_RUN_TIME, keys.SIMULATED_ARRIVAL}:
        yield from duration_faults(f"{path}.annotations[{name}]", annotations[name] or "nothing")
    code = annotations.get(keys.SIMULATED_EXIT_CODE, "0")
    if not (len(code) < 4 and code.isdecimal() and int(code) < 256):
        where = f"{path}.annotations[{keys.SIMULATED_EXIT_CODE}]"
        yield FieldError(where, "write a number from 0 to 255")


def time_faults(path: str, text: str) -> Iterator[FieldError]:
    try:
        # Without a zone it would be read as local time.
        if re.search(r"[Tt ].*(?:[Zz]|[+-][0-9:]{5})$", text) and 0 <= parse_time(text) < 2**36:
            return
    except ValueError:
        pass
    yield FieldError(path, f"{text[:64]!r} is not a time: write it like 2030-01-31T18:00:00Z")


def _pod_faults(given: Any) -> Iterator[FieldError]:
    spec = _convert("spec", given, PodSpec)
    _convert("spec", given, schemas.PodRules)
    yield from _misspellings("spec", given, _POD_KEYS)
    if not spec.containers:
        yield FieldError("spec.containers", "is missing: add a container")
    yield from quantity_faults("spec.overhead", spec.overhead or {})
    yield from _toleration_faults("spec.tolerations", spec.tolerations)
    yield from _amount_faults("spec", given)
    for part in ("containers", "initContainers"):
        for position, container in enumerate(given.get(part, ())):
            path = f"spec.{part}[{position}]"
            yield from _misspellings(path, container, ("resources", "ports"))
            yield from _amount_faults(path, container)


def _toleration_faults(path: str, tolerations: tuple[Toleration, ...]) -> Iterator[FieldError]:
    for position, each in enumerate(tolerations):
        if each.operator and each.operator not in _TOLERATION_OPERATORS:
            advice = suggestion(each.operator, _TOLERATION_OPERATORS)
            yield FieldError(f"{path}[{position}].operator", f"unknown operator; {advice}")
        elif each.operator in ("Gt", "Lt") and not is_comparable(each.value):
            advice = 'takes a whole number without a plus or leading zeros, like "950"'
            yield FieldError(f"{path}[{position}].value", f"{each.operator} {advice}")


def _amount_faults(path: str, holder: Object) -> Iterator[FieldError]:
    for part, amounts in holder.get("resources", {}).items():
        if part in Resources.__struct_fields__:
            yield from quantity_faults(f"{path}.resources.{part}", amounts)
        elif part != "claims":
            yield _unknown(f"{path}.resources.{part}", part, Resources.__struct_fields__)


def _misspellings(path: str, given: Object, known: tuple[str, ...]) -> Iterator[FieldError]:
    """Pods gain fields with every release, so only what looks like a slip is refused."""
    for key in given.keys() - known:
        if key in _MISPLACED:
            yield FieldError(f"{path}.{key}", "does not belong here: check its indentation")
        elif _resembles(key, known):
            yield _unknown(f"{path}.{key}", key, known)


@lru_cache(maxsize=1024)
def _resembles(key: str, known: tuple[str, ...]) -> bool:
    return bool(get_close_matches(key.lower()[:100], [each.lower() for each in known], cutoff=0.88))


def _unknown_fields(path: str, given: Any, model: type[BaseModel]) -> Iterator[FieldError]:
    if isinstance(given, list):
        for position, each in enumerate(given):
            yield from _unknown_fields(f"{path}[{position}]", each, model)
        return
    fields = _fields_of(model)
    for key, value in given.items():
        if key not in fields:
            yield _unknown(f"{path}.{key}", key, tuple(fields))
        elif inner := fields[key]:
            yield from _unknown_fields(f"{path}.{key}", value, inner)


@cache
def _fields_of(model: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """Each field with the model that it holds, if any."""
    fields = {}
    for name, field in model.model_fields.items():
        types = (field.annotation, *get_args(field.annotation))
        models = (each for each in types if isinstance(each, type(BaseModel)))
        fields[field.alias or name] = next(models, None)
    return fields


def _unknown(path: str, key: str, known: tuple[str, ...]) -> FieldError:
    return FieldError(path, f"unknown field; {suggestion(key, known)}")


def _convert(path: str, value: object, shape: Any) -> Any:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        message, inside = _AT.fullmatch(str(error)).groups("")  # type: ignore[union-attr]
        if message.startswith("Expected `str`"):
            message += ": put it in quotes"
        raise _RefusedError(FieldError((path + inside).removeprefix("."), message)) from None
