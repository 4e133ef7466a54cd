"""Makes a plan's writes, and notes in the Job's expectations what the caches do not show yet."""

import asyncio
import time
from collections.abc import Iterable, Sequence

from maar.api import kinds
from maar.api.job import Job, JobStatus, Task
from maar.api.kinds import Object, key_of, object_key
from maar.api.podgroup import PodGroup
from maar.jobs.pods import PodBuilder, pod_name
from maar.kube.client import Client, path_of
from maar.kube.errors import ApiError, ConflictError, NotFoundError
from maar.kube.logs import Logger
from maar.operator.fanout import try_each
from maar.operator.job import prerequisites
from maar.operator.job.expectations import Expectations
from maar.operator.job.obstacles import ObstacleError, as_obstacle, is_owned, name_clash
from maar.operator.job.planning.plan import Observed, Plan, Prerequisites
from maar.operator.job.planning.podgroup import CreateGroup, DeleteGroup, PatchGroup, is_foreign
from maar.operator.job.planning.pods import PENDING, RUNNING, Member, Presence

log = Logger(__name__)

_POD_WRITES_A_JOB = 16
_GROUP_ERROR = "PodGroupError"
_POD_ERROR = "FailedCreate"


class Writer:
    """For one pass over one Job. `pod_writes` bounds those of all Jobs together."""

    def __init__(
        self, client: Client, pod_writes: asyncio.Semaphore, job: Job, expected: Expectations
    ) -> None:
        self._client = client
        self._pod_writes = pod_writes
        self._job = job
        self._expected = expected
        self._is_new = job.status.state.phase is None

    async def write_status(self, status: JobStatus) -> bool:
        """False if the plan was made from an old Job."""
        job = self._job
        identity = {"name", "namespace", "uid", "resource_version"}
        body = {
            "metadata": job.metadata.model_dump(include=identity),
            "status": status.model_dump(mode="json", exclude_defaults=True),
        }
        try:
            reply = await self._client.replace(kinds.JOB, body, subresource="status")
        except (ConflictError, NotFoundError):
            await self.is_current()
            return False
        version = {"resource_version": reply["metadata"]["resourceVersion"]}
        metadata = job.metadata.model_copy(update=version)
        self._job = job.model_copy(update={"metadata": metadata, "status": status})
        self._expected.job.assume(self._job)
        return True

    async def is_current(self) -> bool:
        """Reads the Job live: the cache may not know yet that it was changed or deleted."""
        job = self._job
        live = await self._client.get(kinds.JOB, job.key)
        if live is None or live["metadata"]["uid"] != job.metadata.uid:
            self._expected.job.assume_deleted(job.metadata.uid)
            return False
        if live["metadata"]["resourceVersion"] != job.metadata.resource_version:
            self._expected.job.assume(Job.model_validate(live))
            return False
        return True

    async def remove(self, writes: Plan) -> None:
        job, expected = self._job, self._expected
        for command in writes.delete_commands:
            await self._client.delete(kinds.COMMAND, command.key, uid=command.metadata.uid)
        await try_each(writes.delete_pods, self._delete_pod, lanes=_POD_WRITES_A_JOB)
        if isinstance(writes.group, DeleteGroup):
            group = writes.group.group
            await self._client.delete(kinds.POD_GROUP, group.key, uid=group.metadata.uid)
            expected.group.assume_deleted(group.metadata.uid)
        if writes.prerequisites is Prerequisites.REMOVED:
            await expected.provider.remove_plugin_objects(self._client, job)
            expected.prerequisites = Prerequisites.REMOVED
        if writes.delete_job:
            uid = job.metadata.uid
            await self._client.delete(kinds.JOB, job.key, uid=uid, propagationPolicy="Foreground")
            expected.job.assume_deleted(uid)
            log.detail(2, "Deleted a Job whose time to live has passed", job=job.key)

    async def build(
        self, writes: Plan, observed: Observed, *, forwarded: bool, has_deadline: bool
    ) -> None:
        """Raises ObstacleError at the first step that fails."""
        job, expected, group, now = self._job, self._expected, observed.group, time.time()
        if self._doubts_prerequisites(writes, observed.members, now):
            if named := await prerequisites.name_claims(self._client, job):
                expected.job.assume(named)
                return
            expected.prerequisites = Prerequisites.UNKNOWN
            # Without the pods that this pass has just deleted.
            phases = {each.phase for each in expected.pods.members(now) if not each.departing}
            await expected.provider.provide(
                self._client,
                job,
                is_new=self._is_new,
                pods_run=RUNNING in phases,
                pods_wait=bool(writes.create_pods) or PENDING in phases,
            )
            expected.prerequisites = Prerequisites.READY
        match writes.group:
            case CreateGroup(body):
                with as_obstacle(_GROUP_ERROR, "create the PodGroup"):
                    expected.group.assume(await self._create_group(body))
            case PatchGroup(old, patch):
                with as_obstacle(_GROUP_ERROR, "update the PodGroup"):
                    expected.group.assume(await self._patch_group(old, patch))
        if writes.create_pods and group:
            builder = PodBuilder(
                job, group_name=group.metadata.name, forwarded=forwarded, has_deadline=has_deadline
            )
            expected.provider.pods_made_at = now
            await self._create_pods(builder, writes.create_pods)

    def _doubts_prerequisites(self, writes: Plan, members: Iterable[Member], now: float) -> bool:
        if writes.prerequisites is Prerequisites.READY:
            return True
        if writes.create_pods:
            return self._expected.prerequisites is Prerequisites.READY
        due = self._expected.next_check(self._job, members)
        return due is not None and due <= now

    async def _create_group(self, body: Object) -> PodGroup:
        try:
            return PodGroup.model_validate(await self._client.create(kinds.POD_GROUP, body))
        except ConflictError:
            if not (found := await self._client.get(kinds.POD_GROUP, key_of(body))):
                raise
        group = PodGroup.model_validate(found)
        name = group.metadata.name
        if is_foreign(group, self._job):
            raise name_clash(_GROUP_ERROR, kinds.POD_GROUP.name, name)
        if group.metadata.deletion_timestamp:
            message = f"The last attempt's PodGroup {name} has not gone yet: see its finalizers"
            raise ObstacleError(_GROUP_ERROR, message)
        return group

    async def _patch_group(self, group: PodGroup, patch: Object) -> PodGroup:
        try:
            reply = await self._client.patch(kinds.POD_GROUP, group.key, patch)
        except NotFoundError:
            self._expected.group.assume_deleted(group.metadata.uid)
            raise
        return PodGroup.model_validate(reply)

    async def _create_pods(self, builder: PodBuilder, pods: Sequence[tuple[Task, int]]) -> None:
        """What refuses one pod would refuse the rest of its task, but perhaps no other task."""
        refused: set[str] = set()

        async def create(pod: tuple[Task, int]) -> None:
            task, index = pod
            async with self._pod_writes:
                if task.name in refused:
                    return
                name = self._expect_pod(task, index)
                with as_obstacle(_POD_ERROR, f"create pod {name}"):
                    try:
                        await self._create_pod(name, builder.build(task, index))
                    except Exception as error:
                        self._expected.pods.stop_expecting(name)
                        if isinstance(error, ApiError):
                            refused.add(task.name)
                        raise

        # While something is in the way, one request at a time finds out whether it still is.
        await try_each(pods, create, lanes=1 if self._expected.obstacle else _POD_WRITES_A_JOB)

    def _expect_pod(self, task: Task, index: int) -> str:
        """Returns its name."""
        member = Member(
            name=pod_name(self._job, task, index),
            task=task.name,
            index=index,
            version=self._job.status.version,
            retry=self._job.status.retry_count,
            presence=Presence.EXPECTED,
            created_at=time.time(),
        )
        self._expected.pods.expect(member)
        return member.name

    async def _create_pod(self, name: str, body: Object) -> None:
        namespace = self._job.metadata.namespace
        key = object_key(namespace, name)
        try:
            # Unlike `create`, this does not decode the reply.
            await self._client.send("POST", path_of(kinds.POD, f"{namespace}/"), body)
        except ConflictError:
            existing = await self._client.get(kinds.POD, key)
            if existing is None:
                raise
            if not is_owned(existing, self._job):
                raise name_clash(_POD_ERROR, kinds.POD.name, name) from None
        log.detail(4, "Created a pod", pod=key)

    async def _delete_pod(self, member: Member) -> None:
        key = object_key(self._job.metadata.namespace, member.name)
        async with self._pod_writes:
            await self._client.delete(kinds.POD, key, uid=member.uid)
        self._expected.pods.assume_deleted(member.uid)
        log.detail(4, "Deleted a pod", pod=key)
