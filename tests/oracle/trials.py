"""Puts the puzzles to the scheduler's core, and judges its answers."""

from dataclasses import dataclass, field

from maar.api import keys
from maar.scheduler.decisions import Placed
from tests.oracle.puzzles import HOST, ZONE, puzzle_of
from tests.support.objects import node
from tests.support.world import World, policy

_POLICY = policy(allocate={"reservation.enable": False})
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass
class Outcome:
    """The lists hold seeds."""

    solvable: int = 0
    missed: list[int] = field(default_factory=list)
    wrong: list[int] = field(default_factory=list)
    """Placed against a rule, or called hopeless although it fits."""


def try_family(family, seeds):
    outcome = Outcome()
    for seed in seeds:
        puzzle = puzzle_of(family, seed)
        world = world_of(puzzle)
        made = (each for each in world.settle() if isinstance(each, Placed))
        placed = [(pod.task, host.name) for each in made for pod, host, *_ in each.placements]
        if placed and puzzle.is_solved_by(placed):
            outcome.solvable += 1
        elif placed:
            outcome.wrong.append(seed)
        elif puzzle.is_solvable():
            outcome.solvable += 1
            (outcome.wrong if world.diagnosis("gang").unresolvable else outcome.missed).append(seed)
    return outcome


def world_of(puzzle):
    nodes = (
        node(each.name, labels={HOST: each.name, ZONE: each.zone}, **_resources(each.size))
        for each in puzzle.machines
    )
    world = World(*nodes, policy=_POLICY)
    world.mixed(
        "gang",
        {task.name: (task.count, _pod_options(task)) for task in puzzle.tasks},
        minimum=puzzle.minimum,
        minTaskMember={task.name: task.minimum for task in puzzle.tasks},
        annotations={keys.REQUIRED_TOPOLOGY: ZONE} if puzzle.one_zone else {},
    )
    return world


def _pod_options(task):
    rules = {"podAntiAffinity": task.avoids, "podAffinity": task.joins}
    spread = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return _resources(task.size) | {
        "labels": {"task": task.name},
        "affinity": {kind: {_REQUIRED: [_term(*rule)]} for kind, rule in rules.items() if rule},
        "topologySpreadConstraints": (
            [_term(task.name, task.spreads_over) | spread] if task.spreads_over else []
        ),
    }


def _term(task, label):
    return {"labelSelector": {"matchLabels": {"task": task}}, "topologyKey": label}


def _resources(size):
    return {"cpu": size[0], "memory": f"{size[1]}Gi", "gpu": size[2]}
