"""Submitting, suspending, resuming, retrying and deleting a Job. Each says what came of it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from maar.api import keys, kinds
from maar.api.kinds import Object, key_of
from maar.frontend.job_copy import copy_of, retry_name
from maar.frontend.job_rows import ENDED, phase_of
from maar.frontend.requests import NotDoneError, create, send_command

if TYPE_CHECKING:
    from maar.kube.client import Client

_SUSPENDED = ("Aborting", "Aborted")
_ACTIVE = ("Pending", "Running", "Restarting")


async def suspend_job(client: "Client", body: Object, namespace: str) -> str:
    _check_not_ended(body, "suspended")
    # Sent even if it looks needless: an earlier Command may still be on its way.
    after = await send_command(client, kinds.JOB, body, "AbortJob", namespace)
    if phase_of(after) not in _SUSPENDED:
        raise NotDoneError(f"did not stay suspended: it is {phase_of(after)}")
    return "was already suspended" if phase_of(body) in _SUSPENDED else "suspended"


async def resume_job(client: "Client", body: Object, namespace: str) -> str:
    _check_not_ended(body, "resumed")
    await send_command(client, kinds.JOB, body, "ResumeJob", namespace)
    return "resumed" if phase_of(body) in _SUSPENDED else "was not suspended"


async def delete_job(client: "Client", body: Object, namespace: str) -> str:
    uid = body["metadata"]["uid"]
    await client.delete(kinds.JOB, key_of(body), uid=uid, propagationPolicy="Background")
    return "deleted"


def _check_not_ended(body: Object, participle: str) -> None:
    if phase_of(body) not in _ACTIVE + _SUSPENDED:
        raise NotDoneError(f"cannot be {participle}: it is {phase_of(body)}")


async def submit_job(client: "Client", body: Object, warn: Callable[[str], None]) -> Object:
    from maar.kube.errors import ConflictError

    try:
        return await create(client, kinds.JOB, body, warn)
    except ConflictError as error:
        name = body["metadata"]["name"]
        hint = f"choose another name, or run `maar job delete {name}` first"
        raise ConflictError(f'job "{name}" exists: {hint}', code=error.code) from None


async def retry_job(
    client: "Client", old: Object, new_name: str, warn: Callable[[str], None]
) -> tuple[str, Object]:
    """What was done, in words, and the Job that is to run."""
    if phase_of(old) not in ENDED:
        raise NotDoneError(f"cannot be retried: it is {phase_of(old)}, and has not ended")
    if phase_of(old) == "Aborted" and not new_name:
        namespace = old["metadata"]["namespace"]
        return "resumed", await send_command(client, kinds.JOB, old, "ResumeJob", namespace)
    job = await _submit_copy(client, old, new_name, warn)
    return f'retried as job "{job["metadata"]["name"]}"', job


async def _submit_copy(
    client: "Client", old: Object, name: str, warn: Callable[[str], None]
) -> Object:
    metadata, spec = old["metadata"], old.get("spec", {})
    if not name:
        jobs = await client.list(kinds.JOB, metadata["namespace"])
        taken = [each["metadata"]["name"] for each in jobs]
        name = retry_name(metadata["name"], taken, spec.get("tasks", ()))
    job = await submit_job(client, copy_of(old, name), warn)
    if keys.CREATED_BY_FLOW in metadata.get("annotations", {}):
        warn(f"its JobFlow does not follow the copy: to retry the flow, set {keys.RETRY} on it")
    if any("volumeClaim" in volume for volume in spec.get("volumes", ())):
        warn(f'the copy mounts the claims of job "{metadata["name"]}", which are deleted with that')
    return job
