"""What the controllers' caches say about Jobs and PodGroups, as metrics."""

from collections import Counter
from heapq import nlargest

from maar.api import keys
from maar.api.job import JobPhase
from maar.api.namespace_queue import queue_key
from maar.api.podgroup import GroupPhase, PodGroup
from maar.api.queue_lineage import lineage_of
from maar.api.views import PodView
from maar.kube.metrics import Family, Histogram, Page, exponential, moment_of
from maar.operator.caches import Caches, job_of

MOST_JOBS_WITH_SERIES = 1000

_GROUPS = {
    phase: Family(
        f"volcano_queue_pod_group_{phase.lower()}_count",
        f"The queue's own PodGroups that are {phase}.",
        ("queue_name",),
    )
    for phase in GroupPhase
}
_ENDED = {
    phase: Family(
        f"volcano_job_{phase.lower()}_phase_count",
        f"1 for a Job that is {phase}.",
        ("job_name", "queue_name"),
        "unknown",
    )
    for phase in (JobPhase.COMPLETED, JobPhase.FAILED)
}
_POD_CREATION = Family(
    "volcano_controller_job_to_pod_creation_latency_milliseconds",
    "From a Job's creation to that of each of its pods.",
    kind="histogram",
)


class ControllerMetrics:
    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        buckets = exponential(50, 60_000, 30)
        self._pod_creation = Histogram(buckets)
        caches.pods.subscribe(self._on_pod)
        # Subscribing replayed the pods that earlier leaders made and counted.
        self._pod_creation = Histogram(buckets)

    async def collect(self, page: Page) -> None:
        page.add(_POD_CREATION, self._pod_creation)
        await self._collect_groups(page)
        await self._collect_jobs(page)

    def _on_pod(self, old: PodView | None, new: PodView | None) -> None:
        if new and old is None and (owner := job_of(new)):
            key, uid = owner
            if (job := self._caches.jobs.get(key)) and job.metadata.uid == uid:
                submitted = moment_of(job.metadata.creation_timestamp)
                made = moment_of(new.metadata.creation_timestamp)
                self._pod_creation.observe((made - submitted) * 1000)

    async def _collect_groups(self, page: Page) -> None:
        counts: Counter[tuple[str, GroupPhase]] = Counter()
        async for groups in page.batches(self._caches.groups.objects.values()):
            counts.update(
                (self._queue_of(each), each.status.phase or GroupPhase.PENDING) for each in groups
            )
        async for names in page.batches(self._caches.queues.objects):
            for name in names:
                for phase, family in _GROUPS.items():
                    page.add(family, counts[name, phase], name)

    def _queue_of(self, group: PodGroup) -> str:
        """Its Queue, as in the scheduler's series, also if it names a NamespaceQueue."""
        caches, key = self._caches, queue_key(group.metadata.namespace, group.spec.queue)
        if own := caches.namespace_queues.get(key):
            above = lineage_of(own, caches.namespace_queues.get, caches.queues.get).queues
            return above[0].key if above else ""
        return key

    async def _collect_jobs(self, page: Page) -> None:
        ended: list[tuple[str, str, str, JobPhase]] = []
        async for jobs in page.batches(self._caches.jobs.objects.values()):
            for job in jobs:
                state = job.status.state
                if state.phase and state.phase in _ENDED:
                    queue = job.spec.queue or keys.DEFAULT_QUEUE
                    ended.append((state.last_transition_time or "", job.key, queue, state.phase))
            if len(ended) > 2 * MOST_JOBS_WITH_SERIES:
                ended = nlargest(MOST_JOBS_WITH_SERIES, ended)
        for _, key, queue, phase in nlargest(MOST_JOBS_WITH_SERIES, ended):
            page.add(_ENDED[phase], 1, key, queue)
