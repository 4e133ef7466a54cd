"""Puts the same questions to kube-scheduler and to Maar."""

from dataclasses import dataclass

import yaml

from maar.api import keys, kinds
from maar.scheduler.framework.registry import REFERENCE_KINDS
from maar.scheduler.placement.placer import Placer
from tests.differential.reference import reference_scheduler, staged
from tests.differential.scene import TOPICS, make_scene
from tests.support import objects
from tests.support.world import World

QUESTIONS_PER_SCENE = 50


@dataclass(frozen=True)
class Answer:
    seed: int
    pod: dict
    nodes: int
    expected: set[str]
    """The nodes on which kube-scheduler would put the pod."""
    message: str
    allowed: set[str]
    """The nodes on which Maar would."""
    chosen: list[str]
    """Where Maar's whole scheduler did put it, if anywhere."""
    claims: list[dict]

    @property
    def agrees(self):
        chose_well = self.expected.issuperset(self.chosen) if self.chosen else not self.expected
        return self.allowed == self.expected and chose_well

    def __str__(self):
        return (
            f"Seed {self.seed}: kube-scheduler allows {sorted(self.expected)}; "
            f"Maar allows {sorted(self.allowed)} and chose {self.chosen}.\n{self.message}\n"
            + yaml.safe_dump({"labels": self.pod["metadata"].get("labels"), **self.pod["spec"]})
            + "".join(yaml.safe_dump(each["spec"], default_flow_style=None) for each in self.claims)
        )


def compare(plane, questions, *, first_seed=0, topics=TOPICS):
    """Yields an Answer for each question. Each scene has the next seed."""
    with reference_scheduler(plane, extended_resources=list(topics) == ["devices"]) as ask:
        for seed, done in enumerate(range(0, questions, QUESTIONS_PER_SCENE), first_seed):
            scene = make_scene(seed, min(QUESTIONS_PER_SCENE, questions - done), topics)
            with staged(plane.kube, scene) as stored:
                expected = ask([kinds.key_of(pod) for pod in scene.questions])
            setting = [each for each in stored if not _is_question(*each)]
            shared = _world(setting)
            for pod in (body for kind, body in stored if _is_question(kind, body)):
                key = kinds.key_of(pod)
                allowed, chosen = _allowed(shared, pod), _chosen(_world(setting), pod)
                claims = _claims(pod, setting)
                yield Answer(seed, pod, len(scene.nodes), *expected[key], allowed, chosen, claims)


def _claims(pod, setting):
    names = {each["resourceClaimName"] for each in pod["spec"].get("resourceClaims", ())}
    claims = (body for kind, body in setting if kind is kinds.RESOURCE_CLAIM)
    return [each for each in claims if each["metadata"]["name"] in names]


def _is_question(kind, body):
    return kind is kinds.POD and not body["spec"].get("nodeName")


def _world(setting):
    world = World()
    for kind, body in setting:
        if kind in (kinds.NODE, kinds.POD, *REFERENCE_KINDS):
            world.put(kind, body)
    world.cache.settle_devices()
    return world


def _submit(world, pod):
    """As a gang of one, with the pod's name."""
    metadata = pod["metadata"]
    world.put(kinds.POD_GROUP, objects.pod_group(metadata["name"], metadata["namespace"]))
    metadata = metadata | {"annotations": {keys.GROUP_NAME: metadata["name"]}}
    spec = pod["spec"] | {"schedulerName": keys.SCHEDULER_NAME}
    world.put(kinds.POD, pod | {"metadata": metadata, "spec": spec})
    return world.cache.pods[kinds.key_of(pod)]


def _allowed(world, body):
    pod, placer = _submit(world, body), Placer(world.cache, world.scheduler.framework)
    world.cache.settle_devices()
    nodes = world.cache.nodes.by_name.values() if pod.key in pod.gang.waiting else ()
    return {node.name for node in nodes if placer.fits(pod, node)}


def _chosen(world, body):
    return world.running(_submit(world, body).gang.key)
