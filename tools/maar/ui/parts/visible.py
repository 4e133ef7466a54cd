"""Lists that go as far as the user's rights do."""

from typing import NamedTuple

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.frontend.job_rows import group_key
from maar.kube.client import Client
from maar.kube.errors import ForbiddenError, NotFoundError


class Work(NamedTuple):
    jobs: list[Object]
    groups: dict[str, Object]
    namespace: str
    """Empty if these are of all namespaces."""

    def group_of(self, job: Object) -> Object | None:
        return self.groups.get(group_key(job))


async def read_work(client: Client, own: str) -> Work:
    try:
        jobs, namespace = await client.list(kinds.JOB), ""
    except ForbiddenError:
        jobs, namespace = await client.list(kinds.JOB, own), own
    groups = await optional(client, kinds.POD_GROUP, namespace)
    return Work(jobs, {key_of(each): each for each in groups}, namespace)


async def optional(client: Client, kind: Kind, namespace: str = "", **query: str) -> list[Object]:
    """Empty if the user may not list the kind, or the cluster lacks it."""
    try:
        return await client.list(kind, namespace, **query)
    except (ForbiddenError, NotFoundError):
        return []
