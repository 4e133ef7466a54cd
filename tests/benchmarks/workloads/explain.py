"""`maar explain` on a full cluster with a long line, from the command's start to its exit.

No scheduler runs, so every contestant reads the very same objects. `MAAR_RELEASE` may name the
checkout of another version, with its own `.venv`.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from maar.api import kinds
from maar.api.job import Job
from maar.api.times import format_time
from maar.jobs.pods import PodBuilder
from maar.operator.job.planning.plan import Observed, plan
from maar.operator.job.planning.spec import CheckedSpec
from tests.benchmarks.race import Race
from tests.benchmarks.scene import Scene, node_name
from tests.support import objects
from tests.support.actions import backdate_crds, create_open_queue

_QUEUES = ("research", "product", "analytics", "students")
_CAPPED = ("analytics", "students")
_SIZES = (1, 1, 2, 2, 4, 4, 8, 16)
_GPUS = (1, 1, 1, 1, 2, 2, 4, 8)
_MINUTES = (60, 600)
_WRITERS = 16


def fill(kube, *, nodes, waiting):
    """Every GPU is taken, and two queues are at their caps. Half of the line has its pods."""
    chance, used, running = random.Random(0), Counter(), []
    backdate_crds(kube)
    kube.create_all(
        kinds.NODE,
        (objects.node(node_name(n), cpu=64, memory="512Gi", gpu=8) for n in range(nodes)),
    )
    empty, open_slots = [node_name(n) for n in range(nodes)], {gpus: [] for gpus in _GPUS}
    for index in count():
        if not (empty or any(open_slots.values())):
            break
        queue, size, gpus = map(chance.choice, (_QUEUES, _SIZES, _GPUS))
        slots = open_slots[gpus]
        while empty and len(slots) < size:
            slots += [empty.pop()] * (8 // gpus)
        if hosts := [slots.pop(0) for _ in slots[:size]]:
            job = _job(f"running-{index}", queue, len(hosts), gpus, chance)
            running.append((job, hosts, chance.randint(1, _MINUTES[0] * 30)))
            used[queue] += len(hosts) * gpus
    with ThreadPoolExecutor(_WRITERS) as writers:
        list(writers.map(lambda each: _run(kube, *each), running))
    for name in _QUEUES:
        cap = {"capability": {objects.GPU: str(used[name])}} if name in _CAPPED else {}
        create_open_queue(kube, name, **cap)
    for index in range(waiting):
        queue, size, gpus = _QUEUES[index % len(_QUEUES)], *map(chance.choice, (_SIZES, _GPUS))
        _wait(kube, _job(_waiter(index), queue, size, gpus, chance), has_pods=chance.random() < 0.5)


def _waiter(index):
    return f"waiting-{index:05}"


def _job(name, queue, size, gpus, chance):
    template = objects.template(cpu=4 * gpus, memory=f"{32 * gpus}Gi", gpu=gpus)
    return objects.job(
        name,
        tasks=[objects.task(replicas=size, pod_template=template)],
        queue=queue,
        minAvailable=size,
        schedulerName="volcano",
        runningEstimate=f"{chance.randint(*_MINUTES)}m",
    )


def _children(body):
    """The PodGroup and the pods that the Job controller would make."""
    job = Job.model_validate(body)
    group = plan(job, CheckedSpec.of(job), Observed(), time.time()).group.body
    builder, (task,) = PodBuilder(job, group_name=group["metadata"]["name"]), job.spec.tasks
    return group, [builder.build(task, index) for index in range(task.replicas)]


def _run(kube, job, hosts, seconds):
    group, pods = _children(kube.create(kinds.JOB, job))
    kube.create(kinds.POD_GROUP, group | {"status": {"phase": "Running", "running": len(pods)}})
    since = format_time(time.time() - seconds)
    conditions = [
        {"type": each, "status": "True", "lastTransitionTime": since}
        for each in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    ]
    status = {"phase": "Running", "conditions": conditions}
    for pod, host in zip(pods, hosts, strict=True):
        pod["spec"]["nodeName"] = host
        kube.create(kinds.POD, pod)
        kube.patch(kinds.POD, kinds.key_of(pod), {"status": status}, subresource="status")


def _wait(kube, job, *, has_pods):
    """A gang with pods is another controller's, such as Kubeflow's. A Job's come on admission."""
    group, pods = _children(kube.create(kinds.JOB, job, **{"dryRun": "All"} if has_pods else {}))
    for each in (group, *pods) if has_pods else ():
        del each["metadata"]["ownerReferences"]
    kube.create(kinds.POD_GROUP, group | {"status": {"phase": "Pending"}})
    kube.create_all(kinds.POD, pods if has_pods else ())


def _subjects(waiting):
    """The second and the last but one in a queue that lacks nodes, and in one that lacks quota."""
    last = (waiting // len(_QUEUES) - 2) * len(_QUEUES)
    return {
        f"{lack}, {place} s": _waiter(start + _QUEUES.index(queue))
        for lack, queue in (("nodes", _QUEUES[0]), ("quota", _CAPPED[0]))
        for place, start in (("front", len(_QUEUES)), ("deep", last))
    }


def _explain_each(scene, subjects, maar, directory, tools):
    figures, remedies = {}, 0
    with scene.staged(directory, tools) as plane:
        # This fills Python's cache of bytecode, and the API server's of Jobs.
        _explain(plane.kube, maar, "running-0")
        for heading, name in subjects.items():
            answer, figures[heading] = _explain(plane.kube, maar, name)
            assert answer["place"], answer
            remedies += len(answer.get("suggestions", ()))
            (directory / f"{name}.json").write_text(json.dumps(answer, indent=2))
    return {"mean CPU s": sum(figures.values()) / len(figures), **figures, "remedies": remedies}


def _explain(kube, maar, name):
    """The answer, and its CPU seconds."""
    groups = (each["metadata"]["name"] for each in kube.list(kinds.POD_GROUP))
    group = next(each for each in groups if each.startswith(name))
    command = [maar, "explain", f"podgroup/{group}", "-o", "json"]
    with subprocess.Popen(command, env=kube.environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    return json.loads(output), usage.ru_utime + usage.ru_stime


def race(scale):
    nodes, waiting = max(round(2000 * scale), 20), max(round(500 * scale), 16)
    scene = Scene(partial(fill, nodes=nodes, waiting=waiting))
    programs = {"Maar": Path(sys.executable).with_name("maar")}
    if release := os.environ.get("MAAR_RELEASE"):
        programs["release"] = Path(release, ".venv/bin/maar")
    return Race(
        f"{nodes:,} full nodes and {waiting} waiting gangs; the CPU of one command",
        {
            name: partial(_explain_each, scene, _subjects(waiting), maar)
            for name, maar in programs.items()
        },
    )
