"""The core alone on a full cluster, to show how its cost grows with the cluster and its work."""

import multiprocessing
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import msgspec
import psutil

from maar.api import keys, kinds
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.views import Image, NodeView, PodView
from maar.kube.garbage_collection import tune_for_component
from maar.scheduler import decisions
from maar.scheduler.effects import Effects
from maar.scheduler.scheduler import Scheduler
from tests.benchmarks.race import Race
from tests.benchmarks.scene import node_name
from tests.support import objects
from tests.support.world import START, policy

MEMBERS = 10
QUEUES = 100
NODE_MILLICORES = 40_000
EVENTS = 40
_EVENT_SECONDS = 0.1


@dataclass(frozen=True)
class Size:
    nodes: int
    running: int
    waiting: int
    estimates: bool = False
    preemption: bool = False


class Driver(Effects):
    """Plays the API server with as little as it can, so that time and memory are the core's."""

    def __init__(self, size):
        self.size = size
        self.now = START
        self.scheduler = Scheduler([keys.SCHEDULER_NAME])
        self.scheduler.configure(policy().with_preemption() if size.preemption else policy())
        self.cache = self.scheduler.cache
        self.running = deque()
        self.started = 0
        self._gangs = self._images = 0
        cpu = f"{NODE_MILLICORES * size.nodes // size.running}m"
        memories = (f"{256 * (1 + kind)}Mi" for kind in range(7))
        self._templates = [
            msgspec.json.encode(
                objects.pod("NAME", group="GANG", cpu=cpu, memory=each, nodeName="NODE")
            )
            for each in memories
        ]

    def load(self):
        size = self.size
        for number in range(size.nodes):
            body = objects.node(node_name(number), cpu=f"{NODE_MILLICORES}m", memory="256Gi")
            self.cache.put_node(node_name(number), msgspec.convert(body, NodeView))
        for number in range(QUEUES):
            queue = Queue.model_validate(objects.queue(f"team-{number}"))
            self.cache.put_queue(queue.key, queue)
        urgent = {"metadata": {"name": "urgent"}, "value": 100}
        self.cache.put_object(kinds.PRIORITY_CLASS, "urgent", urgent)
        for first in range(0, size.running, MEMBERS):
            nodes = [node_name((first + member) % size.nodes) for member in range(MEMBERS)]
            self.running.append(self.submit(nodes))
        for _ in range(size.waiting // MEMBERS):
            self.submit()
        self.settle()

    def submit(self, nodes=("",) * MEMBERS, **spec):
        number, self._gangs = self._gangs, self._gangs + 1
        name, queue = f"g{number:06}", f"team-{number % QUEUES}"
        group = objects.pod_group(name, min_member=MEMBERS, queue=queue, **spec)
        if self.size.estimates:
            group["metadata"]["annotations"] = {keys.RUNNING_ESTIMATE: f"{3600 + number}s"}
        self.cache.now = self.now
        self.cache.put_group(kinds.key_of(group), PodGroup.model_validate(group))
        template = self._templates[number % len(self._templates)].replace(b"GANG", name.encode())
        for member, node in enumerate(nodes):
            raw = template.replace(b"NAME", f"{name}-{member}".encode())
            view = msgspec.json.decode(raw.replace(b"NODE", node.encode()), type=PodView)
            self.cache.put_pod(view.metadata.key, view)
        return self.cache.gangs[kinds.key_of(group)]

    def submit_urgent(self):
        """With preemption, any running gang of its queue could be its victim."""
        self.submit(priorityClassName="urgent")

    def end_oldest(self):
        self._end(self._oldest())

    def _oldest(self):
        while not self.running[0].pods:
            self.running.popleft()
        return self.running[0]

    def _end(self, gang):
        for key in list(gang.pods):
            self.cache.put_pod(key, None)
        self.cache.put_group(gang.key, None)

    def update_pod(self):
        pod = next(iter(self._oldest().pods.values()))
        self.cache.put_pod(pod.key, msgspec.structs.replace(pod.view))

    def pull_image(self):
        self._images += 1
        view = self.cache.nodes.by_name[node_name(self._images % self.size.nodes)].view
        images = (*view.status.images, Image((f"image-{self._images}:1",), 2**30))
        status = msgspec.structs.replace(view.status, images=images)
        self.cache.put_node(view.metadata.name, msgspec.structs.replace(view, status=status))

    def settle(self):
        while self.step(self.now, most_stale=0):
            pass

    def admit(self, decision):
        """Its pods exist already."""

    def evict(self, decision):
        for gang in {pod.gang for pod in decision.victims}:
            self._end(gang)

    def release(self, decision):
        self._end(decision.gang)

    def announce(self, decision):
        assert not isinstance(decision, decisions.Faulted), decision.error

    def milliseconds_for(self, event):
        began = time.process_time()
        for _ in range(EVENTS):
            self.now += _EVENT_SECONDS
            event()
            self.settle()
        return (time.process_time() - began) * 1000 / EVENTS

    def bind(self, placed):
        for pod, node, *_ in placed.placements:
            spec = msgspec.structs.replace(pod.view.spec, node_name=node.name)
            self.cache.put_pod(pod.key, msgspec.structs.replace(pod.view, spec=spec))
        self.scheduler.bound(placed.gang)
        self.running.append(placed.gang)
        self.started += 1


def measure(size):
    tune_for_component()
    driver, process = Driver(size), psutil.Process()
    began, memory_before = time.process_time(), process.memory_info().rss
    driver.load()
    figures = {
        "load CPU s": time.process_time() - began,
        "MiB": (process.memory_info().rss - memory_before) / 2**20,
        "pod update ms": driver.milliseconds_for(driver.update_pod),
        "node pulls an image ms": driver.milliseconds_for(driver.pull_image),
        "gang arrives ms": driver.milliseconds_for(driver.submit),
        "one ends, one starts ms": driver.milliseconds_for(driver.end_oldest),
        "urgent gang arrives ms": driver.milliseconds_for(driver.submit_urgent),
    }
    assert driver.started >= EVENTS * (1 + size.preemption) - 1, (
        f"only {driver.started} gangs started"
    )
    return figures


def _in_a_fresh_process(size, directory, tools):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, size).result()


def race(scale):
    tenth = Size(*(MEMBERS * ceil(count * scale) for count in (150, 1500, 1000)))
    full = Size(tenth.nodes * 10, tenth.running * 10, tenth.waiting * 10)
    fewer = replace(full, running=tenth.running)
    sizes = {
        "full size": full,
        "a tenth of everything": tenth,
        "a tenth of the running pods": fewer,
        "with estimates, full size": replace(full, estimates=True),
        "with estimates, a tenth running": replace(fewer, estimates=True),
        "with preemption, full size": replace(full, preemption=True),
        "with preemption, a tenth running": replace(fewer, preemption=True),
    }
    return Race(
        f"the core with {full.nodes:,} full nodes, {full.running:,} running pods and"
        f" {full.waiting:,} waiting ones, in gangs of {MEMBERS} and {QUEUES} queues",
        {name: partial(_in_a_fresh_process, size) for name, size in sizes.items()},
        compares=False,
    )
