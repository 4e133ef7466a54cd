"""The volumes of one class that exist already and wait for a claim."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from maar.api.selectors import matches
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.plugins.volumes.objects import ClaimDemand, Topology, Volume
from maar.scheduler.plugins.volumes.reach import Reach

NO_VOLUME = -1

_CACHED_DEMANDS = 64


class AvailableVolumes:
    """For one generation of the nodes' labels.

    Nodes that reach the same volumes make a site. An entry is a site and a volume that it reaches,
    and the entries are in order of site, then of the volumes' sizes.
    """

    def __init__(self, reach: Reach, volumes: list[Volume], is_free: Callable[[str], bool]) -> None:
        self.volumes = sorted(volumes, key=lambda each: (each.size, each.name))
        self._places = {volume.name: place for place, volume in enumerate(self.volumes)}
        self._free = np.array([is_free(volume.name) for volume in self.volumes], np.bool_)
        self._suitable = lru_cache(_CACHED_DEMANDS)(self._judge)

        by_topology: dict[Topology, list[int]] = {}
        for place, volume in enumerate(self.volumes):
            by_topology.setdefault(volume.topology, []).append(place)
        reached: list[list[int]] = [[] for _ in range(reach.nodes.size)]
        for number, topology in enumerate(by_topology):
            for index in reach.indexes(topology).tolist():
                reached[index].append(number)
        sites: dict[tuple[int, ...], int] = {}
        self._site_of = np.array([sites.setdefault(tuple(each), len(sites)) for each in reached])
        self._site_count = len(sites)
        places = list(by_topology.values())
        entries = sorted(
            (site, place) for numbers, site in sites.items() for n in numbers for place in places[n]
        )
        self._entry_sites, self._entry_volumes = np.array(entries, np.int64).reshape(-1, 2).T

    def mark(self, name: str, *, free: bool) -> None:
        if name in self._places:
            self._free[self._places[name]] = free

    def match(self, demands: Sequence[ClaimDemand]) -> Iterator[Ints]:
        """For each in turn, by node, the place of the smallest volume that no earlier one took."""
        left = self._free[self._entry_volumes]
        for demand in demands:
            entries = np.flatnonzero(left & self._suitable(demand))
            firsts = entries[np.diff(self._entry_sites[entries], prepend=-1) != 0]
            left[firsts] = False
            by_site = np.full(self._site_count, NO_VOLUME)
            by_site[self._entry_sites[firsts]] = self._entry_volumes[firsts]
            yield by_site[self._site_of]

    def _judge(self, demand: ClaimDemand) -> Mask:
        suitable = [
            volume.can_hold(demand)
            and demand.access_modes <= volume.access_modes
            and matches(demand.selector, volume.labels)
            for volume in self.volumes
        ]
        return np.array(suitable, np.bool_)[self._entry_volumes]
