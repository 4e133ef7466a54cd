"""`maar cronjob list`, `jobflow list` and `jobtemplate list`."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import typer

from maar.api import kinds
from maar.api.kinds import Kind, Object
from maar.api.times import parse_time
from maar.cli.connection import AllNamespaces, Context, Kubeconfig, Namespace, Selector, run
from maar.cli.output import NoHeaders, Output, print_list, print_table
from maar.frontend import job_rows
from maar.frontend.text import NONE, age, span

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()


def cron_job_row(body: Object) -> Object:
    spec, status = body.get("spec", {}), body.get("status", {})
    return {
        "SCHEDULE": spec.get("schedule", ""),
        "TIMEZONE": spec.get("timeZone") or "UTC",
        "SUSPENDED": bool(spec.get("suspend")),
        "ACTIVE": len(status.get("active") or ()),
        "LAST": age(status.get("lastScheduleTime")),
        "NEXT": _next_run(body),
        "QUEUE": job_rows.queue_of(spec.get("jobTemplate", {})),
        **_ending(body, status),
    }


def _next_run(body: Object) -> str:
    from maar.jobs.workflows.schedule import parse_schedule, parse_zone

    spec, now = body.get("spec", {}), int(time.time())
    since = body.get("status", {}).get("lastScheduleTime") or body["metadata"]["creationTimestamp"]
    try:
        schedule = parse_schedule(spec.get("schedule", ""), parse_zone(spec.get("timeZone")))
    except ValueError:
        return NONE
    due = schedule.next_after(now, origin=int(parse_time(since)))
    return NONE if spec.get("suspend") else span(due - now)


def flow_row(body: Object) -> Object:
    status = body.get("status", {})
    count = {
        each: len(status.get(f"{each}Jobs") or ()) for each in ("completed", "running", "failed")
    }
    return {
        "STATUS": job_rows.phase_of(body),
        "COMPLETED": f"{count['completed']}/{len(body.get('spec', {}).get('flows', ()))}",
        "RUNNING": count["running"],
        "FAILED": count["failed"],
        **_ending(body, job_rows.state_of(body)),
    }


def template_row(body: Object) -> Object:
    return {
        "QUEUE": job_rows.queue_of(body),
        "PODS": job_rows.size_of(body),
        "GPUS": job_rows.gpus_of(body),
        "JOBS": len(body.get("status", {}).get("jobDependsOnList") or ()),
        "AGE": age(body["metadata"].get("creationTimestamp")),
    }


def _ending(body: Object, state: Object) -> Object:
    return {
        "SUBMITTER": job_rows.submitter_of(body) or NONE,
        "AGE": age(body["metadata"].get("creationTimestamp")),
        "REASON": state.get("message") or state.get("reason") or "",
    }


def _add_listing(kind: Kind, row: Callable[[Object], Object], meaning: str) -> None:
    group = typer.Typer(help=f"List {kind.name}s.", no_args_is_help=True)
    app.add_typer(group, name=kind.name.lower())

    @group.command("list", help=f"List {kind.name}s, with {meaning}.")
    def list_(
        namespace: Namespace = "",
        everywhere: AllNamespaces = False,
        selector: Selector = "",
        output: Output = None,
        no_headers: NoHeaders = False,
        kubeconfig: Kubeconfig = None,
        context: Context = "",
    ) -> None:
        async def show(client: "Client", namespace: str) -> None:
            found = await client.list(kind, "" if everywhere else namespace, labelSelector=selector)
            if output in ("json", "yaml"):
                print_list(found, output)
                return
            fields = ("namespace", "name") if everywhere else ("name",)
            rows = [{f.upper(): each["metadata"][f] for f in fields} | row(each) for each in found]
            where = "" if everywhere else f' in namespace "{namespace}"'
            print_table(rows, headers=not no_headers, if_empty=f"No {kind.plural} found{where}.")

        run(show, kubeconfig, context, namespace)


_add_listing(kinds.CRON_JOB, cron_job_row, "when each last ran and runs next")
_add_listing(kinds.JOB_FLOW, flow_row, "how far each has come")
_add_listing(kinds.JOB_TEMPLATE, template_row, "what each asks for")
