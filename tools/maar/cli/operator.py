"""`maar operator`."""

import sys
from typing import Annotated

import typer

from maar.api.keys import SCHEDULER_NAME
from maar.cli import options
from maar.cli.goflags import GoFlags
from maar.kube.garbage_collection import tune_for_component

app = typer.Typer()


@app.command(cls=GoFlags)
def operator(
    namespace: Annotated[str, typer.Option(help="The namespace that holds the Leases.")],
    kubeconfig: options.Kubeconfig = None,
    leader_elect: options.LeaderElect = True,
    lease_namespace: Annotated[
        str,
        typer.Option(
            "--leader-elect-resource-namespace",
            metavar="NAMESPACE",
            help="The namespace of the Leases, if not --namespace.",
        ),
    ] = "",
    lease_name: Annotated[
        str,
        typer.Option(
            "--leader-elect-resource-name",
            metavar="NAME",
            help="Name the Leases NAME-operator and NAME-scheduler.",
        ),
    ] = "maar",
    lease_duration: options.LeaseDuration = None,
    renew_deadline: options.RenewDeadline = None,
    retry_period: options.RetryPeriod = None,
    healthz_address: options.HealthzAddress = "",
    bind_address: options.BindAddress = "",
    enable_metrics: options.EnableMetrics = False,
    listen_address: options.ListenAddress = options.OPERATOR_METRICS_ADDRESS,
    scheduler_listen_address: options.SchedulerListenAddress = options.SCHEDULER_METRICS_ADDRESS,
    verbosity: options.Verbosity = None,
    logging_format: options.LoggingFormat = None,
    scheduler_conf: options.SchedulerConf = None,
    config: options.Config = None,
    scheduler_names: options.SchedulerNames = None,
    preemption: options.Preemption = None,
    allow_urls: options.AllowUrls = None,
    plugins_dir: options.PluginsDir = None,
    apply_crds: Annotated[
        bool, typer.Option(help="Install and upgrade the CRDs. Turn it off to keep Volcano's.")
    ] = True,
    controller_configmap: Annotated[
        str,
        typer.Option(
            metavar="[NAMESPACE/]NAME",
            help="The ConfigMap whose volcano-controller.conf says how to discover HyperNodes.",
        ),
    ] = "",
) -> None:
    """Run the controllers, and the scheduler as a subprocess."""
    tune_for_component()
    from maar.kube.logs import DEFAULT_VERBOSITY, configure_logging
    from maar.operator.kopf_import import import_kopf
    from maar.operator.supervisor import Supervisor

    configure_logging(
        verbosity=DEFAULT_VERBOSITY if verbosity is None else verbosity,
        log_format=logging_format or "text",
    )
    if controller_configmap and "/" not in controller_configmap:
        controller_configmap = f"{namespace}/{controller_configmap}"
    timing = (lease_duration, renew_deadline, retry_period)
    election = options.election(lease_namespace or namespace, f"{lease_name}-operator", *timing)
    own_metrics, scheduler_metrics = (
        options.served_on(address, bind_address) if enable_metrics else ""
        for address in (listen_address, scheduler_listen_address)
    )
    passed_on = [
        ("--leader-elect", leader_elect),
        ("--leader-elect-resource-namespace", election.namespace),
        ("--leader-elect-resource-name", f"{lease_name}-scheduler"),
        ("--leader-elect-lease-duration", f"{election.duration_seconds:f}s"),
        ("--leader-elect-renew-deadline", f"{election.renew_deadline_seconds:f}s"),
        ("--leader-elect-retry-period", f"{election.retry_seconds:f}s"),
        ("--kubeconfig", kubeconfig),
        ("--enable-metrics", enable_metrics or None),
        ("--listen-address", scheduler_metrics or None),
        ("--v", verbosity),
        ("--logging-format", logging_format),
        ("--scheduler-conf", options.settings_file(scheduler_conf, config)),
        ("--plugins-dir", plugins_dir),
        ("--preemption", preemption),
        *(("--scheduler-name", name) for name in scheduler_names or ()),
        *(("--allow-url", url) for url in allow_urls or ()),
    ]
    # -P keeps the working directory off the import path: a folder there may be named `maar`.
    command = [sys.executable, "-P", "-m", "maar.cli", "scheduler", "--exit-with-stdin"]
    command += [f"{flag}={value}" for flag, value in passed_on if value is not None]

    # The scheduler starts before these imports, which take most of either start-up.
    with Supervisor(command) as scheduler:
        import_kopf()
        from maar.kube.process import run_until_signalled
        from maar.operator.main import Flags, run_operator

        flags = Flags(
            kubeconfig=kubeconfig,
            election=election if leader_elect else None,
            healthz_address=options.served_on(healthz_address, bind_address),
            metrics_address=own_metrics,
            verbosity=verbosity,
            logging_format=logging_format,
            scheduler_names=frozenset(scheduler_names or [SCHEDULER_NAME]),
            apply_crds=apply_crds,
            controller_config_map=controller_configmap,
        )
        run_until_signalled(run_operator(flags, scheduler))
