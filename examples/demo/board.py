"""Shows the demo's Jobs: as a live table on a terminal, and elsewhere as a line for each change."""

import time
from collections import Counter
from dataclasses import dataclass

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from maar.api import kinds
from maar.api.kinds import Object
from maar.local.kube import Kube

_GPU = "nvidia.com/gpu"
_NAMESPACE = "default"
_COLOURS = ("cyan", "magenta", "blue")
_PHASE_STYLES = {"Pending": "yellow", "Running": "green", "Completed": "dim"}


@dataclass(frozen=True, slots=True)
class Row:
    queue: str
    phase: str
    placed: int
    replicas: int
    waiting_for: str


class Board:
    def __init__(self, kube: Kube, console: Console, live: Live) -> None:
        self.rows: dict[str, Row] = {}
        self._kube = kube
        self._console = console
        self._live = live
        self._nodes = kube.list(kinds.NODE)
        self._began = time.monotonic()

    def refresh(self) -> None:
        jobs, groups, pods = (
            self._kube.list(kind, _NAMESPACE) for kind in (kinds.JOB, kinds.POD_GROUP, kinds.POD)
        )
        placed = [pod for pod in pods if pod["spec"].get("nodeName")]
        counts = Counter(map(_job_of, placed))
        reasons = {_job_of(group): _reason_of(group) for group in groups}
        for job in sorted(jobs, key=lambda job: job["metadata"]["creationTimestamp"]):
            name = job["metadata"]["name"]
            row = Row(
                queue=job["spec"]["queue"],
                phase=job.get("status", {}).get("state", {}).get("phase", "Pending"),
                placed=counts[name],
                replicas=sum(task["replicas"] for task in job["spec"]["tasks"]),
                waiting_for="" if counts[name] else reasons.get(name, ""),
            )
            if not self._console.is_interactive and row != self.rows.get(name):
                self._print_change(name, row)
            self.rows[name] = row
        if self._console.is_interactive:
            self._live.update(Group("", self._table(), "", self._gpus(placed)), refresh=True)

    def _print_change(self, name: str, row: Row) -> None:
        self._console.out(
            f"  {time.monotonic() - self._began:5.1f} s  {name:9} {row.phase:10}"
            f" {row.placed}/{row.replicas} pods placed  {row.waiting_for}".rstrip()
        )

    def _table(self) -> Table:
        fixed = [Column(title, no_wrap=True) for title in ("JOB", "QUEUE", "PHASE", "PLACED")]
        table = Table(*fixed, "WHY IT WAITS", box=None)
        for name, row in self.rows.items():
            table.add_row(
                Text(name, self._colour_of(name)),
                Text(row.queue),
                Text(row.phase, _PHASE_STYLES.get(row.phase, "red")),
                f"{row.placed}/{row.replicas}",
                Text(row.waiting_for),
            )
        return table

    def _gpus(self, placed: list[Object]) -> Text:
        line = Text(" GPUs")
        for node in self._nodes:
            name = node["metadata"]["name"]
            slots = [
                ("■", self._colour_of(_job_of(pod)))
                for pod in placed
                if pod["spec"]["nodeName"] == name and pod["status"]["phase"] != "Succeeded"
                for _ in range(_gpus_of(pod))
            ]
            idle = int(node["status"]["allocatable"][_GPU]) - len(slots)
            line += Text.assemble(f"   {name} ", *slots, ("□" * idle, "dim"))
        return line

    def _colour_of(self, job: str) -> str:
        return dict(zip(self.rows, _COLOURS, strict=False)).get(job, "")


def _job_of(child: Object) -> str:
    return str(child["metadata"]["ownerReferences"][0]["name"])


def _gpus_of(pod: Object) -> int:
    return int(pod["spec"]["containers"][0]["resources"]["requests"].get(_GPU, 0))


def _reason_of(group: Object) -> str:
    for condition in group.get("status", {}).get("conditions", ()):
        if (condition["type"], condition["status"]) == ("Unschedulable", "True"):
            return str(condition["message"])
    return ""
