"""One Job, as `maar job view` and `maar explain` have it."""

from contextlib import suppress

from maar.api import keys, kinds
from maar.api.kinds import Object
from maar.api.times import parse_time
from maar.explain.reading import read_and_explain
from maar.explain.text import aside_of, details_of, place_text
from maar.frontend import job_rows
from maar.frontend.job_attempts import attempt_rows
from maar.frontend.job_devices import device_rows
from maar.frontend.job_pods import Selection, failure_in, has_log, list_pods, statuses_of
from maar.frontend.job_text import last_seen
from maar.frontend.job_topology import domain_rows, partition_rows
from maar.frontend.requests import require
from maar.kube.client import Client
from maar.kube.errors import ForbiddenError
from maar.ui.parts.jobs import row_of
from maar.ui.request import Request

_MOST_PODS = 200
_MOST_EVENTS = 30


async def job(client: Client, request: Request) -> Object:
    """`pods` and `events` are None for a user who may not list them."""
    body = await require(client, kinds.JOB, request.key)
    metadata, group, pods, events = body["metadata"], None, None, None
    with suppress(ForbiddenError):
        group = await client.get(kinds.POD_GROUP, job_rows.group_key(body))
    with suppress(ForbiddenError):
        pods = [_pod(each) for _, each in Selection().ranked(body, await list_pods(client, body))]
    with suppress(ForbiddenError):
        about = f"involvedObject.uid={metadata['uid']}"
        found = await client.list(kinds.EVENT, metadata["namespace"], fieldSelector=about)
        events = [_event(each) for each in sorted(found, key=last_seen)[::-1][:_MOST_EVENTS]]
    tables = {
        "Attempts": attempt_rows(body),
        "Domains": domain_rows(group),
        "Partitions": (await partition_rows(client, body))[:_MOST_PODS],
        "Devices": (await device_rows(client, body))[:_MOST_PODS],
    }
    return row_of(body, group) | {
        "priority": body.get("spec", {}).get("priorityClassName", ""),
        "timeLimit": metadata.get("annotations", {}).get(keys.TIME_LIMIT, ""),
        "tables": {title: rows for title, rows in tables.items() if rows},
        "pods": pods and pods[:_MOST_PODS],
        "morePods": len((pods or [])[_MOST_PODS:]),
        "events": events,
    }


async def explanation(client: Client, request: Request) -> Object:
    body = await require(client, kinds.JOB, request.key)
    answer = await read_and_explain(client, kinds.JOB, body, request.scheduler_names)
    return answer.document() | {
        "waits": answer.waits,
        "placeText": place_text(answer.place) if answer.place else "",
        "asides": list(map(aside_of, answer.suggestions)),
        "details": [section for section in details_of(answer) if section],
    }


def _pod(pod: Object) -> Object:
    status, statuses = pod.get("status", {}), statuses_of(pod)
    failure = next(filter(None, map(failure_in, statuses)), {})
    waits = (each.get("state", {}).get("waiting", {}).get("reason") for each in statuses)
    cause = status.get("reason") or failure.get("reason") or next(filter(None, waits), "")
    default = Selection().container_in(pod)
    names = dict.fromkeys([default, *(each["name"] for each in statuses)])
    return {
        "name": pod["metadata"]["name"],
        "uid": pod["metadata"]["uid"],
        "phase": "Terminating" if "deletionTimestamp" in pod["metadata"] else status.get("phase"),
        "node": pod["spec"].get("nodeName", ""),
        "cause": cause,
        "exitCode": failure.get("exitCode"),
        "restarts": sum(each.get("restartCount", 0) for each in statuses),
        "logs": [name for name in names if has_log(pod, name)],
    }


def _event(event: Object) -> Object:
    told = {name: event.get(name, "") for name in ("type", "reason", "message")}
    return told | {"at": parse_time(last_seen(event)), "count": event.get("count") or 1}
