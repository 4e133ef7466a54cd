"""Watches pods, Jobs and PodGroups, and writes what changed. Nothing else waits for it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from maar.api import kinds
from maar.api.history import Outcome
from maar.api.job import Job
from maar.api.podgroup import PodGroup
from maar.api.views import NodeView, PodView
from maar.history import store
from maar.history.attempts import SeenGang
from maar.history.database import Database, DatabaseError, chunks
from maar.history.observations import SeenOwner, SeenPod, end_of, seen_group, seen_job, seen_pod
from maar.history.records import End
from maar.kube.client import Client
from maar.kube.informer import Informer
from maar.kube.logs import Logger
from maar.kube.process import FatalError
from maar.kube.store import Index

log = Logger(__name__)

_BATCH_SECONDS = 0.1
_IDLE_SECONDS = 2
_SETTLE_SECONDS = 3
"""How far one watch may trail another."""
_REMEMBER_SECONDS = 3600
_RETENTION_PERIOD_SECONDS = 600
_GANGS_AT_ONCE = 500
_MOST_UNWRITTEN_GANGS = 200_000

_decode_pod = msgspec.json.Decoder(PodView).decode
_decode_node = msgspec.json.Decoder(NodeView).decode


@dataclass(slots=True)
class _Pod:
    seen: SeenPod
    if_gone: End
    """How it ended, if its object goes now."""


class Recorder:
    def __init__(
        self,
        client: Client,
        database: Database,
        *,
        scheduler_names: Collection[str],
        retention_seconds: float,
    ) -> None:
        self.caught_up = asyncio.Event()
        self._database = database
        self._scheduler_names = scheduler_names
        self._retention_seconds = retention_seconds
        self._nodes = Informer(
            client, kinds.NODE, lambda raw: tuple(_decode_node(raw).status.allocatable)
        )
        self._jobs = Informer(client, kinds.JOB, lambda raw: seen_job(Job.model_validate_json(raw)))
        self._groups = Informer(
            client, kinds.POD_GROUP, lambda raw: seen_group(PodGroup.model_validate_json(raw))
        )
        self._pods = Informer(client, kinds.POD, self._read_pod, fieldSelector="spec.nodeName!=")
        self._jobs_by_gang = Index(self._jobs.store, key=lambda _: "", groups=lambda j: [j.gang])
        self._jobs.store.subscribe(self._on_owner)
        self._groups.store.subscribe(self._on_owner)
        self._pods.store.subscribe(self._on_pod)
        self._unwritten: defaultdict[str, dict[str, SeenPod]] = defaultdict(dict)
        """By gang and UID."""
        self._deleted: dict[tuple[str, bool], tuple[float, SeenOwner]] = {}
        """Owners that pods may outlast, oldest first, by gang and whether they are Jobs."""
        self._settling: dict[str, float] = {}
        """By gang whose owner has ended, when it is settled."""
        self._gaps: list[tuple[int, int]] = []
        self._unwatched_until = 0
        self._changed = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (self._nodes, self._jobs, self._groups):
                tasks.create_task(informer.run())
            for informer in (self._nodes, self._jobs, self._groups):
                await informer.store.synced.wait()
            tasks.create_task(self._pods.run())
            await self._pods.store.synced.wait()
            await self._catch_up()
            self.caught_up.set()
            log.info("Recording history", database=self._database.kind)
            tasks.create_task(self._keep_dropping())
            try:
                await self._keep_writing()
            finally:
                with suppress(DatabaseError):
                    await self._write()

    def _read_pod(self, raw: bytes) -> _Pod | None:
        view = _decode_pod(raw)
        seen = seen_pod(
            view,
            now=int(time.time()),
            scheduler_names=self._scheduler_names,
            offered_by=lambda node: self._nodes.store.get(node) or (),
        )
        return _Pod(seen, seen.end or end_of(view, at=0)) if seen else None

    def _on_pod(self, old: _Pod | None, new: _Pod | None) -> None:
        if old and new and not old.seen.end:
            new.seen.ran_until(self._pods.heard_at if self._pods.is_listing else time.time())
        if new and (not old or old.seen != new.seen):
            self._note(new.seen)
        elif old and not new and not old.seen.end:
            if self._pods.is_listing:
                end = End(at=int(self._pods.heard_at), outcome=Outcome.UNKNOWN)
            else:
                end = msgspec.structs.replace(old.if_gone, at=int(time.time()))
            self._note(replace(old.seen, end=end))

    def _note(self, pod: SeenPod) -> None:
        known = self._unwritten[pod.gang].get(pod.uid)
        # A pod that failed and was then deleted would seem only deleted.
        if not (known and known.end):
            self._unwritten[pod.gang][pod.uid] = pod
        self._changed.set()

    def _on_owner(self, old: SeenOwner | None, new: SeenOwner | None) -> None:
        if old and not new:
            end = old.end or End(at=int(time.time()), outcome=Outcome.DELETED)
            # A Job's PodGroup comes and goes with its restarts, and the Job tells of the end.
            is_jobs = not old.is_job and self._job_of(old.gang)
            new = old if is_jobs else replace(old, end=end)
            self._deleted.pop((old.gang, old.is_job), None)
            self._deleted[old.gang, old.is_job] = time.monotonic(), new
        if new and (new.end or "Restarting" in new.entered) and new != old:
            self._unwritten.setdefault(new.gang, {})
            self._settling[new.gang] = time.monotonic() + _SETTLE_SECONDS
            self._changed.set()

    def _job_of(self, gang: str) -> SeenOwner | None:
        return self._jobs_by_gang[gang].get("") or self._deleted.get((gang, True), (0, None))[1]

    def _owner_of(self, gang: str) -> SeenOwner | None:
        group = self._groups.store.get(gang) or self._deleted.get((gang, False), (0, None))[1]
        return self._job_of(gang) or group

    async def _catch_up(self) -> None:
        """Pods that the database has as running, and the cluster has not, went unseen."""
        try:
            running, seen_until = await asyncio.to_thread(store.running_pods, self._database)
            for uid, gang in running.items():
                gone = SeenPod(uid=uid, gang=gang, end=End(at=0, outcome=Outcome.UNKNOWN))
                self._unwritten[gang].setdefault(uid, gone).ran_until(seen_until or 0)
            self._unwatched_until = int(self._pods.listed_at)
            if seen_until is not None:
                self._gaps.append((seen_until, max(self._unwatched_until, seen_until + 1)))
            await self._write()
        except DatabaseError as error:
            raise FatalError(f"cannot use the history's database: {error}") from None

    def _notice_new_list(self) -> None:
        """The watch of pods could not be resumed."""
        if not self._pods.is_listing and int(self._pods.listed_at) > self._unwatched_until:
            self._unwatched_until = int(self._pods.listed_at)
            self._gaps.append((int(self._pods.unheard_since), self._unwatched_until))
            for job in self._jobs.store.objects.values():
                self._on_owner(None, job)

    async def _keep_writing(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_SECONDS):
                    await self._changed.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            self._changed.clear()
            try:
                await self._write()
            except DatabaseError as error:
                if len(self._unwritten) > _MOST_UNWRITTEN_GANGS:
                    raise FatalError(f"too much history is unwritten: {error}") from None
                log.warning("Cannot write history; will retry", error=error)
                await asyncio.sleep(_IDLE_SECONDS)

    async def _write(self) -> None:
        self._notice_new_list()
        seen_until, gaps, clock = int(self._pods.current_at), self._gaps[:], time.monotonic()
        settled = {gang for gang, due in self._settling.items() if due <= clock}
        for gang in settled:
            del self._settling[gang]
            self._unwritten.setdefault(gang, {})
        for keys in chunks(list(filter(self._is_ready, self._unwritten)), _GANGS_AT_ONCE):
            gangs = [self._seen(key) for key in keys]
            try:
                await self._record(gangs)
            except BaseException:
                self._put_back(gangs)
                raise
        await asyncio.to_thread(store.mark_seen, self._database, seen_until, gaps)
        del self._gaps[: len(gaps)]
        while self._deleted:
            key, (deleted, _) = next(iter(self._deleted.items()))
            if deleted > clock - _REMEMBER_SECONDS:
                break
            del self._deleted[key]

    async def _record(self, gangs: list[SeenGang]) -> None:
        now = int(time.time())
        try:
            await asyncio.to_thread(store.record, self._database, gangs, now=now)
        except DatabaseError:
            raise
        except Exception:
            # One bad object must not end the history for everyone.
            if len(gangs) == 1:
                log.exception("Failed to record a gang", gang=gangs[0].key)
                self._gaps.append((now, now + 1))
            else:
                for gang in gangs:
                    await self._record([gang])

    def _is_ready(self, gang: str) -> bool:
        """A pod may be seen before its owner, which says whose it is."""
        if self._owner_of(gang) or not self.caught_up.is_set():
            return True
        due = time.time() - _SETTLE_SECONDS
        return any(pod.started <= due for pod in self._unwritten[gang].values())

    def _seen(self, gang: str) -> SeenGang:
        return SeenGang(
            gang,
            self._owner_of(gang),
            list(self._unwritten.pop(gang).values()),
            is_settled=gang not in self._settling,
            unwatched_until=self._unwatched_until,
        )

    def _put_back(self, gangs: list[SeenGang]) -> None:
        for gang in gangs:
            pods = self._unwritten[gang.key]
            pods |= {pod.uid: pod for pod in gang.pods if pod.end or pod.uid not in pods}

    async def _keep_dropping(self) -> None:
        while self._retention_seconds:
            before = int(time.time() - self._retention_seconds)
            try:
                while await asyncio.to_thread(store.drop_some, self._database, before=before):
                    await asyncio.sleep(_BATCH_SECONDS)
            except DatabaseError as error:
                log.warning("Cannot drop old history; will retry", error=error)
            await asyncio.sleep(min(_RETENTION_PERIOD_SECONDS, self._retention_seconds))
