"""The flags that the operator, the scheduler and the webhook share, under Volcano's names."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from maar.cli.periods import seconds_in
from maar.kube.election import Election

SCHEDULER_METRICS_ADDRESS = ":8080"
OPERATOR_METRICS_ADDRESS = ":8081"
_HEALTHZ_PORT = 11251


def duration_option(flag: str, meaning: str) -> Any:
    return typer.Option(flag, parser=seconds_in, metavar="DURATION", help=meaning)


def _allowed(urls: list[str] | None) -> list[str] | None:
    if urls:
        from maar.kube.allowlist import AllowListClient, ExternalCallError

        try:
            AllowListClient(urls)
        except ExternalCallError as error:
            raise typer.BadParameter(str(error)) from None
    return urls


def _host_and_port(address: str) -> str:
    _, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
        raise typer.BadParameter(f"write HOST:PORT or :PORT, like :8080, not {address[:64]!r}")
    return address


def _address(flag: str, meaning: str) -> Any:
    return typer.Option(flag, callback=_host_and_port, metavar="HOST:PORT", help=meaning)


def _take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """A KubeSchedulerConfiguration holds flags too. Those on the command line win."""
    if path is None:
        return None
    from maar.config.file import LARGEST_FILE_BYTES, SettingsError, import_settings

    with path.open("rb") as file:
        content = file.read(LARGEST_FILE_BYTES + 1)
    try:
        flags = import_settings(content).flags
    except SettingsError as error:
        # The last good settings would not say which cluster, name and Lease are meant.
        raise typer.BadParameter(str(error)) from None
    context.default_map = {
        option.name: [flags[flag]] if option.multiple else flags[flag]
        for option in context.command.params
        for flag in option.opts
        if flag in flags and option.name
    }
    return path


def election(namespace: str, name: str, *seconds: float | None) -> Election:
    """`seconds` are the lease duration, the renew deadline and the retry period, where given."""
    fields = ("duration_seconds", "renew_deadline_seconds", "retry_seconds")
    given = {key: value for key, value in zip(fields, seconds, strict=True) if value is not None}
    try:
        return Election(namespace, name, **given)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def settings_file(scheduler_conf: Path | None, config: Path | None) -> Path | None:
    if scheduler_conf and config:
        raise typer.BadParameter("--config and --scheduler-conf each name the settings; keep one")
    return scheduler_conf or config


def served_on(address: str, bind_address: str) -> str:
    """--bind-address gives the host that an address leaves out. Alone, it means the probes."""
    host, _, port = (address or f":{_HEALTHZ_PORT}").rpartition(":")
    return f"{bind_address}:{port}" if bind_address and not host else address


Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        exists=True,
        dir_okay=False,
        help="By default $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount.",
    ),
]
Verbosity = Annotated[
    int | None,
    typer.Option("-v", "--v", min=0, help="How much to log (2). The SchedulerConfig overrides it."),
]
LoggingFormat = Annotated[
    Literal["text", "json"] | None,
    typer.Option("--logging-format", help="text by default. The SchedulerConfig overrides it."),
]
HealthzAddress = Annotated[
    str,
    typer.Option("--healthz-address", metavar="HOST:PORT", help="Serve /healthz and /readyz here."),
]
SchedulerNames = Annotated[
    list[str] | None,
    typer.Option("--scheduler-name", help="A schedulerName to answer to (volcano). Repeatable."),
]
SchedulerConf = Annotated[
    Path | None,
    typer.Option("--scheduler-conf", help="A file in the format of volcano-scheduler.conf."),
]
Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        exists=True,
        dir_okay=False,
        is_eager=True,
        callback=_take_defaults,
        help="A KubeSchedulerConfiguration, for settings and for the flags that are not given.",
    ),
]
AllowUrls = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-url",
        metavar="URL",
        callback=_allowed,
        help="The settings may name this URL and those below it (none). Repeatable. "
        "file:///FOLDER allows the TLS files in a folder.",
    ),
]
PluginsDir = Annotated[
    Path | None,
    typer.Option(
        "--plugins-dir",
        exists=True,
        file_okay=False,
        help="A folder of plugins: NAME.py is python/NAME in the settings.",
    ),
]
Preemption = Annotated[
    bool | None,
    typer.Option(
        "--preemption/--no-preemption",
        help="Preempt and reclaim by whole gangs (off). The SchedulerConfig overrides it.",
    ),
]
BindAddress = Annotated[
    str,
    typer.Option(
        "--bind-address",
        metavar="IP",
        help=f"The host, if --healthz-address has none. Alone, it serves on port {_HEALTHZ_PORT}.",
    ),
]
EnableMetrics = Annotated[
    bool, typer.Option("--enable-metrics/--no-enable-metrics", help="Serve Prometheus metrics.")
]
ListenAddress = Annotated[str, _address("--listen-address", "Serve /metrics here.")]
SchedulerListenAddress = Annotated[
    str, _address("--scheduler-listen-address", "The scheduler's --listen-address.")
]
LeaderElect = Annotated[
    bool, typer.Option("--leader-elect/--no-leader-elect", help="Act only while holding a Lease.")
]
LeaseDuration = Annotated[
    float | None,
    duration_option("--leader-elect-lease-duration", "The longest wait for a silent leader (15s)."),
]
RenewDeadline = Annotated[
    float | None,
    duration_option(
        "--leader-elect-renew-deadline", "A leader that cannot renew then exits (10s)."
    ),
]
RetryPeriod = Annotated[
    float | None,
    duration_option("--leader-elect-retry-period", "How often the leader renews (2s)."),
]
