"""Whether a pod has finished, for a pod that is plain JSON or still in the API server."""

from maar.api.kinds import Object

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""A field selector."""


def is_finished(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
