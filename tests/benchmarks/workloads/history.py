"""A month's usage from SQLite, with many attempts stored and with none."""

import random
import statistics
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass

from maar.api.history import HistoryQuerySpec, Outcome
from maar.api.times import format_time
from maar.history import reports, store
from maar.history.attempts import SeenGang
from maar.history.database import Database, sqlite_url
from maar.history.observations import SeenOwner, SeenPod
from maar.history.records import End, Submission
from maar.local.cluster import HISTORY, LocalCluster
from tests.support.objects import GPU

_MONTH = 30 * 86400
_USERS, _NAMESPACES, _QUEUES = 200, 50, 20
_BATCH = 5000
_REPEATS = 9


def fill(database, attempts, now):
    """Through the recorder's own writes. All end within the month. Returns their GPU-hours."""
    chance, gpu_seconds = random.Random(0), 0
    for first in range(0, attempts, _BATCH):
        gangs = []
        for index in range(first, min(first + _BATCH, attempts)):
            user, gpus = chance.randrange(_USERS), chance.choice((1, 1, 2, 4, 8))
            key, queue = f"team-{user % _NAMESPACES}/job-{index}", f"queue-{user % _QUEUES}"
            start = now - _MONTH + 86400 + index * (_MONTH - 2 * 86400) // attempts
            end = End(at=start + chance.randint(60, 7200), outcome=Outcome.COMPLETED)
            gpu_seconds += gpus * (end.at - start)
            submission = Submission(name=f"job-{index}", submitter=f"user-{user}", created=start)
            pod = SeenPod(uid=key, gang=key, node="n", started=start, queue=queue, end=end)
            pod.resources = {GPU: gpus, "cpu": 4000 * gpus, "memory": gpus << 35}
            owner = SeenOwner(gang=key, submission=submission, queue=queue)
            gangs.append(SeenGang(key, owner, [pod]))
        store.record(database, gangs, now=now)
    return gpu_seconds / 3600


def median_ms(action):
    times = []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


@dataclass(frozen=True)
class History:
    attempts: int

    @property
    def title(self):
        return f"a month's usage over {self.attempts:,} attempts of {_USERS} users, on SQLite"

    def run(self, tools, directory, *, only=None, runs=1):
        if only not in (None, "Maar"):
            return
        with LocalCluster(
            directory, tools, nodes=0, values={HISTORY: {"enabled": True}}
        ) as cluster:
            file = cluster.state / "history.db"
            with closing(Database(sqlite_url(file))) as database:
                empty = self._measure(cluster, database, 0)
                cluster.children[HISTORY].stop()
                hours = fill(database, self.attempts, int(time.time()))
                cluster.children[HISTORY].start()
                cluster.wait_until_ready()
                print(f"  The database has {file.stat().st_size / 2**20:,.0f} MiB.")
                for _ in range(runs):
                    for name, ms in self._measure(cluster, database, hours).items():
                        ratio = f"{ms / empty[name]:.1f} times"
                        print(f"  {name}: {ms:.1f} ms, {ratio} the {empty[name]:.1f} ms when empty")

    def _measure(self, cluster, database, hours):
        now = int(time.time())
        spec = HistoryQuerySpec(report="Usage", since=format_time(now - _MONTH))
        rows = reports.answer(database, "", spec, now=now)["items"]
        assert abs(sum(row["resourceHours"][GPU] for row in rows) - hours) < 1e-3
        command = [sys.executable, "-m", "maar.cli", "usage", f"--kubeconfig={cluster.kubeconfig}"]
        return {
            "maar usage": median_ms(
                lambda: subprocess.run(command, check=True, capture_output=True)
            ),
            "Its query alone": median_ms(lambda: reports.answer(database, "", spec, now=now)),
        }


def race(scale):
    return History(attempts=round(1_000_000 * scale))
