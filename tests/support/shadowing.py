"""A Shadow in virtual time, beside a scheduler that the test plays by hand."""

from collections import defaultdict
from io import BytesIO
from itertools import count

from maar.api import kinds
from maar.api.times import format_time
from maar.shadow.replay import compared, replayed
from maar.shadow.settings import Settings
from maar.shadow.shadow import Shadow
from maar.shadow.starts import verdict_on
from maar.snapshot.bodies import merged
from tests.support import objects

START = 1_000_000_000
INTERVAL = 10
PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


class Scene:
    """Nodes have 4 CPUs, and by default a pod takes all of them."""

    def __init__(self, nodes="ab"):
        self.now = START
        self.shadow = None
        self.objects = defaultdict(dict)
        self._versions = count()
        for name in nodes:
            self.create(kinds.NODE, objects.node(name))

    def follow(self, settings=None):
        self.shadow = Shadow(
            self.objects,
            Settings(spec=settings or {}),
            ["volcano"],
            start=START,
            interval=INTERVAL,
            journal=BytesIO(),
        )
        return self

    def create(self, kind, body):
        stored = {"uid": f"uid-{next(self._versions)}", "creationTimestamp": format_time(self.now)}
        return self._put(kind, kinds.key_of(body), merged(body, {"metadata": stored}))

    def patch(self, kind, key, patch):
        self._put(kind, key, merged(self.objects[kind][key], patch))

    def delete(self, kind, key):
        self._put(kind, key, None)

    def gang(self, name, size=1, *, on="", spec=None, **options):
        """Its first pods are bound to the nodes in `on`."""
        self.create(kinds.POD_GROUP, objects.pod_group(name, min_member=size, **spec or {}))
        for index in range(size):
            self.pod(f"{name}-{index}", group=name, **options)
        self.bind(name, on)

    def pod(self, name, **options):
        self.create(kinds.POD, objects.pod(name, **{"cpu": 4} | options))

    def job(self, name, size=1, **spec):
        """With the PodGroup that Volcano gives it, and no pods."""
        tasks = [objects.task("w", size, objects.template(cpu=4))]
        job = self.create(kinds.JOB, objects.job(name, tasks=tasks, **spec))
        owner = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "controller": True}
        owner |= {"name": name, "uid": job["metadata"]["uid"]}
        group = objects.pod_group(f"{name}-{owner['uid']}", min_member=size)
        self.create(kinds.POD_GROUP, merged(group, {"metadata": {"ownerReferences": [owner]}}))
        return group["metadata"]["name"]

    def bind(self, gang, nodes, *, first=0):
        for index, node in enumerate(nodes, first):
            running = {"spec": {"nodeName": node}, "status": {"phase": "Running"}}
            self.patch(kinds.POD, f"default/{gang}-{index}", running)

    def finish(self, *pods):
        for name in pods:
            self.patch(kinds.POD, f"default/{name}", {"status": {"phase": "Succeeded"}})

    def evict(self, name, *conditions):
        status = {"conditions": list(conditions or [PREEMPTED])}
        self.patch(kinds.POD, f"default/{name}", {"status": status})
        self.delete(kinds.POD, f"default/{name}")

    def wait(self, seconds):
        shadow = self.shadow
        for _ in range(seconds):
            if (self.now - START) % INTERVAL == 0:
                self._compare()
            self.now += 1
            shadow.tick(self.now)
        self._compare()

    def found(self, name):
        report = self.shadow.report()
        return (report["observed"] | report["simulated"])[name]

    def seconds(self, name):
        return {
            each["name"].partition("/")[2]: each["seconds"] for each in self.found(name)["items"]
        }

    def replay(self, directory):
        shadow, file = self.shadow, directory / "workload.json"
        with file.open("wb") as target:
            shadow.write_workload(target)
        self.recording = replayed(
            file,
            self.now - START,
            settings=shadow.settings.spec,
            scheduler_names=["volcano"],
            plugins_dir=None,
            progress=lambda _: None,
        )
        return compared(self.recording, shadow.workload, self.now, margin=INTERVAL)

    def _compare(self):
        waiting = list(self.shadow.cluster.waiting())
        verdict = verdict_on(self.shadow.snapshot(), self.now, None) if waiting else None
        self.shadow.on_verdict(verdict, waiting, self.now)

    def _put(self, kind, key, body):
        old = self.objects[kind].pop(key, None)
        if body:
            body = merged(body, {"metadata": {"resourceVersion": str(next(self._versions))}})
            self.objects[kind][key] = body
        if self.shadow:
            self.shadow.put(kind, key, old, body, self.now)
        return body
