"""Small random networks, each with one gang, and an exhaustive search for its closest placement.

Nothing here uses the scheduler's code.
"""

import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

RACK, SPINE, ANYWHERE = 1, 2, 3


class Host(NamedTuple):
    name: str
    """Such as "a1-0": its spine, its rack and its number."""
    size: int

    def domain(self, tier):
        return self.name[: ANYWHERE - tier]


@dataclass(frozen=True)
class Puzzle:
    hosts: tuple[Host, ...]
    subgroups: tuple[tuple[int, ...], ...]
    """The sizes of each one's pods."""
    inner: int = RACK
    """The highest tier that a subgroup may span, as `outer` is for the gang."""
    outer: int = ANYWHERE
    is_soft: bool = False
    """Whether a gang that may be anywhere would like to be close."""
    others: tuple[int, ...] = ()
    """The pods of no subgroup."""
    claims: bool = False
    """Sizes count claimed devices, and not CPUs."""

    def is_solvable(self):
        return any(map(self._fits, _domains(self.hosts, self.outer)))

    def fewest(self):
        """The fewest spines that it fits in, and then the fewest racks."""
        racks = _domains(self.hosts, RACK)
        choices = (sum(c, ()) for n in range(len(racks)) for c in combinations(racks, n + 1))
        allowed = (each for each in choices if len(_domains(each, self.outer)) == 1)
        return span(next(filter(self._fits, sorted(allowed, key=span))))

    def is_solved_by(self, subgroups, others):
        """They have a host for each pod."""
        hosts = [host for each in (*subgroups, others) for host in each]
        sizes = [size for each in (*self.subgroups, self.others) for size in each]
        if None in hosts:
            return False
        used = Counter(host for host, size in zip(hosts, sizes, strict=True) for _ in range(size))
        return (
            all(amount <= host.size for host, amount in used.items())
            and len(_domains(hosts, self.outer)) == 1
            and all(len(_domains(each, self.inner)) == 1 for each in subgroups)
        )

    def _fits(self, hosts):
        if not self.subgroups:
            return _packs(self.others, tuple(sorted(host.size for host in hosts)))
        for homes in product(hosts, repeat=len(self.others)):
            free = {host: host.size for host in hosts}
            for home, size in zip(homes, self.others, strict=True):
                free[home] -= size
            rooms = (tuple(sorted(map(free.get, each))) for each in _domains(hosts, self.inner))
            if min(free.values()) >= 0 and _deals(self.subgroups, tuple(sorted(rooms))):
                return True
        return False


def span(hosts):
    return len(_domains(hosts, SPINE)), len(_domains(hosts, RACK))


def _domains(hosts, tier):
    names = sorted({host.domain(tier) for host in hosts})
    return [tuple(host for host in hosts if host.domain(tier) == name) for name in names]


@cache
def _deals(subgroups, rooms):
    """Whether each subgroup can be given to one of the domains, which have these free hosts."""
    if not (subgroups and rooms):
        return not subgroups
    for takes in product((True, False), repeat=len(subgroups)):
        here = (size for each, t in zip(subgroups, takes, strict=True) if t for size in each)
        rest = tuple(each for each, t in zip(subgroups, takes, strict=True) if not t)
        if _packs(tuple(sorted(here, reverse=True)), rooms[0]) and _deals(rest, rooms[1:]):
            return True
    return False


@cache
def _packs(pods, free):
    if len(set(pods)) <= 1:
        return not pods or sum(each // pods[0] for each in free) >= len(pods)
    return sum(pods) <= sum(free) and any(
        _packs(pods[1:], tuple(sorted((*free[:at], room - pods[0], *free[at + 1 :]))))
        for at, room in enumerate(free)
        if room >= pods[0]
    )


def _hosts(rng, *, spines=(1, 3), racks=(1, 3), sizes=(1, 6)):
    return tuple(
        Host(f"{spine}{rack}-{number}", rng.randint(*sizes))
        for spine in "abcd"[: rng.randint(*spines)]
        for rack in range(rng.randint(*racks))
        for number in range(rng.randint(1, 3))
    )


def _tight(rng, subgroup, **fields):
    """It has as many subgroups as fit, or one more, or at times fewer."""
    rules = [(RACK, SPINE), (RACK, ANYWHERE), (RACK, ANYWHERE), (SPINE, ANYWHERE)]
    inner, outer = rng.choice(rules)
    puzzle = Puzzle(_hosts(rng), (subgroup(),), inner, outer, rng.random() < 0.6, **fields)
    most = rng.choice([2, 3, 6, 6, 6])
    while len(puzzle.subgroups) < most:
        larger = replace(puzzle, subgroups=(*puzzle.subgroups, subgroup()))
        if not larger.is_solvable():
            return larger if rng.random() < 0.2 else puzzle
        puzzle = larger
    return puzzle


def no_subgroups(rng):
    hosts, size = _hosts(rng, spines=(2, 4), sizes=(1, 8)), rng.randint(1, 2)
    count = rng.randint(1, max(sum(host.size // size for host in hosts) * 3 // 4, 1))
    outer = rng.choice([SPINE, ANYWHERE, ANYWHERE, ANYWHERE])
    return Puzzle(hosts, (), outer=outer, is_soft=True, others=(size,) * count)


def equal(rng, **fields):
    pods = (rng.randint(1, 3),) * rng.randint(2, 4)
    return _tight(rng, lambda: pods, **fields)


def leader_and_workers(rng):
    leader, worker = rng.sample(range(1, 5), 2)
    pods = (leader, *(worker,) * rng.randint(1, 3))
    return _tight(rng, lambda: pods)


def unequal(rng):
    return _tight(rng, lambda: (rng.randint(1, 3),) * rng.randint(1, 4))


FAMILIES = {
    "no subgroups": no_subgroups,
    "equal subgroups": equal,
    "equal, with a launcher": lambda rng: equal(rng, others=(rng.randint(1, 4),)),
    "equal, with claims": lambda rng: equal(rng, claims=True),
    "a leader and workers": leader_and_workers,
    "unequal subgroups": unequal,
}


def puzzle_of(family, seed):
    return FAMILIES[family](random.Random(f"{family} {seed}"))
