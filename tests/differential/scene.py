"""A seeded random cluster, with pods to ask about.

Each module in `topics/` has `add(scene, rng)`, which varies the bare scene in its own respects.
"""

import importlib
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from maar.api import kinds
from maar.api.kinds import Kind
from tests.support import objects

TOPICS = sorted(path.stem for path in (Path(__file__).parent / "topics").glob("*.py"))
NAMESPACES = ("red", "green", "blue")
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
HOSTNAME = "kubernetes.io/hostname"


@dataclass
class Scene:
    """A body may have a `status`. A resident with a `deletionTimestamp` will be terminating."""

    namespaces: list[dict]
    nodes: list[dict]
    residents: list[dict]
    """Pods that are bound from the start, whether or not they fit."""
    questions: list[dict]
    """Pods that wait. Each is asked about alone, and none is ever bound."""
    others: list[tuple[Kind, dict]] = field(default_factory=list)
    """Created first."""
    has_only_devices: bool = False
    """Only then does kube-scheduler serve extended resources with claims."""

    @property
    def stages(self):
        """What to create, in order."""
        pods = self.residents + self.questions
        nodes = [(kinds.NODE, body) for body in self.nodes]
        return [self.others + nodes, [(kinds.POD, body) for body in pods]]


def make_scene(seed, questions, topics=TOPICS):
    rng = Random(seed)
    nodes = [_node(f"n{index}", rng) for index in range(rng.randint(3, 12))]
    homes = [node["metadata"]["name"] for node in nodes] + ["vanished"]
    namespaces = NAMESPACES[: rng.randint(1, 3)]
    scene = Scene(
        namespaces=[{"metadata": {"name": name}} for name in NAMESPACES],
        nodes=nodes,
        residents=[
            _pod(f"r{index}", rng.choice(namespaces), nodeName=rng.choice(homes))
            for index in range(rng.randint(1, 3 * len(nodes)))
        ],
        questions=[_pod(f"q{index}", rng.choice(namespaces)) for index in range(questions)],
        has_only_devices=list(topics) == ["devices"],
    )
    for pod in scene.residents:
        if rng.random() < 0.15:
            pod["metadata"]["deletionTimestamp"] = True
        elif rng.random() < 0.1:
            pod["status"] = {"phase": rng.choice(["Succeeded", "Failed"])}
    for topic in topics:
        module = importlib.import_module(f"tests.differential.topics.{topic}")
        # A generator of its own, so that a new topic leaves the others' choices as they were.
        module.add(scene, Random(f"{seed} {topic}"))
    return scene


def some(rng, items, chance):
    return [item for item in items if rng.random() < chance]


def a_few(rng, items, most=2):
    return rng.sample(items, rng.randint(1, min(most, len(items))))


def _node(name, rng):
    labels = {ZONE: rng.choice("abc"), RACK: rng.choice(["1", "2", "3", "4", ""])}
    return objects.node(name, cpu=8, labels=dict(some(rng, labels.items(), 0.88)))


def _pod(name, namespace, **spec):
    return objects.pod(name, namespace, schedulerName="default-scheduler", **spec)
