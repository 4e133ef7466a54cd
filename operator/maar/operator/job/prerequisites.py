"""Makes and removes what a Job's pods need beside them: claims, and its plugins' objects."""

import asyncio
import hashlib

from maar.api import kinds
from maar.api.children.plugins import PluginObject, plugin_objects
from maar.api.job import Job, JobVolume
from maar.api.kinds import object_key
from maar.operator.job.obstacles import ObstacleError, as_obstacle, is_owned, name_clash
from maar.runtime.client import JSON_PATCH, Client

_CLAIM_ERROR = "PVCError"
_PLUGIN_ERROR = "PluginError"


async def name_claims(client: Client, job: Job) -> Job | None:
    """Writes a name into each volume that asks for a claim. Returns the Job if that changed it."""
    changes = [
        {
            "op": "add",
            "path": f"/spec/volumes/{position}/volumeClaimName",
            "value": _claim_name(job, position),
        }
        for position, volume in enumerate(job.spec.volumes)
        if not volume.volume_claim_name
    ]
    if not changes:
        return None
    same_job = {"op": "test", "path": "/metadata/uid", "value": job.metadata.uid}
    with as_obstacle(_CLAIM_ERROR, "name the Job's claims"):
        reply = await client.patch(kinds.JOB, job.key, [same_job, *changes], type=JSON_PATCH)
    return Job.model_validate(reply)


async def provide(client: Client, job: Job) -> None:
    for volume in job.spec.volumes:
        with as_obstacle(_CLAIM_ERROR, f"provide claim {volume.volume_claim_name}"):
            await _provide_claim(client, job, volume)
    for wanted in plugin_objects(job):
        with as_obstacle(_PLUGIN_ERROR, f"provide {wanted.kind.name} {wanted.name}"):
            await _provide_object(client, job, wanted)


async def remove_plugin_objects(client: Client, job: Job) -> None:
    """Claims hold results, and stay until the Job is deleted."""
    for each in plugin_objects(job):
        key = object_key(job.metadata.namespace, each.name)
        if (existing := await client.get(each.kind, key)) and is_owned(existing, job):
            await client.delete(each.kind, key, uid=existing["metadata"]["uid"])


def _claim_name(job: Job, position: int) -> str:
    digest = hashlib.sha256(f"{job.metadata.uid}/{position}".encode()).hexdigest()
    return f"{job.metadata.name}-pvc-{digest[:12]}"


async def _provide_claim(client: Client, job: Job, volume: JobVolume) -> None:
    namespace, name = job.metadata.namespace, volume.volume_claim_name
    if await client.get(kinds.VOLUME_CLAIM, object_key(namespace, name)):
        return
    if volume.volume_claim is None:
        raise ObstacleError(_CLAIM_ERROR, f"PersistentVolumeClaim {name} does not exist: create it")
    metadata = {"name": name, "namespace": namespace, "ownerReferences": [job.as_controller()]}
    await client.create(kinds.VOLUME_CLAIM, {"metadata": metadata, "spec": volume.volume_claim})


async def _provide_object(client: Client, job: Job, wanted: PluginObject) -> None:
    key = object_key(job.metadata.namespace, wanted.name)
    existing = await client.get(wanted.kind, key)
    if existing is None:
        await client.create(wanted.kind, await asyncio.to_thread(wanted.build))
    elif not is_owned(existing, job):
        raise name_clash(_PLUGIN_ERROR, wanted.kind.name, wanted.name)
    elif patch := wanted.refresh(existing):
        unchanged = {"resourceVersion": existing["metadata"]["resourceVersion"]}
        await client.patch(wanted.kind, key, patch | {"metadata": unchanged})
