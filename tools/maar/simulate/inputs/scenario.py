"""Manifests, checked and given their defaults: the cluster at the start, and what comes later."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import jsonpatch

from maar.api import keys, kinds
from maar.api.field_errors import FieldError
from maar.api.kinds import Kind, Object
from maar.api.queue import Queue
from maar.api.times import format_time, parse_duration, parse_time
from maar.config.user_plugins import PREFIX
from maar.operator.podgroup.adapters.registry import BY_KIND
from maar.pods.node_features import FEATURES
from maar.scheduler.framework.registry import REFERENCE_KINDS
from maar.simulate.inputs.checks import faults_in, time_faults
from maar.simulate.inputs.manifests import InputError, Manifest, Manifests
from maar.simulate.inputs.network import check_network
from maar.snapshot.omissions import ANNOTATIONS, SETTINGS, Omission
from maar.snapshot.snapshot import Snapshot, put
from maar.webhooks.defaults import queue_defaults
from maar.webhooks.rules.queue_tree import tree_faults

WORK_KINDS = (kinds.JOB, kinds.POD_GROUP, kinds.POD, *BY_KIND)
_UNDATED_START = parse_time("2000-01-01T00:00:00Z")
_OVER = ("Completed", "Failed", "Terminated", "Aborted")
_KUBELET_PODS = "110"
_MOST_NOTES_OF_A_KIND = 5
BUILT_IN: dict[Kind, dict[str, Object]] = {
    kinds.QUEUE: {
        keys.ROOT_QUEUE: {"spec": {"reclaimable": False}},
        keys.DEFAULT_QUEUE: {"spec": {"parent": keys.ROOT_QUEUE, "allowedNamespaces": ["*"]}},
    },
    kinds.PRIORITY_CLASS: {
        "system-cluster-critical": {"value": 2_000_000_000},
        "system-node-critical": {"value": 2_000_001_000},
    },
}


class Arrival(NamedTuple):
    at: float
    kind: Kind
    body: Object


@dataclass(frozen=True, slots=True)
class Scenario:
    snapshot: Snapshot
    """What is there at the start. Its work is under way, and has passed admission."""
    start: float
    arrivals: list[Arrival] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    """What the input lacks of the cluster that it came from."""


def scenario_of(manifests: Manifests, *, scheduler_names: Collection[str]) -> Scenario:
    """Raises InputError."""
    given, skipped = _checked(manifests)
    under_way = _under_way(given, is_snapshot=manifests.snapshot_time is not None)
    dated = _start(manifests, under_way)
    start = _UNDATED_START if dated is None else dated
    objects: defaultdict[Kind, dict[str, Object]] = defaultdict(dict)
    for kind, bodies in BUILT_IN.items():
        objects[kind] = {name: {"metadata": {"name": name}} | body for name, body in bodies.items()}
    arrivals = []
    for number, each in enumerate(given):
        is_new = each.kind in WORK_KINDS and (each.kind, each.key) not in under_way
        at = _arrival(each, start) if is_new or each.kind is kinds.NODE else start
        body = _as_stored(each.kind, each.body, uid=f"simulated-{number}", at=at, is_new=is_new)
        if is_new or at > start:
            arrivals.append(Arrival(at, each.kind, body))
        else:
            objects[each.kind][each.key] = body
    namespaces = objects[kinds.NAMESPACE]
    for name in sorted({kinds.split_key(each.key)[0] for each in given} - {"", *namespaces}):
        namespaces[name] = _as_stored(
            kinds.NAMESPACE, {"metadata": {"name": name}}, uid=name, at=start
        )
    snapshot = Snapshot(dict(objects), manifests.settings, scheduler_names)
    _check_together(snapshot, manifests)
    of_network = _few(check_network(snapshot, manifests), "notes on HyperNodes are not shown")
    arrivals.sort(key=lambda each: (each.at, each.kind is kinds.POD, kinds.key_of(each.body)))
    return Scenario(
        snapshot,
        start,
        arrivals,
        [*_notes(manifests), *_few(skipped, "objects are left out for their faults"), *of_network],
        list(_omissions(manifests, snapshot)),
    )


def _checked(manifests: Manifests) -> tuple[list[Manifest], list[str]]:
    """The objects to simulate, and a note on each other one. Raises InputError."""
    given: list[Manifest] = []
    skipped: list[str] = []
    problems: list[str] = []
    snapshot_time = manifests.snapshot_time
    for each in manifests.objects.values():
        faults = faults_in(each.kind, each.body, is_stored=each.is_stored)
        is_work = each.kind in (*WORK_KINDS, *kinds.WORKFLOWS)
        if faults and snapshot_time and each.is_stored and is_work:
            # One tenant's faulty work must not make a whole cluster's snapshot useless.
            skipped.append(f"Left out: {each.complaint(faults[0])}")
        else:
            given.append(each)
            problems += map(each.complaint, faults)
    if snapshot_time:
        text, place = snapshot_time
        path = f"metadata.annotations[{keys.SNAPSHOT_TIME}]"
        problems += [f"{place}: {fault}" for fault in time_faults(path, text)]
    elif not any(each.kind is kinds.NODE for each in given):
        problems.append("the input has no Node: add some, or the output of `maar snapshot`")
        problems += _notes(manifests)
    if problems:
        raise InputError(problems)
    return given, skipped


def _check_together(snapshot: Snapshot, manifests: Manifests) -> None:
    queues = {key: Queue.model_validate(body) for key, body in snapshot.of(kinds.QUEUE).items()}
    cache = Snapshot({}).scheduler(now=0).cache
    problems: list[str] = []
    for (kind, key), each in manifests.objects.items():
        if kind is kinds.QUEUE and not each.is_stored:
            problems += map(each.complaint, tree_faults(queues[key], None, queues.values()))
        elif kind in REFERENCE_KINDS:
            # The core trusts the API server, whose schemas for storage are too many to repeat.
            try:
                put(cache, kind, key, snapshot.of(kind)[key])
            except KeyError as error:
                problems.append(each.complaint(FieldError("", f"lacks the field {error}")))
            except (AttributeError, TypeError, ValueError) as error:
                problems.append(each.complaint(FieldError("spec", f"has a wrong value: {error}")))
    if problems:
        raise InputError(problems)


def _under_way(given: list[Manifest], *, is_snapshot: bool) -> set[tuple[Kind, str]]:
    """A Job that comes without its PodGroup and its pods is history, and is run again."""
    stored = [each for each in given if each.kind in WORK_KINDS and "uid" in each.body["metadata"]]
    owners = {
        owner.get("uid")
        for each in stored
        for owner in each.body["metadata"].get("ownerReferences", ())
    }
    return {
        (each.kind, each.key)
        for each in stored
        if each.kind not in BY_KIND
        and (is_snapshot or each.kind is not kinds.JOB or each.body["metadata"]["uid"] in owners)
    }


def _start(manifests: Manifests, under_way: set[tuple[Kind, str]]) -> float | None:
    if manifests.snapshot_time:
        return parse_time(manifests.snapshot_time[0])
    created = {
        name: parse_time(text)
        for name, each in manifests.objects.items()
        if each.kind in WORK_KINDS and (text := each.body["metadata"].get("creationTimestamp"))
    }
    if known := [moment for name, moment in created.items() if name in under_way]:
        return max(known)
    return min(created.values(), default=None)


def _arrival(manifest: Manifest, start: float) -> float:
    metadata = manifest.body["metadata"]
    if after := metadata.get("annotations", {}).get(keys.SIMULATED_ARRIVAL):
        return start + parse_duration(after)
    if manifest.kind in WORK_KINDS and (created := metadata.get("creationTimestamp")):
        return max(parse_time(created), start)
    return start


def _as_stored(kind: Kind, body: Object, *, uid: str, at: float, is_new: bool = False) -> Object:
    """With what the API server, the webhook and a kubelet would add."""
    metadata = {"uid": uid, "creationTimestamp": format_time(at)} | body["metadata"]
    body = body | {"metadata": metadata}
    if is_new:
        metadata["creationTimestamp"] = format_time(at)
        metadata.pop("deletionTimestamp", None)
        if kind is kinds.JOB and (seconds := _recorded_run_seconds(body.pop("status", {}))):
            recorded = {keys.SIMULATED_RUN_TIME: f"{seconds}s"}
            metadata["annotations"] = recorded | metadata.get("annotations", {})
    elif kind is kinds.QUEUE:
        body = jsonpatch.apply_patch(body, queue_defaults(body))
    elif kind is kinds.NAMESPACE:
        named = {"kubernetes.io/metadata.name": metadata["name"]}
        metadata["labels"] = metadata.get("labels", {}) | named
    elif kind is kinds.NODE:
        status = body["status"]
        amounts = {"pods": _KUBELET_PODS} | (status.get("allocatable") or status["capacity"])
        body["status"] = status | {"allocatable": amounts}
        if metadata["uid"] == uid:
            named = {"kubernetes.io/hostname": metadata["name"]}
            metadata["labels"] = named | metadata.get("labels", {})
            body["status"].setdefault("declaredFeatures", list(FEATURES))
    return body


def _recorded_run_seconds(status: Object) -> int | None:
    """How long the last attempt of a finished Job ran."""
    entered = {
        each["status"]: parse_time(text)
        for each in status.get("conditions", ())
        if (text := each.get("lastTransitionTime")) and not any(time_faults("", text))
    }
    phase = status.get("state", {}).get("phase")
    if phase in _OVER and phase in entered and "Running" in entered:
        return max(round(entered[phase] - entered["Running"]), 1)
    return None


def _omissions(manifests: Manifests, snapshot: Snapshot) -> Iterator[Omission]:
    yield from manifests.omissions
    if not manifests.has_settings and any(each.is_stored for each in manifests.objects.values()):
        yield SETTINGS
    plugins = (each for tier in snapshot.policy.tiers for each in tier.plugins)
    if manifests.snapshot_time and any(each.name.startswith(PREFIX) for each in plugins):
        yield ANNOTATIONS


def _notes(manifests: Manifests) -> Iterator[str]:
    if manifests.left_out:
        listed = ", ".join(f"{count} {kind}" for kind, count in sorted(manifests.left_out.items()))
        yield f"Left out, as these kinds are not simulated: {listed}."
    yield from _few(manifests.replaced, "objects replace earlier ones of the same name")


def _few(notes: list[str], rest: str) -> Iterator[str]:
    yield from (f"{each}." for each in notes[:_MOST_NOTES_OF_A_KIND])
    if (more := len(notes) - _MOST_NOTES_OF_A_KIND) > 0:
        yield f"{more} more {rest}."
