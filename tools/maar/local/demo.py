"""`maar up --demo`: five teams that keep racks of GPU nodes busy, with something to wait for."""

import random
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object
from maar.api.schedulerconfig import CONFIG_NAME
from maar.api.times import format_time
from maar.kube.errors import ApiError
from maar.local.cluster import RELEASE, LocalCluster
from maar.local.gpus import GPU
from maar.local.identity import write_private
from maar.local.nodes import RACK, SPINE

_RBAC = "rbac.authorization.k8s.io"
_ROLE_BINDING = Kind(f"{_RBAC}/v1", "RoleBinding", "rolebindings")
_HOSTNAME = "kubernetes.io/hostname"
_STEP_SECONDS = 4
_MOST_WAITING = 2
"""Of one team's Jobs."""
_KEPT_SECONDS = 300
_MAINTENANCE_EVERY_SECONDS = 900


class Team(NamedTuple):
    name: str
    """Of its queue and its namespace."""
    parent: str
    user: str
    share: float
    programs: tuple[str, ...]
    sizes: tuple[tuple[int, int], ...]
    """Pods, and the GPUs of each."""


TEAMS = (
    Team("language", "research", "ada", 0.34, ("pretrain", "finetune", "distill"),
         ((4, 8), (2, 8), (3, 8), (1, 8))),
    Team("vision", "research", "bo", 0.22, ("segment", "detect", "diffusion"),
         ((2, 8), (2, 4), (1, 8), (3, 4))),
    Team("speech", "research", "chen", 0.12, ("transcribe", "vocoder"),
         ((1, 4), (2, 4), (1, 2))),
    Team("ranking", "product", "dara", 0.18, ("embed", "rerank", "sweep"),
         ((2, 4), (1, 4), (3, 2), (1, 8))),
    Team("forecast", "product", "eli", 0.08, ("backtest", "features"),
         ((1, 2), (2, 1), (1, 4))),
)  # fmt: skip


class Demo:
    def __init__(self, cluster: LocalCluster) -> None:
        self._kube, self._children = cluster.kube, cluster.children
        self._nodes = sorted(self._kube.list(kinds.NODE), key=_number)
        self._gpus = sum(int(each["status"]["allocatable"][GPU]) for each in self._nodes)
        self._users = {team: cluster.as_user(team.user) for team in TEAMS}
        tenant = self._users[TEAMS[0]].kubeconfig.read_bytes()
        write_private(cluster.directory / f"kubeconfig-{TEAMS[0].user}", tenant)
        self._chance, self._numbers = random.Random(0), count(1)
        self._step_at = self._maintain_at = 0.0

    def start(self) -> None:
        self._set_up()
        self._break_node_until_suspect()
        for team in TEAMS:
            self._children.wait_for(f"the queue {team.name}", partial(self._accepts_jobs, team))
        self._fill()

    def _accepts_jobs(self, team: Team) -> bool:
        with suppress(ApiError):
            return bool(self._submit(team, seconds=self._chance.randint(30, 300)))
        return False

    def _set_up(self) -> None:
        spec = {"topologyLabels": [SPINE, RACK]}
        self._kube.patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": spec})
        for queue in self._queues():
            self._kube.create(kinds.QUEUE, queue)
        for team in TEAMS:
            self._kube.create(kinds.NAMESPACE, {"metadata": {"name": team.name}})
            for role in ("view", f"{RELEASE}-view", f"{RELEASE}-edit"):
                self._kube.create(_ROLE_BINDING, _binding(team, role))
        cordoned, booked = (self._nodes[len(self._nodes) * n // 9] for n in (4, 6))
        self._kube.patch(kinds.NODE, kinds.key_of(cordoned), {"spec": {"unschedulable": True}})
        node = {_HOSTNAME: kinds.key_of(booked)}
        self._reserve("launch-week", node, after=0, seconds=7 * 86_400, queues=["inference"])

    def _fill(self) -> None:
        """The first Jobs seem part of the way through, so that they do not all end together."""
        for team in TEAMS:
            asked = 0
            while asked < 0.8 * team.share * self._gpus:
                asked += self._submit(team, seconds=self._chance.randint(30, 300))

    def step(self) -> None:
        """Call it often. Raises ApiError, and can be called again after that."""
        if (now := time.time()) < self._step_at:
            return
        self._step_at = now + _STEP_SECONDS
        if now >= self._maintain_at:
            rack = {RACK: self._nodes[-1]["metadata"]["labels"][RACK]}
            self._reserve("firmware-update", rack, after=360, seconds=180, leadTime="5m")
            self._maintain_at = now + _MAINTENANCE_EVERY_SECONDS
        self._break_node_until_suspect()
        for team in TEAMS:
            jobs = self._kube.list(kinds.JOB, team.name)
            phases = [each.get("status", {}).get("state", {}).get("phase") for each in jobs]
            if phases.count("Pending") + phases.count(None) < _MOST_WAITING:
                self._submit(team, seconds=self._chance.randint(90, 360))

    def _break_node_until_suspect(self) -> None:
        name = kinds.key_of(self._nodes[len(self._nodes) // 6])
        history = self._kube.get(kinds.NODE_FAILURE_HISTORY, name) or {}
        is_suspect = any(
            not each.get("namespace") for each in history.get("spec", {}).get("suspicions", ())
        )
        annotations = {keys.SIMULATED_FAILURE: None if is_suspect else "Error"}
        self._kube.patch(kinds.NODE, name, {"metadata": {"annotations": annotations}})

    def _queues(self) -> Iterator[Object]:
        """Parents first."""

        def quota(*teams: Team) -> Object:
            def gpus(times: float) -> Object:
                return {GPU: str(sum(int(self._gpus * each.share * times) for each in teams))}

            return {
                "guarantee": {"resource": gpus(1 / 3)},
                "deserved": gpus(1),
                "capability": gpus(1.4),
            }

        for parent in ("research", "product"):
            below = [team for team in TEAMS if team.parent == parent]
            yield {"metadata": {"name": parent}, "spec": quota(*below)}
        for team in TEAMS:
            budget = f"{GPU}={round(self._gpus * team.share * 36)}"
            metadata = {
                "name": team.name,
                "annotations": {keys.BUDGET: budget, keys.BUDGET_PERIOD: "day"},
            }
            yield {"metadata": metadata, "spec": {"parent": team.parent, **quota(team)}}
        yield {"metadata": {"name": "inference"}, "spec": {"parent": "product"}}

    def _reserve(
        self, name: str, labels: Object, *, after: int, seconds: int, **more: object
    ) -> None:
        start = time.time() + after
        window = {"start": format_time(start), "end": format_time(start + seconds)}
        spec = {"nodeSelector": labels, **window, **more}
        self._kube.apply(kinds.NODE_RESERVATION, {"metadata": {"name": name}, "spec": spec})

    def _submit(self, team: Team, *, seconds: int) -> int:
        """Returns how many GPUs it asks for."""
        program, (pods, gpus) = self._chance.choice(team.programs), self._chance.choice(team.sizes)
        name, fails = f"{program}-{next(self._numbers)}", self._chance.random() < 0.06
        # Those that prepare data take a node's CPUs, and strand its other GPUs.
        cpus = 26 if program == "features" else 3 * gpus
        annotations = {
            keys.SIMULATED_RUN_TIME: f"{seconds // 6 if fails else seconds}s",
            keys.SIMULATED_EXIT_CODE: "137" if fails else "0",
            keys.SIMULATED_LOG: "\n".join(
                f"step {n * 100} loss {2.8 / n**0.4:.4f}" for n in range(1, 13)
            ),
        }
        container = {
            "name": "main",
            "image": f"example.com/{team.name}/{program}",
            "command": ["python", f"{program}.py"],
            "resources": {"limits": {GPU: gpus, "cpu": cpus, "memory": f"{12 * gpus}Gi"}},
        }
        pod = {"restartPolicy": "Never", "containers": [container]}
        template = {"metadata": {"annotations": annotations}, "spec": pod}
        spec = {
            "queue": team.name,
            "runningEstimate": f"{seconds + 10}s",
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "policies": [{"event": "PodFailed", "action": "RestartJob"}],
            "tasks": [{"name": "worker", "replicas": pods, "template": template}],
        }
        own = {keys.TIME_LIMIT: f"{seconds + 60}s", keys.PREFERRED_TOPOLOGY: RACK}
        metadata = {"name": name, "namespace": team.name, "annotations": own}
        self._users[team].create(kinds.JOB, {"metadata": metadata, "spec": spec})
        return pods * gpus


def _number(node: Object) -> int:
    return int(kinds.key_of(node).rpartition("-")[2])


def _binding(team: Team, role: str) -> Object:
    return {
        "metadata": {"name": role, "namespace": team.name},
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": team.user}],
    }
