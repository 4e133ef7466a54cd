"""Writes the objects in which the scheduler keeps what it learns of a namespace or a node."""

from collections.abc import Iterator
from contextlib import contextmanager

from maar.api.kinds import Kind
from maar.api.model import Model
from maar.kube.client import Client
from maar.kube.errors import ForbiddenError, NotFoundError
from maar.kube.logs import Logger

log = Logger(__name__)


class OwnedObjects:
    """Each has its owner's name, and goes with it, so the next of that name starts afresh."""

    def __init__(self, client: Client, kind: Kind, *, owner: Kind) -> None:
        self._client = client
        self._kind = kind
        self._owner = owner
        self._has_warned = False

    async def put(self, name: str, owner_uid: str, spec: Model) -> None:
        owner = {"apiVersion": self._owner.api_version, "kind": self._owner.name, "name": name}
        metadata = {"name": name, "ownerReferences": [owner | {"uid": owner_uid}]}
        with self._warning_once():
            await self._client.apply(self._kind, {"metadata": metadata, "spec": spec.model_dump()})

    async def delete(self, name: str) -> None:
        with self._warning_once():
            if stored := await self._client.get(self._kind, name):
                await self._client.delete(self._kind, name, uid=stored["metadata"]["uid"])

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        """Without the CRD or the right, what is learned lasts only as long as the process."""
        try:
            yield
        except (ForbiddenError, NotFoundError) as error:
            if not self._has_warned:
                kind = self._kind.name
                log.warning("Cannot store a history: run `maar doctor`", kind=kind, error=error)
            self._has_warned = True
