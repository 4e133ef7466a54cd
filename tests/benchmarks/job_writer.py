"""A client that makes only the writes without which a Job's pods get no node, to show the API
server's limit: `job_writer KUBECONFIG NODES`.

It watches no pod and no PodGroup, and writes no Event, no counter and no Queue.
"""

import asyncio
import sys
import time
from itertools import cycle
from pathlib import Path

from maar.api import kinds
from maar.api.job import Job
from maar.api.kinds import key_of
from maar.jobs.pods import PodBuilder
from maar.kube.client import connect, path_of
from maar.kube.informer import Informer
from maar.kube.process import run_until_signalled
from maar.operator.job.planning.plan import Observed, plan
from maar.operator.job.planning.spec import CheckedSpec
from tests.benchmarks.scene import node_name
from tests.support.actions import bind

_JOBS_AT_ONCE = 4


async def start_job(client, job, nodes):
    """Its first status, its PodGroup, that group's admission, and each pod with its bind."""
    writes = plan(job, CheckedSpec.of(job), Observed(), time.time())
    metadata = job.metadata.model_dump(include={"name", "namespace", "resource_version"})
    status = writes.status.model_dump(mode="json", exclude_defaults=True)
    await client.replace(kinds.JOB, {"metadata": metadata, "status": status}, subresource="status")
    group = await client.create(kinds.POD_GROUP, writes.group.body)
    await client.patch(kinds.POD_GROUP, key_of(group), {"status": {"phase": "Inqueue"}})
    builder = PodBuilder(job, group_name=group["metadata"]["name"])
    pods = [builder.build(task, index) for task in job.spec.tasks for index in range(task.replicas)]
    path = path_of(kinds.POD, f"{job.metadata.namespace}/")
    await asyncio.gather(*(client.send("POST", path, pod) for pod in pods))
    await asyncio.gather(*(bind(client, key_of(pod), next(nodes)) for pod in pods))


async def start_jobs(kubeconfig, node_count):
    nodes, new_jobs = cycle(map(node_name, range(node_count))), asyncio.Queue()

    async def drain():
        while True:
            await start_job(client, await new_jobs.get(), nodes)

    async with connect(kubeconfig, agent="job-writer") as client:
        jobs = Informer(client, kinds.JOB, Job.model_validate_json)
        jobs.store.subscribe(lambda old, new: None if old else new_jobs.put_nowait(new))
        await asyncio.gather(jobs.run(), *(drain() for _ in range(_JOBS_AT_ONCE)))


if __name__ == "__main__":
    run_until_signalled(start_jobs(Path(sys.argv[1]), int(sys.argv[2])))
