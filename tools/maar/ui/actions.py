"""What a page can change. Each takes the steps of the command of its name."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.schedulerconfig import CONFIG_NAME
from maar.config.file import SettingsError, read_settings
from maar.frontend import job_actions
from maar.frontend.requests import NotDoneError, require
from maar.frontend.whatif_text import preview_lines
from maar.kube.client import JSON_PATCH, Client, path_of
from maar.kube.errors import RefusedError
from maar.kube.logs import Logger
from maar.snapshot.reading import read_snapshot
from maar.ui.parts.settings import revision_of
from maar.ui.reader import Reader
from maar.ui.request import BadRequestError, Request
from maar.ui.watches import Watches

log = Logger(__name__)

_Change = Callable[[Client, Object, str], Awaitable[str]]


async def _change_job(change: _Change, watches: Watches, request: Request) -> Object:
    body = await require(watches.client, kinds.JOB, request.key)
    subject = f'Job "{request["name"]}"'
    if body["metadata"]["uid"] != request["uid"]:
        raise BadRequestError(f"{subject} is not the one that was shown: another has its name now")
    try:
        return {"message": f"{subject} {await change(watches.client, body, request['namespace'])}."}
    except NotDoneError as error:
        raise BadRequestError(f"{subject} {error}") from None


async def _retry(client: Client, body: Object, namespace: str) -> str:
    outcome, _ = await job_actions.retry_job(client, body, "", log.warning)
    return outcome


async def _preview(watches: Watches, request: Request) -> Object:
    """It also asks the API server whether it would take the change."""
    spec, refusal = _spec_in(request), ""

    async def replay(reader: Reader) -> Object:
        from maar.simulate.preview import preview

        snapshot = await read_snapshot(reader, request.scheduler_names)
        return preview(snapshot, spec, now=time.time(), plugins_dir=request.plugins_dir)

    found = await Reader(watches).apart(replay)
    try:
        await _replace_spec(watches.client, spec, request["revision"], dryRun="All")
    except RefusedError as error:
        refusal = str(error)
    return {"lines": list(preview_lines(found)), "refusal": refusal}


async def _apply(watches: Watches, request: Request) -> Object:
    await _replace_spec(watches.client, _spec_in(request), request["revision"])
    return {"message": "The settings are saved."}


def _spec_in(request: Request) -> Object:
    try:
        return read_settings(request["text"].encode()) if request["text"].strip() else {}
    except SettingsError as error:
        raise BadRequestError("\n".join(map(str, error.faults))) from None


async def _replace_spec(client: Client, spec: Object, revision: str, **query: str) -> None:
    config = await require(client, kinds.SCHEDULER_CONFIG, CONFIG_NAME)
    if revision_of(config) != revision:
        raise BadRequestError(
            "The settings were changed while you edited them. Copy your text, and start again."
        )
    tests = [
        {"op": "test", "path": f"/metadata/{name}", "value": config["metadata"][name]}
        for name in ("uid", "generation")
    ]
    patch = [*tests, {"op": "add", "path": "/spec", "value": spec}]
    path = path_of(kinds.SCHEDULER_CONFIG, CONFIG_NAME)
    await client.send("PATCH", path, patch, content_type=JSON_PATCH, query=query)


ACTIONS: dict[str, Callable[[Watches, Request], Awaitable[Object]]] = {
    "suspend": partial(_change_job, job_actions.suspend_job),
    "resume": partial(_change_job, job_actions.resume_job),
    "retry": partial(_change_job, _retry),
    "delete": partial(_change_job, job_actions.delete_job),
    "preview": _preview,
    "apply": _apply,
}
