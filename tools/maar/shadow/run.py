"""Follows the cluster until it is told to stop, and keeps the files up to date."""

import asyncio
import json
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, key_of
from maar.kube.client import Client
from maar.shadow.page import page_of
from maar.shadow.replay import compared, replayed
from maar.shadow.sections import progress_line
from maar.shadow.settings import Settings, cluster_settings
from maar.shadow.shadow import WORKLOAD_FILE, Shadow
from maar.shadow.starts import verdict_on
from maar.shadow.watching import Watch, readable_kinds, why_unreachable
from maar.snapshot.omissions import Omission

JSON_FILE = "report.json"
PAGE_FILE = "report.html"
FILES = (JSON_FILE, PAGE_FILE, WORKLOAD_FILE)

_KUBE_SCHEDULER = "default-scheduler"
_SAVE_INTERVALS = 3
_PAUSE_PER_WORK = 9
"""Each of the recurring steps takes at most a tenth of the time, however large the cluster."""


class StoppedError(Exception):
    """A signal came before the work was done."""


@dataclass(frozen=True, slots=True)
class Options:
    directory: Path
    seconds: float | None
    interval: float
    settings: Settings | None
    scheduler_names: list[str]
    plugins_dir: Path | None


class Run:
    def __init__(self, client: Client, options: Options, say: Callable[[str], object]) -> None:
        self._client = client
        self._options = options
        self._say = say
        self._stop = asyncio.Event()
        self._shadow: Shadow | None = None
        self._early: dict[str, str | None] = {}
        """The health of each watch, until there is a Shadow to tell."""

    async def report(self) -> Object:
        """Raises StoppedError if it is stopped before it has read the cluster."""
        options = self._options
        with self._client.writing_only_while(lambda: False):
            found = await readable_kinds(self._client)
            settings = options.settings or await cluster_settings(self._client)
            for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # Under nohup, SIGHUP stays ignored.
                if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:
                    asyncio.get_running_loop().add_signal_handler(each, self._stop.set)
            options.directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=options.directory) as journal:
                shadow = await self._follow(found, settings, journal)
                self._stop.clear()
                self._save(shadow)
        self._say("Replaying the period under Maar. Press Ctrl-C to skip that.")
        report = shadow.report(await asyncio.to_thread(self._replay, shadow))
        self._save_report(report)
        return report

    async def _follow(self, found: list[Kind], settings: Settings, journal: IO[bytes]) -> Shadow:
        watches = {
            kind: Watch(self._client, kind, partial(self._on_health, kind.group_resource))
            for kind in found
        }
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each.run()) for each in watches.values()]
            while not self._stop.is_set() and not all(
                each.store.synced.is_set() for each in watches.values()
            ):
                await asyncio.sleep(0.05)
            if not self._stop.is_set():
                shadow = self._shadow = self._begin(watches, settings, journal)
                steps = (self._keep_ticking, self._keep_comparing, self._keep_saving)
                tasks += (group.create_task(step(shadow)) for step in steps)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stop.wait(), self._options.seconds)
                shadow.tick(time.time())
            for task in tasks:
                task.cancel()
        if self._shadow is None:
            raise StoppedError
        return self._shadow

    def _begin(self, watches: dict[Kind, Watch], settings: Settings, journal: IO[bytes]) -> Shadow:
        usual = keys.SCHEDULER_NAME if kinds.POD_GROUP in watches else _KUBE_SCHEDULER
        names = self._options.scheduler_names or [usual]
        shadow = Shadow(
            {kind: each.store.objects for kind, each in watches.items()},
            settings,
            names,
            # A snapshot's time is in whole seconds.
            start=int(time.time()),
            interval=self._options.interval,
            journal=journal,
        )
        for kind, watch in watches.items():
            shadow.on_health(
                kind.group_resource, self._early.get(kind.group_resource), shadow.start
            )
            watch.follow(partial(_put, shadow, kind))
        self._say(f"Following {', '.join(names)}, and simulating Maar with {settings.source}.")
        self._say(f"The report is kept up to date in {self._options.directory}. Ctrl-C ends it.")
        return shadow

    def _on_health(self, what: str, why: str | None) -> None:
        if (shadow := self._shadow) is None:
            self._early[what] = why
            return
        was_behind = shadow.is_behind
        shadow.on_health(what, why, time.time())
        if shadow.is_behind != was_behind:
            self._say(f"A gap begins: {why}" if why else "The gap is over.")

    async def _keep_ticking(self, shadow: Shadow) -> None:
        while True:
            began = time.monotonic()
            shadow.tick(time.time())
            await _pause(began, min(1, shadow.interval / 2))

    async def _keep_comparing(self, shadow: Shadow) -> None:
        while True:
            self._on_health("the API server", await why_unreachable(self._client))
            began, verdict = time.monotonic(), None
            shadow.tick(time.time())
            at, waiting = shadow.now, list(shadow.cluster.waiting())
            if waiting and not shadow.is_behind:
                plugins = self._options.plugins_dir
                try:
                    verdict = await asyncio.to_thread(verdict_on, shadow.snapshot(), at, plugins)
                except Exception as error:
                    shadow.leave_out([Omission("the comparisons that failed", repr(error))])
            shadow.on_verdict(verdict, waiting, at)
            await _pause(began, shadow.interval)

    async def _keep_saving(self, shadow: Shadow) -> None:
        said = ""
        while True:
            began = time.monotonic()
            if (line := progress_line(self._save(shadow))) != said:
                self._say(said := line)
            await _pause(began, _SAVE_INTERVALS * shadow.interval)

    def _save(self, shadow: Shadow) -> Object:
        if shadow.is_recording:
            with self._saving(), _replacing(self._options.directory / WORKLOAD_FILE) as file:
                shadow.write_workload(file)
        self._save_report(report := shadow.report())
        return report

    def _save_report(self, report: Object) -> None:
        texts = {JSON_FILE: json.dumps(report, indent=2), PAGE_FILE: page_of(report)}
        for name, text in texts.items():
            with self._saving(), _replacing(self._options.directory / name) as file:
                file.write(text.encode(errors="replace"))

    @contextmanager
    def _saving(self) -> Iterator[None]:
        """A full disk must not cost what is in memory."""
        try:
            yield
        except OSError as error:
            self._say(f"Cannot save in {self._options.directory}: {error.strerror}")

    def _replay(self, shadow: Shadow) -> Object | None:
        def check(_: float) -> None:
            if self._stop.is_set():
                raise StoppedError

        try:
            recording = replayed(
                self._options.directory / WORKLOAD_FILE,
                shadow.recorded_until - shadow.start,
                settings=shadow.settings.spec,
                scheduler_names=shadow.cluster.scheduler_names,
                plugins_dir=self._options.plugins_dir,
                progress=check,
            )
        except StoppedError:
            return None
        except Exception as error:
            # What was observed is worth reporting without it.
            shadow.leave_out([Omission("the replay", str(error) or repr(error))])
            return None
        shadow.leave_out(recording.left_out)
        return compared(recording, shadow.workload, shadow.recorded_until, margin=shadow.interval)


def _put(shadow: Shadow, kind: Kind, old: Object | None, new: Object | None) -> None:
    shadow.put(kind, key_of(new or old or {}), old, new, time.time())


async def _pause(began: float, period: float) -> None:
    spent = time.monotonic() - began
    await asyncio.sleep(max(period - spent, spent * _PAUSE_PER_WORK))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A kill at any moment leaves the old file or the new one."""
    draft = path.with_name(f".{path.name}.tmp")
    with draft.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
