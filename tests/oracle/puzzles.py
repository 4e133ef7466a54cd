"""Small random clusters, each with one gang, and an exhaustive search for its placement.

Nothing here uses the scheduler's code.
"""

import random
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache

HOST, ZONE = "kubernetes.io/hostname", "zone"


@dataclass(frozen=True)
class Machine:
    name: str
    zone: str
    size: tuple[int, int, int]
    """CPUs, GiB of memory and GPUs."""

    def value(self, label):
        return self.name if label == HOST else self.zone


@dataclass(frozen=True)
class Task:
    name: str
    count: int
    size: tuple[int, int, int]
    minimum: int = 0
    avoids: tuple[str, str] | None = None
    """A task and a label, as is `joins`."""
    joins: tuple[str, str] | None = None
    spreads_over: str | None = None


@dataclass
class Puzzle:
    machines: list[Machine]
    tasks: list[Task]
    minimum: int
    one_zone: bool = False
    _by_name: dict = field(init=False, repr=False)

    def __post_init__(self):
        self._by_name = {each.name: each for each in (*self.machines, *self.tasks)}

    def is_solvable(self):
        """Whether the minimum can be placed pod by pod, in any order, by Kubernetes' rules."""

        order_matters = any(task.joins for task in self.tasks)

        @cache
        def solvable(placed):
            if len(placed) == self.minimum:
                return self.is_complete(placed)
            return any(
                solvable(tuple(sorted([*placed, (task.name, machine.name)])))
                for task in self.tasks
                # Where no rule depends on the order, one order of the tasks stands for all.
                if order_matters or not placed or task.name >= placed[-1][0]
                for machine in self.machines
                if self.allows(placed, task.name, machine.name)
            )

        return solvable(())

    def is_solved_by(self, placed):
        """`placed` has pairs of a task's and a machine's name, in the order of placement."""
        steps = (self.allows(placed[:n], *placed[n]) for n in range(len(placed)))
        return all(steps) and self.is_complete(placed)

    def is_complete(self, placed):
        counts = Counter(task for task, _ in placed)
        return len(placed) >= self.minimum and all(counts[t.name] >= t.minimum for t in self.tasks)

    def allows(self, placed, task, machine):
        task, machine = self._by_name[task], self._by_name[machine]
        placed = [(self._by_name[t], self._by_name[m]) for t, m in placed]
        sizes = [task.size, *(t.size for t, m in placed if m is machine)]
        return (
            sum(t is task for t, _ in placed) < task.count
            and all(sum(size[i] for size in sizes) <= machine.size[i] for i in range(3))
            and not (self.one_zone and any(m.zone != machine.zone for _, m in placed))
            and not any(
                _repels(task, machine, t, m) or _repels(t, m, task, machine) for t, m in placed
            )
            and _joins(task, machine, placed)
            and self._spreads(task, machine, placed)
        )

    def _spreads(self, task, machine, placed):
        if not (label := task.spreads_over):
            return True
        counts = Counter(m.value(label) for t, m in placed if t is task)
        return counts[machine.value(label)] == min(counts[m.value(label)] for m in self.machines)


def _repels(task, machine, other, its_machine):
    name, label = task.avoids or (None, None)
    return name == other.name and machine.value(label) == its_machine.value(label)


def _joins(task, machine, placed):
    if not task.joins:
        return True
    name, label = task.joins
    values = {m.value(label) for t, m in placed if t.name == name}
    return machine.value(label) in values if values else name == task.name


def _puzzle(rng, *, shapes):
    """The machines are barely large enough, since a roomy cluster hides a poor search."""
    tasks = [
        Task(
            name,
            rng.randint(2, 8) if shapes == 1 else rng.randint(1, 9 // shapes),
            (rng.randint(1, 4), rng.randint(1, 4), rng.choice([0, 0, 0, 1])),
        )
        for name in "abcd"[:shapes]
    ]
    count = rng.randint(2, 5)
    shares = [sum(task.count * task.size[i] for task in tasks) / count for i in range(3)]
    machines = [
        Machine(
            f"n{index}",
            rng.choice("xyz"),
            tuple(int(share * rng.uniform(0.7, 2)) + 1 for share in shares),
        )
        for index in range(count)
    ]
    return Puzzle(machines, tasks, sum(task.count for task in tasks))


def one_shape(rng):
    puzzle = _puzzle(rng, shapes=1)
    return replace(puzzle, minimum=rng.choice([puzzle.minimum, rng.randint(1, puzzle.minimum)]))


def mixed_shapes(rng):
    return _puzzle(rng, shapes=rng.randint(2, 4))


def member_choice(rng):
    puzzle = mixed_shapes(rng)
    tasks = [replace(t, count=t.count + 2, minimum=rng.randint(0, t.count)) for t in puzzle.tasks]
    return replace(puzzle, tasks=tasks)


def _with(rng, *rules):
    puzzle = _puzzle(rng, shapes=rng.randint(1, 3))
    tasks = list(puzzle.tasks)
    for rule in rules:
        for index in rng.sample(range(len(tasks)), rng.randint(1, len(tasks))):
            label, other = rng.choice([HOST, ZONE]), rng.choice(tasks).name
            value = label if rule == "spreads_over" else (other, label)
            tasks[index] = replace(tasks[index], **{rule: value})
    factor = rng.randint(1, len(rules) + 1)
    machines = [replace(m, size=tuple(n * factor for n in m.size)) for m in puzzle.machines]
    return replace(puzzle, machines=machines, tasks=tasks)


def _in_one_zone(rng, puzzle):
    more = [replace(m, name=f"{m.name}b", zone=rng.choice("xy")) for m in puzzle.machines[:3]]
    return replace(puzzle, machines=puzzle.machines + more, one_zone=True)


FAMILIES = {
    "one shape": one_shape,
    "one shape in one zone": lambda rng: _in_one_zone(rng, one_shape(rng)),
    "mixed shapes": mixed_shapes,
    "mixed shapes in one zone": lambda rng: _in_one_zone(rng, mixed_shapes(rng)),
    "member choice": member_choice,
    "anti-affinity": lambda rng: _with(rng, "avoids"),
    "affinity": lambda rng: _with(rng, "joins"),
    "spread": lambda rng: _with(rng, "spreads_over"),
    "all three rules": lambda rng: _with(rng, "avoids", "joins", "spreads_over"),
}


def puzzle_of(family, seed):
    return FAMILIES[family](random.Random(f"{family} {seed}"))
