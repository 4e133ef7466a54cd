"""Makes a plan's writes, and tells the Job's tracker what the cache does not show yet."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar, assert_never

from maar.api import kinds
from maar.api.children.pods import PodBuilder, pod_name
from maar.api.job import Job, JobStatus, Task
from maar.api.kinds import Object, key_of, object_key
from maar.api.podgroup import PodGroup
from maar.operator.job.group import CreateGroup, DeleteGroup, GroupWrite, PatchGroup, is_foreign
from maar.operator.job.members import Member, Presence
from maar.operator.job.obstacles import ObstacleError, as_obstacle, is_owned, name_clash
from maar.operator.job.tracker import Tracker
from maar.runtime.client import Client, path_of
from maar.runtime.errors import ApiError, ConflictError, NotFoundError
from maar.runtime.logs import Logger

log = Logger(__name__)

T = TypeVar("T")

_POD_WRITES_IN_ALL = 32
_POD_WRITES_A_JOB = 16
_GROUP_ERROR = "PodGroupError"
_POD_ERROR = "FailedCreate"


class Writer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._pod_writes = asyncio.Semaphore(_POD_WRITES_IN_ALL)

    async def write_status(self, job: Job, status: JobStatus, tracker: Tracker) -> Job | None:
        """The Job as it now is, or None if the plan was made from an old one."""
        identity = {"name", "namespace", "uid", "resource_version"}
        body = {
            "metadata": job.metadata.model_dump(include=identity),
            "status": status.model_dump(mode="json", exclude_defaults=True),
        }
        try:
            reply = await self._client.replace(kinds.JOB, body, subresource="status")
        except (ConflictError, NotFoundError):
            await self.is_current(job, tracker)
            return None
        version = {"resource_version": reply["metadata"]["resourceVersion"]}
        metadata = job.metadata.model_copy(update=version)
        written = job.model_copy(update={"metadata": metadata, "status": status})
        tracker.job.saw(written)
        return written

    async def is_current(self, job: Job, tracker: Tracker) -> bool:
        """Reads the Job live: the cache may not know yet that it was changed or deleted."""
        live = await self._client.get(kinds.JOB, job.key)
        if live is None or live["metadata"]["uid"] != job.metadata.uid:
            tracker.job.deleted(job.metadata.uid)
            return False
        if live["metadata"]["resourceVersion"] != job.metadata.resource_version:
            tracker.job.saw(Job.model_validate(live))
            return False
        return True

    async def write_group(self, job: Job, write: GroupWrite, tracker: Tracker) -> None:
        match write:
            case CreateGroup(body):
                with as_obstacle(_GROUP_ERROR, "create the PodGroup"):
                    tracker.group.saw(await self._create_group(job, body))
            case PatchGroup(group, patch):
                with as_obstacle(_GROUP_ERROR, "update the PodGroup"):
                    try:
                        reply = await self._client.patch(kinds.POD_GROUP, group.key, patch)
                    except NotFoundError:
                        tracker.group.deleted(group.metadata.uid)
                        raise
                tracker.group.saw(PodGroup.model_validate(reply))
            case DeleteGroup(group):
                await self._client.delete(kinds.POD_GROUP, group.key, uid=group.metadata.uid)
                tracker.group.deleted(group.metadata.uid)
            case _:
                assert_never(write)

    async def _create_group(self, job: Job, body: Object) -> PodGroup:
        try:
            return PodGroup.model_validate(await self._client.create(kinds.POD_GROUP, body))
        except ConflictError:
            if not (found := await self._client.get(kinds.POD_GROUP, key_of(body))):
                raise
        group = PodGroup.model_validate(found)
        name = group.metadata.name
        if is_foreign(group, job):
            raise name_clash(_GROUP_ERROR, kinds.POD_GROUP.name, name)
        if group.metadata.deletion_timestamp:
            message = f"The last attempt's PodGroup {name} has not gone yet: see its finalizers"
            raise ObstacleError(_GROUP_ERROR, message)
        return group

    async def delete_pods(self, job: Job, members: Sequence[Member], tracker: Tracker) -> None:
        async def delete(member: Member) -> None:
            key = object_key(job.metadata.namespace, member.name)
            await self._client.delete(kinds.POD, key, uid=member.uid)
            tracker.roster.deleted(member.uid)
            log.detail(4, "Deleted a pod", pod=key)

        await self._for_each(members, delete, lanes=_POD_WRITES_A_JOB)

    async def create_pods(
        self, job: Job, builder: PodBuilder, pods: Sequence[tuple[Task, int]], tracker: Tracker
    ) -> None:
        """What refuses one pod would refuse the rest of its task, but perhaps no other task."""
        refused: set[str] = set()

        async def create(pod: tuple[Task, int]) -> None:
            task, index = pod
            if task.name not in refused:
                with as_obstacle(_POD_ERROR, f"create pod {pod_name(job, task, index)}"):
                    try:
                        await self._create_pod(job, builder, task, index, tracker)
                    except ApiError:
                        refused.add(task.name)
                        raise

        # While something is in the way, one request at a time finds out whether it still is.
        await self._for_each(pods, create, lanes=1 if tracker.obstacle else _POD_WRITES_A_JOB)

    async def _create_pod(
        self, job: Job, builder: PodBuilder, task: Task, index: int, tracker: Tracker
    ) -> None:
        name, namespace = pod_name(job, task, index), job.metadata.namespace
        tracker.roster.expect(
            Member(
                name=name,
                task=task.name,
                index=index,
                version=job.status.version,
                retry=job.status.retry_count,
                presence=Presence.EXPECTED,
                created_at=time.time(),
            )
        )
        try:
            await self._post_pod(job, name, builder.build(task, index))
        except Exception:
            tracker.roster.stop_expecting(name)
            raise
        log.detail(4, "Created a pod", pod=object_key(namespace, name))

    async def _post_pod(self, job: Job, name: str, body: object) -> None:
        namespace = job.metadata.namespace
        try:
            await self._client.send("POST", path_of(kinds.POD, f"{namespace}/"), body)
        except ConflictError:
            existing = await self._client.get(kinds.POD, object_key(namespace, name))
            if existing is None:
                raise
            if not is_owned(existing, job):
                raise name_clash(_POD_ERROR, kinds.POD.name, name) from None

    async def _for_each(
        self, items: Sequence[T], write: Callable[[T], Awaitable[None]], *, lanes: int
    ) -> None:
        """Tries every item, then raises the failure of the earliest."""
        waiting = enumerate(items)
        failures: dict[int, Exception] = {}

        async def lane() -> None:
            for position, item in waiting:
                try:
                    async with self._pod_writes:
                        await write(item)
                except (ApiError, ObstacleError) as error:
                    failures[position] = error

        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(lanes, len(items))):
                tasks.create_task(lane())
        if failures:
            raise failures[min(failures)]
