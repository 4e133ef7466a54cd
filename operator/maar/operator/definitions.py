"""Installs the CRDs, and waits until the API server serves them."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

import msgspec

from maar.api import kinds
from maar.api.crds import OPTIONAL_KINDS, RESOURCES, REVISION, definitions, revision_of
from maar.api.kinds import Kind, Object, key_of
from maar.kube.client import Client
from maar.kube.errors import ApiError, ConflictError, ForbiddenError, InvalidError, NotFoundError
from maar.kube.logs import Logger
from maar.kube.process import FatalError

log = Logger(__name__)

_KINDS = tuple(resource.KIND for resource in RESOURCES)
_FIRST_BACKOFF_SECONDS = 0.05
_QUIET_BACKOFF_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 5.0


async def ensure_definitions(
    client: Client, *, apply: bool, only: Collection[Kind] = _KINDS
) -> None:
    """Kopf looks for its resources once, at start, so they must be discoverable by then."""
    # Without its histories, the scheduler only forgets run times and bad nodes when it restarts.
    optional = (*OPTIONAL_KINDS, kinds.RUN_TIME_HISTORY, kinds.NODE_FAILURE_HISTORY)
    awaited = [kind for kind in only if apply or kind not in optional]
    backoff = _FIRST_BACKOFF_SECONDS
    while True:
        try:
            if apply:
                await _apply(client, only)
                apply = False
            if not (missing := await _undiscoverable(client, awaited)):
                return
            if backoff > _QUIET_BACKOFF_SECONDS:
                log.warning("Waiting for CRDs: `maar crds` prints them", missing=names_of(missing))
        except ApiError as error:
            log.warning("Cannot check the CRDs; will retry", error=error)
        await asyncio.sleep(backoff)
        backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)


async def absent_kinds(client: Client) -> list[Kind]:
    """The optional kinds that Kopf would watch, and that the API server does not serve."""
    while True:
        try:
            return await _undiscoverable(client, kinds.WORKFLOWS)
        except ApiError as error:
            log.warning("Cannot check the CRDs; will retry", error=error)
        await asyncio.sleep(_QUIET_BACKOFF_SECONDS)


async def _apply(client: Client, only: Collection[Kind]) -> None:
    for kind, definition in zip(_KINDS, definitions(), strict=True):
        if kind not in only:
            continue
        try:
            await _apply_unless_newer(client, definition)
        except (ForbiddenError, InvalidError) as error:
            raise FatalError(
                f"cannot apply the CRD {definition['metadata']['name']}: {error}. "
                "To keep the CRDs that are installed, pass --no-apply-crds."
            ) from error


async def _apply_unless_newer(client: Client, definition: Object) -> None:
    """Under an older schema, the API server would drop the newer fields from every object."""
    name = key_of(definition)
    while True:
        metadata = dict(definition["metadata"])
        if installed := await client.get(kinds.CRD, name):
            if (revision := revision_of(installed)) > REVISION:
                log.info("Keeping a newer Maar's CRD", name=name, revision=revision, own=REVISION)
                return
            # In a rollout, a replica of another version may be applying its own.
            metadata["resourceVersion"] = installed["metadata"]["resourceVersion"]
        with suppress(ConflictError):
            await client.apply(kinds.CRD, definition | {"metadata": metadata})
            return


async def _undiscoverable(client: Client, only: Collection[Kind]) -> list[Kind]:
    groups = {group["name"] for group in (await _read(client, "/apis"))["groups"]}
    served: set[tuple[str, str]] = set()
    for version in {kind.api_version for kind in only if kind.group in groups}:
        with suppress(NotFoundError):
            resources = (await _read(client, f"/apis/{version}"))["resources"]
            served |= {(version, each["name"]) for each in resources}
    return [kind for kind in only if (kind.api_version, kind.plural) not in served]


def names_of(missing: Collection[Kind]) -> list[str]:
    return [kind.group_resource for kind in missing]


async def _read(client: Client, path: str) -> Object:
    return msgspec.json.decode(await client.send("GET", path), type=Object)
