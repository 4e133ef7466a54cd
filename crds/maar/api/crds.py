"""CustomResourceDefinitions, generated from the models."""

from typing import Any

import yaml

from maar.api import kinds
from maar.api.command import Command
from maar.api.cronjob import CronJob
from maar.api.explain_query import ExplainQuery, QueueQuery
from maar.api.history import ClusterHistoryQuery, HistoryQuery
from maar.api.hypernode import HyperNode
from maar.api.job import Job
from maar.api.jobflow import JobFlow, JobTemplate
from maar.api.kinds import Object
from maar.api.model import Resource
from maar.api.namespace_queue import NamespaceQueue
from maar.api.node_failure_history import NodeFailureHistory
from maar.api.node_reservation import NodeReservation
from maar.api.numatopology import Numatopology
from maar.api.podgroup import PodGroup
from maar.api.query import Query
from maar.api.queue import Queue
from maar.api.run_time_history import RunTimeHistory
from maar.api.schedulerconfig import SchedulerConfig

RESOURCES: tuple[type[Resource], ...] = (
    Job,
    CronJob,
    JobFlow,
    JobTemplate,
    Queue,
    NamespaceQueue,
    PodGroup,
    Command,
    HistoryQuery,
    ClusterHistoryQuery,
    HyperNode,
    ExplainQuery,
    QueueQuery,
    Numatopology,
    RunTimeHistory,
    SchedulerConfig,
    NodeFailureHistory,
    NodeReservation,
)

_QUERY_KINDS = (each.KIND for each in RESOURCES if issubclass(each, Query))
OPTIONAL_KINDS = (*kinds.WORKFLOWS, kinds.NODE_RESERVATION, kinds.NAMESPACE_QUEUE, *_QUERY_KINDS)
"""Maar runs without their CRDs, and starts to serve each when it is installed."""

REVISION = 4
"""Rises with every change of a CRD, so that an older operator can tell a newer one's."""
REVISION_ANNOTATION = "maar.dev/crd-revision"
_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"


def definitions() -> list[Object]:
    return [_definition(resource) for resource in RESOURCES]


def schema_of(resource: type[Resource]) -> Object:
    """Every part keeps unknown fields: without that, the API server would drop from each stored
    object what a newer Volcano or Maar wrote."""
    generated = resource.model_json_schema()
    schema = _structural(generated, generated.get("$defs", {}))
    # No hook is called for a change beside the spec, so nothing would bound a field there.
    del schema[_KEEPS_UNKNOWN]
    header = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}}
    schema["properties"] = header | schema["properties"]
    return schema


def revision_of(definition: Object) -> int:
    """0 for a CRD that does not say, such as Volcano's."""
    text = definition["metadata"].get("annotations", {}).get(REVISION_ANNOTATION, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def as_yaml(definition: Object) -> str:
    return yaml.safe_dump(definition, sort_keys=False, explicit_start=True, width=100)


def _definition(resource: type[Resource]) -> Object:
    kind = resource.KIND
    names: Object = {
        "kind": kind.name,
        "listKind": f"{kind.name}List",
        "plural": kind.plural,
        "singular": kind.name.lower(),
    }
    if resource.SHORT_NAMES:
        names["shortNames"] = list(resource.SHORT_NAMES)
    return {
        "apiVersion": kinds.CRD.api_version,
        "kind": kinds.CRD.name,
        "metadata": {
            "name": kind.group_resource,
            "annotations": {REVISION_ANNOTATION: str(REVISION)},
        },
        "spec": {
            "group": kind.group,
            "names": names,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [_version(resource)],
        },
    }


def _version(resource: type[Resource]) -> Object:
    version: Object = {"name": resource.KIND.version, "served": True, "storage": True}
    if resource.STATUS_SUBRESOURCE:
        version["subresources"] = {"status": {}}
    if resource.COLUMNS:
        version["additionalPrinterColumns"] = [
            {"name": name, "type": type, "jsonPath": path, **({"priority": 1} if wide else {})}
            for name, type, path, wide in resource.COLUMNS
        ]
    version["schema"] = {"openAPIV3Schema": schema_of(resource)}
    return version


def _structural(schema: Object, models: Object) -> Object:
    """Kubernetes takes no references, titles or nullable unions."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "$defs", "title")}
    if "$ref" in schema:
        return _structural(models[schema["$ref"].rpartition("/")[2]] | rest, models)
    if {"type": "null"} in rest.get("anyOf", ()):
        (present,) = (option for option in rest.pop("anyOf") if option != {"type": "null"})
        return _structural(present | rest, models)
    if not rest.pop("x-stored-default", False):
        rest.pop("default", None)
    if rest.get("additionalProperties") is True:
        del rest["additionalProperties"]
        rest[_KEEPS_UNKNOWN] = True
    if "properties" in rest:
        rest[_KEEPS_UNKNOWN] = True
    return {key: _nested(key, value, models) for key, value in rest.items()}


def _nested(key: str, value: Any, models: Object) -> Any:
    if key == "properties":
        return {name: _structural(field, models) for name, field in value.items()}
    if key in ("items", "additionalProperties"):
        return _structural(value, models)
    return value
