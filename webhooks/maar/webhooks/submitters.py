"""Records who sent an object. The API server's name for them replaces any that they sent."""

from maar.api import keys, kinds
from maar.api.kinds import Object
from maar.webhooks.review import AdmissionResult, Request

# Whoever changes what these run, or when, answers for the Jobs from then on.
_AUTHORED = {kinds.CRON_JOB.name: ("jobTemplate", "schedule"), kinds.JOB_FLOW.name: ("flows",)}
_PATH = kinds.annotation_path(keys.SUBMITTER)


async def record_submitter(request: Request) -> AdmissionResult:
    return AdmissionResult(patch=submitter_patch(request))


def submitter_patch(request: Request) -> list[Object]:
    wanted = request.user_info.username or None
    if request.old_object and not _is_rewritten(request):
        wanted = _annotations(request.old_object).get(keys.SUBMITTER)
    sent = _annotations(request.body)
    if sent.get(keys.SUBMITTER) == wanted:
        return []
    if wanted is None:
        return [{"op": "remove", "path": _PATH}]
    if sent:
        return [{"op": "add", "path": _PATH, "value": wanted}]
    return [{"op": "add", "path": kinds.ANNOTATIONS_PATH, "value": {keys.SUBMITTER: wanted}}]


def _is_rewritten(request: Request) -> bool:
    old, new = ((each or {}).get("spec") for each in (request.old_object, request.object))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return any(old.get(field) != new.get(field) for field in _AUTHORED.get(request.kind.kind, ()))


def _annotations(body: Object) -> Object:
    return body.get("metadata", {}).get("annotations") or {}
