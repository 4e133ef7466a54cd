"""Starts a cluster's owner in the background, and follows it until the cluster is ready."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from maar.local.errors import LocalClusterError
from maar.local.hardware import Hardware
from maar.local.signals import interrupted_by_signals, signals_deferred


@interrupted_by_signals()
def start_detached(
    directory: Path,
    *,
    nodes: int,
    autoscale: int,
    hardware: Hardware,
    demo: bool = False,
    report: Callable[[str], object],
) -> None:
    """If the start fails or is interrupted, nothing is left running."""
    directory.mkdir(parents=True, exist_ok=True)
    log_path = directory / "up.log"
    command = [sys.executable, "-P", "-m", "maar.local.owner", str(directory)]
    with ExitStack() as undo:
        with log_path.open("ab") as log, signals_deferred():
            owner = subprocess.Popen(
                [*command, str(nodes), str(autoscale), hardware.to_argument(), str(int(demo))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
            undo.callback(owner.wait)
            undo.callback(owner.terminate)
        assert owner.stdout
        if not _becomes_ready(owner.stdout, report):
            raise LocalClusterError(f"the cluster stopped before it was ready. See {log_path}")
        undo.pop_all()


def _becomes_ready(messages: Iterable[bytes], report: Callable[[str], object]) -> bool:
    for line in messages:
        match json.loads(line):
            case {"step": step}:
                report(step)
            case {"error": error}:
                raise LocalClusterError(error)
            case {"ready": True}:
                return True
    return False
