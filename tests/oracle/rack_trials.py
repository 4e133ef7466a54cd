"""Puts the puzzles with racks to the scheduler's core, and judges its answers."""

from dataclasses import dataclass, field

from maar.api import kinds
from tests.oracle.racks import ANYWHERE, RACK, SPINE, puzzle_of, span
from tests.oracle.trials import Outcome
from tests.support.devices import DeviceWorld, exactly, from_template
from tests.support.networks import PART, SOFT, TIERS, hard, subgroups
from tests.support.objects import node
from tests.support.world import World, policy

_POLICY = policy(allocate={"reservation.enable": False}, tiers=TIERS)


@dataclass
class RackOutcome(Outcome):
    more_spines: list[int] = field(default_factory=list)
    """Than the fewest possible, for a gang with a topology of its own."""
    more_racks: list[int] = field(default_factory=list)


def try_family(family, seeds):
    outcome = RackOutcome()
    for seed in seeds:
        puzzle = puzzle_of(family, seed)
        world = world_of(puzzle)
        if world.running("gang"):
            _judge(outcome, seed, puzzle, world)
        elif puzzle.is_solvable():
            outcome.solvable += 1
            (outcome.wrong if world.diagnosis("gang").unresolvable else outcome.missed).append(seed)
    return outcome


def _judge(outcome, seed, puzzle, world):
    by_name = {host.name: host for host in puzzle.hosts}

    def hosts(part, sizes):
        pods = (world.pods[f"default/gang-{part}-{rank}"] for rank in range(len(sizes)))
        return [by_name.get(pod["spec"].get("nodeName")) for pod in pods]

    parts = [hosts(number, sizes) for number, sizes in enumerate(puzzle.subgroups)]
    others = hosts("other", puzzle.others)
    if not puzzle.is_solved_by(parts, others):
        outcome.wrong.append(seed)
        return
    outcome.solvable += 1
    # A subgroup that may span racks would still rather have one, even in a further spine.
    if (puzzle.is_soft or puzzle.outer != ANYWHERE) and puzzle.inner == RACK:
        spanned = span([host for each in (*parts, others) for host in each])
        if spanned != (fewest := puzzle.fewest()):
            (outcome.more_spines if spanned[0] > fewest[0] else outcome.more_racks).append(seed)


def world_of(puzzle):
    world = (DeviceWorld if puzzle.claims else World)(policy=_POLICY)
    for host in puzzle.hosts:
        labels = {"spine": host.domain(SPINE), "rack": host.domain(RACK)}
        if puzzle.claims:
            world.gpu_node(host.name, host.size, labels=labels)
        else:
            world.put(kinds.NODE, node(host.name, cpu=host.size, labels=labels))
    if puzzle.claims:
        world.template("gpus", exactly(puzzle.subgroups[0][0]))
    spec, lengths = {}, sorted(set(map(len, puzzle.subgroups)))
    if puzzle.outer != ANYWHERE or puzzle.is_soft:
        spec["networkTopology"] = SOFT if puzzle.outer == ANYWHERE else hard(puzzle.outer)
    spec["subGroupPolicy"] = [
        subgroups(
            length,
            sum(len(each) == length for each in puzzle.subgroups),
            hard(puzzle.inner),
            name=f"of-{length}",
            labelSelector={"matchLabels": {"length": str(length)}},
        )
        for length in lengths
    ]
    world.mixed("gang", {}, minimum=sum(map(len, (*puzzle.subgroups, puzzle.others))), **spec)
    for part, sizes in (*enumerate(puzzle.subgroups), ("other", puzzle.others)):
        labels = {} if part == "other" else {PART: str(part), "length": str(len(sizes))}
        for rank, size in enumerate(sizes):
            asked = from_template("gpus") if puzzle.claims else {"cpu": size}
            world.pod(f"gang-{part}-{rank}", group="gang", labels=labels, **asked)
    return world
