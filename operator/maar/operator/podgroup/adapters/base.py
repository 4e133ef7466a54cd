"""What an adapter is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import msgspec

from maar.api.kinds import Kind, Object
from maar.api.podgroup import PodGroup
from maar.api.views import Meta, PodSpec, PodView, View


class SourceMeta(Meta):
    generation: int = 0


class Source(View):
    """The object of another API that describes a gang."""

    metadata: SourceMeta


class Template(View):
    metadata: Meta = msgspec.field(default_factory=Meta)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class Reference(NamedTuple):
    """What a pod says of its gang."""

    name: str
    """Of the source."""
    instance: tuple[str, ...] = ()
    """Which of the source's gangs it is in."""


@dataclass(frozen=True, slots=True)
class Members:
    reference: Reference
    pods: Sequence[PodView]
    """Some may have finished, or be on their way out. Only `status` may be given none."""
    ended: Mapping[str, int] = field(default_factory=dict)
    """By the UID of a pod's batch Job, its completions that succeeded, or failed for good."""


@dataclass(frozen=True, slots=True)
class Needs:
    """The part of a PodGroup that depends on the API."""

    spec: Object
    annotations: Mapping[str, str] = field(default_factory=dict)
    templates: Sequence[Template] = ()
    """They may name the queue or the priority before any of their pods exists."""
    is_stopped: bool = False
    """No more pods are to come, as after a suspension."""
    has_topology_by_subgroup: bool = False
    """What the pods say of topology is then not for the whole gang."""


class UnsupportedError(Exception):
    """The gang must wait. The message names the field, and the fix."""


S = TypeVar("S", bound=Source)


class Adapter(ABC, Generic[S]):
    prefix: str
    """Of its groups' names."""
    kinds: tuple[Kind, ...]
    """The versions of its source, newest first."""
    view: type[S]

    @property
    def resource(self) -> str:
        return self.kinds[0].group_resource

    @abstractmethod
    def reference(self, pod: PodView) -> Reference | None:
        """None for a pod that does not use this API."""

    @abstractmethod
    def needs(self, source: S, members: Members) -> Needs:
        """Raises UnsupportedError."""

    def is_source_of(self, source: S, reference: Reference) -> bool:
        """False for a namesake of the object that the pods mean."""
        return True

    def pod_annotations(self, source: S | None, pod: PodView) -> dict[str, str]:
        return {}

    def status(
        self, kind: Kind, source: S, members: Members, group: PodGroup, now: float
    ) -> Object | None:
        """A merge patch for the source's status, if that is behind."""
        return None


def is_live(pod: PodView) -> bool:
    return not pod.finished and not pod.metadata.deletion_timestamp


def has_succeeded(pod: PodView) -> bool:
    """The kubelet may also end a deleted pod as Succeeded."""
    return pod.status.phase == "Succeeded" and not pod.metadata.deletion_timestamp
