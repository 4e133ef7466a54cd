"""`maar scheduler`."""

from typing import Annotated

import typer

from maar.api.keys import SCHEDULER_NAME
from maar.cli import options
from maar.cli.goflags import GoFlags
from maar.kube.garbage_collection import tune_for_component

app = typer.Typer()

_OVERRIDDEN = "The SchedulerConfig overrides it."


class _VolcanoFlags(GoFlags):
    """Volcano's flags that tune what Maar does not have. Those that change results are refused."""

    IDLE_SWITCHES = ("--logtostderr", "--cache-dumper", "--enable-pprof")
    IDLE_OPTIONS = (
        "--schedule-period",
        "--resync-period",
        "--resource-sync-timeout",
        "--node-worker-threads",
        "--gate-removal-worker-num",
        "--minimum-feasible-nodes",
        "--minimum-percentage-nodes-to-find",
        "--percentage-nodes-to-find",
        "--cache-dump-dir",
    )


@app.command(cls=_VolcanoFlags)
def scheduler(
    kubeconfig: options.Kubeconfig = None,
    scheduler_conf: options.SchedulerConf = None,
    config: options.Config = None,
    scheduler_names: options.SchedulerNames = None,
    preemption: options.Preemption = None,
    allow_urls: options.AllowUrls = None,
    plugins_dir: options.PluginsDir = None,
    leader_elect: options.LeaderElect = False,
    lease_namespace: Annotated[
        str,
        typer.Option(
            "--leader-elect-resource-namespace",
            "--lock-object-namespace",
            metavar="NAMESPACE",
            help="The Lease's namespace.",
        ),
    ] = "kube-system",
    lease_name: Annotated[
        str, typer.Option("--leader-elect-resource-name", metavar="NAME", help="The Lease's name.")
    ] = "maar-scheduler",
    lease_duration: options.LeaseDuration = None,
    renew_deadline: options.RenewDeadline = None,
    retry_period: options.RetryPeriod = None,
    kube_api_qps: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help=f"API requests a second (10000). {_OVERRIDDEN}"),
    ] = None,
    kube_api_burst: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help=f"API requests at once (10000). {_OVERRIDDEN}"),
    ] = None,
    healthz_address: options.HealthzAddress = "",
    bind_address: options.BindAddress = "",
    enable_healthz: Annotated[
        bool, typer.Option("--enable-healthz", help="As --bind-address=0.0.0.0.")
    ] = False,
    enable_metrics: options.EnableMetrics = False,
    listen_address: options.ListenAddress = options.SCHEDULER_METRICS_ADDRESS,
    verbosity: options.Verbosity = None,
    logging_format: options.LoggingFormat = None,
    exit_with_stdin: Annotated[bool, typer.Option("--exit-with-stdin", hidden=True)] = False,
) -> None:
    """Run the scheduler alone. It needs only the CRDs and an open Queue."""
    tune_for_component()
    from maar.kube.process import run_until_signalled
    from maar.scheduler.main import Options, run

    flags = {
        "verbosity": verbosity,
        "logFormat": logging_format,
        "kubeApiQps": kube_api_qps,
        "kubeApiBurst": kube_api_burst,
        "preemption": preemption,
    }
    timing = (lease_duration, renew_deadline, retry_period)
    host = bind_address or ("0.0.0.0" if enable_healthz else "")
    given = Options(
        kubeconfig=kubeconfig,
        scheduler_conf=options.settings_file(scheduler_conf, config),
        scheduler_names=scheduler_names or [SCHEDULER_NAME],
        flags=flags,
        plugins_dir=plugins_dir,
        allow_urls=allow_urls or [],
        election=options.election(lease_namespace, lease_name, *timing) if leader_elect else None,
        healthz_address=options.served_on(healthz_address, host),
        metrics_address=options.served_on(listen_address, bind_address) if enable_metrics else "",
        exit_with_stdin=exit_with_stdin,
    )
    run_until_signalled(run(given))
