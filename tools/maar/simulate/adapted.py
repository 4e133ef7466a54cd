"""The gangs of other APIs in a simulation, planned by the operator's own adapters."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.api.views import PodView
from maar.operator.podgroup import adapted
from maar.operator.podgroup.adapted import Found
from maar.operator.podgroup.adapters.base import Adapter, Members, is_live
from maar.operator.podgroup.adapters.jobset import JobSet
from maar.operator.podgroup.adapters.lws import LeaderWorkerSet
from maar.operator.podgroup.adapters.registry import BY_KIND, Membership, membership_of
from maar.simulate import sets
from maar.simulate.pods import LivePod
from maar.snapshot.snapshot import parse


@dataclass(slots=True, eq=False)
class _Source:
    found: Found | None = None
    body: Object = field(default_factory=dict)
    gangs: dict[Membership, dict[str, PodView]] = field(default_factory=dict)
    made: set[str] = field(default_factory=set)
    """The names of its pods so far."""
    groupless: set[Membership] = field(default_factory=set)
    """A snapshot has PodGroups and not their source. Only these gangs are planned without it."""
    is_under_way: bool = False
    """Its pods came from a cluster, under names of their own."""


class AdaptedGangs:
    def __init__(
        self, *, put_group: Callable[[Object], None], add_pod: Callable[[Object], None]
    ) -> None:
        self.due: dict[_Source, None] = {}
        self._put_group = put_group
        self._add_pod = add_pod
        self._sources: defaultdict[tuple[Adapter[Any], str], _Source] = defaultdict(_Source)
        self._groups: dict[Membership, Object] = {}

    def submit(self, kind: Kind, body: Object) -> None:
        adapter = BY_KIND[kind]
        source = self._sources[adapter, key_of(body)]
        source.found, source.body = Found(kind, msgspec.convert(body, adapter.view)), body
        self.due[source] = None

    def join(self, pod: Object, gang: Membership, *, has_group: bool) -> Object:
        """The pod, with the annotations that the operator would give it."""
        source, view = self._sources[gang.adapter, gang.source_key], parse(kinds.POD, pod)
        if not has_group:
            source.groupless.add(gang)
        added = adapted.missing_annotations(gang, _found(source, gang), view)
        return pod | {
            "metadata": pod["metadata"] | {"annotations": view.metadata.annotations | added}
        }

    def observe(self, pod: LivePod) -> None:
        if not (gang := membership_of(pod.view)):
            return
        source = self._sources[gang.adapter, gang.source_key]
        source.is_under_way |= pod.view.metadata.name not in source.made
        pods = source.gangs.setdefault(gang, {})
        if pod.is_gone:
            pods.pop(pod.key, None)
        else:
            pods[pod.key] = pod.view
        if source.found or gang in source.groupless:
            self.due[source] = None

    def reconcile(self) -> None:
        due, self.due = self.due, {}
        for source in due:
            if not source.is_under_way:
                self._make_pods(source)
            for gang, pods in source.gangs.items():
                own = list(filter(adapted.gang_of, pods.values()))
                if any(map(is_live, own)) and (source.found or gang in source.groupless):
                    members = Members(gang.reference, own)
                    group = adapted.wanted_group(gang, _found(source, gang), members).group
                    if group != self._groups.get(gang):
                        self._groups[gang] = group
                        self._put_group(group)

    def _make_pods(self, source: _Source) -> None:
        pods = [pod for each in source.gangs.values() for pod in each.values()]
        match source.found and source.found.source:
            case JobSet() as given:
                given.status.replicated_jobs_status = sets.job_counts(given, pods)
                new = list(sets.jobset_pods(given, source.body, pods, source.made))
            case LeaderWorkerSet() as given:
                new = list(sets.lws_pods(given, source.body, pods, source.made))
            case _:
                return
        for pod in new:
            source.made.add(pod["metadata"]["name"])
            self._add_pod(pod)


def _found(source: _Source, gang: Membership) -> Found:
    return source.found or Found(gang.adapter.kinds[0])
