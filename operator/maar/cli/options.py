"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        exists=True,
        dir_okay=False,
        help="By default $KUBECONFIG, the pod's ServiceAccount, or ~/.kube/config.",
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
Preemption = Annotated[
    bool | None,
    typer.Option(
        "--preemption/--no-preemption",
        help="Preempt and reclaim by whole gangs (off). The SchedulerConfig overrides it.",
    ),
]
