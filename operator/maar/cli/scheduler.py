"""`maar scheduler`."""

from typing import Annotated

import typer

from maar.cli import options
from maar.cli.goflags import GoFlags

app = typer.Typer()

_OVERRIDDEN = "The SchedulerConfig overrides it."


@app.command(cls=GoFlags)
def scheduler(
    kubeconfig: options.Kubeconfig = None,
    scheduler_conf: options.SchedulerConf = None,
    scheduler_names: options.SchedulerNames = None,
    preemption: options.Preemption = None,
    leader_elect: Annotated[
        bool, typer.Option(help="Schedule only while holding a Lease.")
    ] = False,
    leader_elect_resource_namespace: Annotated[
        str, typer.Option(metavar="NAMESPACE", help="The Lease's namespace.")
    ] = "kube-system",
    leader_elect_resource_name: Annotated[
        str, typer.Option(metavar="NAME", help="The Lease's name.")
    ] = "maar-scheduler",
    kube_api_qps: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help=f"API requests a second (10000). {_OVERRIDDEN}"),
    ] = None,
    kube_api_burst: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help=f"API requests at once (10000). {_OVERRIDDEN}"),
    ] = None,
    healthz_address: options.HealthzAddress = "",
    verbosity: options.Verbosity = None,
    logging_format: options.LoggingFormat = None,
    exit_with_stdin: Annotated[bool, typer.Option("--exit-with-stdin", hidden=True)] = False,
) -> None:
    """Run the scheduler alone. It needs only the CRDs and an open Queue."""
    from maar.api.keys import SCHEDULER_NAME
    from maar.runtime.process import run_until_signalled
    from maar.scheduler.main import Options, run

    flags = {
        "verbosity": verbosity,
        "logFormat": logging_format,
        "kubeApiQps": kube_api_qps,
        "kubeApiBurst": kube_api_burst,
        "preemption": preemption,
    }
    lease = (leader_elect_resource_namespace, leader_elect_resource_name)
    given = Options(
        kubeconfig=kubeconfig,
        scheduler_conf=scheduler_conf,
        scheduler_names=scheduler_names or [SCHEDULER_NAME],
        flags=flags,
        lease=lease if leader_elect else None,
        healthz_address=healthz_address,
        exit_with_stdin=exit_with_stdin,
    )
    run_until_signalled(run(given))
