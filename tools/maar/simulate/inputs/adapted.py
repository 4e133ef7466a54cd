"""The pods that the objects of other gang APIs describe."""

from collections.abc import Iterator

from maar.api.kinds import Kind, Object
from maar.operator.podgroup.adapters.base import Source
from maar.operator.podgroup.adapters.jobset import JOB_SET, JobSet
from maar.operator.podgroup.adapters.lws import LEADER_WORKER_SET, LeaderWorkerSet


def pods_of(source: Source) -> int:
    if isinstance(source, JobSet):
        return sum(
            max(job.replicas, 0) * max(job.completions, 1) for job in source.spec.replicated_jobs
        )
    if isinstance(source, LeaderWorkerSet):
        return source.spec.replicas * max(source.spec.leader_worker_template.size, 1)
    return 0


def templates_in(kind: Kind, body: Object) -> Iterator[tuple[str, Object]]:
    """Each with its path. The object's shape must have been checked."""
    spec = body.get("spec", {})
    if kind is JOB_SET:
        for position, job in enumerate(spec.get("replicatedJobs", ())):
            path = f"spec.replicatedJobs[{position}].template.spec.template"
            yield path, job["template"]["spec"]["template"]
    elif kind is LEADER_WORKER_SET:
        for name, template in spec["leaderWorkerTemplate"].items():
            if name in ("leaderTemplate", "workerTemplate"):
                yield f"spec.leaderWorkerTemplate.{name}", template
