"""`maar up` and `maar down`."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from maar.local.errors import LocalClusterError
from maar.local.hardware import DEFAULT_HARDWARE, GpuMode, Hardware

app = typer.Typer()

Directory = Annotated[
    Path,
    typer.Option(
        "--dir", file_okay=False, resolve_path=True, help="Holds the kubeconfig and the logs."
    ),
]
_DEFAULT_DIRECTORY = Path(".maar")
_DEMO_NODES, _DEMO_SIZES = 56, range(16, 501)


@app.command()
def up(
    directory: Directory = _DEFAULT_DIRECTORY,
    nodes: Annotated[
        int | None,
        typer.Option(min=0, max=5000, help="How many nodes to simulate: 4, or 56 with --demo."),
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Keep racks of GPU nodes busy with five teams' Jobs.")
    ] = False,
    autoscale: Annotated[
        int,
        typer.Option(
            min=0, max=200, help="Also simulate a node group that grows from zero to this size."
        ),
    ] = 0,
    gpu_mode: Annotated[
        GpuMode,
        typer.Option(help="Offer GPUs as nvidia.com/gpu, as devices to claim, or as shared cards."),
    ] = DEFAULT_HARDWARE.gpu_mode,
    nodes_per_rack: Annotated[
        int | None, typer.Option(min=1, max=100, help="Lay the nodes out in racks of this size.")
    ] = None,
    racks_per_spine: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=50,
            help="How many racks share a spine.",
            show_default=str(DEFAULT_HARDWARE.racks_per_spine),
        ),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Return when it is ready, and leave it running.")
    ] = False,
) -> None:
    """Start a local cluster: a real control plane, Maar, and simulated nodes."""
    began = time.monotonic()
    if nodes is None:
        nodes = _DEMO_NODES if demo else 4
    if demo and (nodes not in _DEMO_SIZES or gpu_mode is not GpuMode.EXTENDED):
        sizes = f"{_DEMO_SIZES[0]} to {_DEMO_SIZES[-1]}"
        raise typer.BadParameter(
            f"it takes {sizes} nodes, with the default --gpu-mode", param_hint="--demo"
        )
    nodes_per_rack = nodes_per_rack or (7 if demo else None)
    if racks_per_spine and not nodes_per_rack:
        raise typer.BadParameter("also give --nodes-per-rack", param_hint="--racks-per-spine")
    hardware = Hardware(
        gpu_mode,
        gpus=8 if demo else DEFAULT_HARDWARE.gpus,
        nodes_per_rack=nodes_per_rack or 0,
        racks_per_spine=racks_per_spine or DEFAULT_HARDWARE.racks_per_spine,
    )

    def on_ready() -> None:
        typer.echo(f"Ready in {time.monotonic() - began:.1f} s, with {nodes} simulated nodes.")
        _print_usage(directory, detached=detach)

    with _plain_errors():
        if detach:
            from maar.local.detach import start_detached

            start_detached(
                directory,
                nodes=nodes,
                autoscale=autoscale,
                hardware=hardware,
                demo=demo,
                report=typer.echo,
            )
            on_ready()
        else:
            from maar.local.owner import own_cluster

            with suppress(KeyboardInterrupt):
                own_cluster(
                    directory,
                    nodes=nodes,
                    autoscale=autoscale,
                    hardware=hardware,
                    demo=demo,
                    report=typer.echo,
                    on_ready=on_ready,
                )
            typer.echo("Stopped.")


@app.command()
def down(directory: Directory = _DEFAULT_DIRECTORY) -> None:
    """Stop the local cluster. Its objects are gone, and its logs stay."""
    with _plain_errors():
        from maar.local.ownership import stop_owner

        stopped = stop_owner(directory)
    typer.echo("Stopped." if stopped else f"No cluster is running in {directory}.")


def _print_usage(directory: Path, *, detached: bool) -> None:
    from maar.local.ownership import down_command
    from maar.local.tools import install_tools

    typer.echo(
        "\nTo use it:\n"
        f"  export KUBECONFIG={shlex.quote(str(directory / 'kubeconfig'))}\n"
        f'  export PATH="$PATH"{os.pathsep}{shlex.quote(str(install_tools().bin))}\n'
        "  kubectl get nodes,queues\n"
        "Then `maar ui` shows it in a browser.\n\n"
        f"Logs are in {directory}\n"
        f"To stop it: {down_command(directory) if detached else 'Ctrl-C'}"
    )


@contextmanager
def _plain_errors() -> Iterator[None]:
    if not all(map(find_spec, ("psutil", "rattler"))):
        raise SystemExit(
            "Error: the local cluster needs Maar installed with its extra: maar[local]"
        )
    try:
        yield
    except (LocalClusterError, OSError) as error:
        raise SystemExit(f"Error: {error}") from error
