"""`make demo`: two GPU gangs take turns on a local cluster."""

import shlex
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.live import Live

from examples.demo.board import Board
from maar.api import kinds
from maar.api.keys import JOB_NAME, SIMULATED_RUN_TIME
from maar.api.schedulerconfig import CONFIG_NAME
from maar.local.cluster import LocalCluster
from maar.local.errors import LocalClusterError
from maar.local.signals import interrupted_by_signals
from maar.local.tools import install_tools

_PATIENCE_SECONDS = 60

console = Console(highlight=False)


class Demo:
    def __init__(self, cluster: LocalCluster, board: Board) -> None:
        self._cluster = cluster
        self._board = board

    def play(self) -> None:
        rows = self._board.rows

        say("The cluster has 4 nodes of 4 GPUs each. The gang pretrain takes 12 of the 16.")
        self._kubectl("apply -f examples/demo/queues.yaml -f examples/demo/pretrain.yaml")
        self._watch("pretrain to run", lambda: rows["pretrain"].phase == "Running")

        say(
            "The gang finetune needs 8. Half of it would fit, so all of it waits. report passes it."
        )
        self._kubectl("apply -f examples/demo/finetune.yaml -f examples/demo/report.yaml")
        self._watch(
            "finetune's reason and report's end",
            lambda: rows["finetune"].waiting_for and rows["report"].phase == "Completed",
        )

        say("Settings change while the scheduler runs, with no restart.")
        self._kubectl(
            """patch schedulerconfig default --type merge -p '{"spec":{"verbosity":5}}'"""
        )
        self._watch("the new verbosity", lambda: self._verbosity() == 5)
        self._kubectl("get schedulerconfig")

        say("Cut pretrain's simulated run short. When it ends, finetune starts whole.")
        self._kubectl(f"annotate pods -l {JOB_NAME}=pretrain --overwrite {SIMULATED_RUN_TIME}=10s")
        self._watch("the end", lambda: all(row.phase == "Completed" for row in rows.values()))

        say("Every Job is Completed.")
        self._kubectl("get vcjob")

    def _kubectl(self, arguments: str) -> None:
        console.out(f"$ kubectl {arguments}", style="dim")
        console.out(self._cluster.kube.kubectl(*shlex.split(arguments)).rstrip())

    def _watch(self, what: str, condition: Callable[[], object]) -> None:
        def has_happened() -> object:
            self._board.refresh()
            return condition()

        self._cluster.children.wait_for(what, has_happened, seconds=_PATIENCE_SECONDS)

    def _verbosity(self) -> object:
        config = self._cluster.kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME) or {}
        return config.get("status", {}).get("effective", {}).get("verbosity", {}).get("value")


def say(text: str) -> None:
    console.out(f"\n{text}", style="bold")


@interrupted_by_signals()
def main() -> None:
    began = time.monotonic()
    directory = Path(tempfile.mkdtemp(prefix="maar-demo-"))
    try:
        with (
            LocalCluster(directory, install_tools(console.out), nodes=4, report=console.out) as up,
            Live(console=console, auto_refresh=False) as live,
        ):
            Demo(up, Board(up.kube, console, live)).play()
    except LocalClusterError as error:
        raise SystemExit(f"Error: {error}\nThe logs are kept in {directory}") from error
    except KeyboardInterrupt:
        shutil.rmtree(directory)
        raise SystemExit("Interrupted. The cluster is stopped and deleted.") from None
    shutil.rmtree(directory)
    say(f"Done in {time.monotonic() - began:.0f} s. The cluster is stopped and deleted.")
    console.out("For one to keep: .venv/bin/maar up")


if __name__ == "__main__":
    main()
