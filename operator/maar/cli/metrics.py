"""The flags that turn metrics on, under Volcano's names."""

from typing import Annotated, Any

import typer

from maar.cli.options import probe_address

SCHEDULER_ADDRESS = ":8080"
OPERATOR_ADDRESS = ":8081"


def served_on(address: str, bind_address: str, *, enabled: bool) -> str:
    """Empty when metrics are off. --bind-address gives the host that the address leaves out."""
    return probe_address(address, bind_address) if enabled else ""


def _checked(address: str) -> str:
    _, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
        raise typer.BadParameter(f"write HOST:PORT or :PORT, like :8080, not {address[:64]!r}")
    return address


def _address(flag: str, meaning: str) -> Any:
    return typer.Option(flag, callback=_checked, metavar="HOST:PORT", help=meaning)


Enable = Annotated[
    bool, typer.Option("--enable-metrics/--no-enable-metrics", help="Serve Prometheus metrics.")
]
ListenAddress = Annotated[str, _address("--listen-address", "Serve /metrics here.")]
SchedulerListenAddress = Annotated[
    str, _address("--scheduler-listen-address", "The scheduler's --listen-address.")
]
