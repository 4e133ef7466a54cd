"""What the controllers know about the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from pydantic import ValidationError

from maar.api import kinds
from maar.api.command import Command
from maar.api.field_errors import field_errors_of
from maar.api.job import Job
from maar.api.kinds import key_of, object_key
from maar.api.model import Resource
from maar.api.namespace_queue import NamespaceQueue
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.views import PodView
from maar.kube.client import ListPage
from maar.kube.events import EventRecorder
from maar.kube.logs import Logger
from maar.kube.store import Store

log = Logger(__name__)

R = TypeVar("R", bound=Resource)


class Cache(Store[R]):
    """One kind's objects, as Kopf's handlers receive them.

    Kopf orders the events of one UID only, so those of namesakes can arrive in any order, and
    those of an old watch after a new list. Resource versions put them back in order.

    Some deletions reach no handler, so a controller subscribes to learn of them.
    """

    def __init__(self, model: type[R], events: EventRecorder) -> None:
        super().__init__()
        self.kind = model.KIND
        self._model = model
        self._events = events
        self._listed: dict[str, str] = {}
        """The UID of each object in the last list."""
        self._listed_version = 0
        self._awaited: set[str] = set()
        """Once the list is whole, the keys in it that have yet to reach a handler."""

    def expect(self, page: ListPage, *, is_first: bool) -> None:
        """Notes a page of Kopf's list, before its items reach the handlers."""
        if is_first:
            self.synced.clear()
            self._listed, self._awaited = {}, set()
            self._listed_version = int(page.metadata.version)
        for body in map(msgspec.json.decode, page.items or ()):
            self._listed[key := key_of(body)] = uid = body["metadata"]["uid"]
            self.remove_namesake(key, uid)
        if not page.metadata.next_page:
            self.keep_only(self._listed)
            self._awaited = self._listed.keys() - self.seen.keys()
            if not self._awaited:
                self.synced.set()

    def observe(self, event: Mapping[str, Any]) -> R | None:
        """Returns the object, unless it is gone or the event is no news."""
        body, key = event["object"], key_of(event["object"])
        uid, version = body["metadata"]["uid"], body["metadata"]["resourceVersion"]
        if self._is_obsolete(key, uid, int(version)):
            return None
        old = self.get(key)
        try:
            # A deletion carries the object's last state, which subscribers may not have seen.
            self.update(key, uid, version, lambda: self._model.model_validate(body))
        except ValidationError as error:
            kind, problems = self.kind, "; ".join(map(str, field_errors_of(error)))
            log.error("Ignoring an unreadable object", kind=kind.name, key=key, error=problems)
            message = f"Maar ignores this version of the {kind.name}: {problems}"
            self._events.record(kind, key, uid, reason="Unreadable", message=message, warning=True)
        if event["type"] == "DELETED":
            self.remove(key)
        if self._awaited == {key}:
            self.synced.set()
        self._awaited.discard(key)
        return None if self.get(key) is old else self.get(key)

    def _is_obsolete(self, key: str, uid: str, version: int) -> bool:
        if version <= self._listed_version and self._listed.get(key) != uid:
            return True
        seen_uid, seen_version = self.seen.get(key, (uid, ""))
        return uid != seen_uid and version < int(seen_version)


@dataclass(frozen=True, slots=True)
class Caches:
    """Each may trail the API server."""

    jobs: Cache[Job]
    groups: Cache[PodGroup]
    queues: Cache[Queue]
    commands: Cache[Command]
    pods: Store[PodView]
    """The pods of Jobs, and all others that name Maar as their scheduler."""
    namespace_queues: Store[NamespaceQueue]

    async def synced(self) -> None:
        """Waits until none is part of the way through a list. Every reconcile begins here."""
        stores = (
            self.jobs,
            self.groups,
            self.queues,
            self.commands,
            self.pods,
            self.namespace_queues,
        )
        while loading := [each for each in stores if not each.synced.is_set()]:
            await loading[0].synced.wait()


def job_of(pod: PodView | None) -> tuple[str, str] | None:
    """The key and UID of the Job that controls the pod."""
    owner = pod.metadata.controller if pod else None
    if pod and owner and (owner.api_version, owner.kind) == (kinds.JOB.api_version, kinds.JOB.name):
        return object_key(pod.metadata.namespace, owner.name), owner.uid
    return None
