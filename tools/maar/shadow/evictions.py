"""Observed: a scheduler's evictions, and whether anything started in the room that they freed."""

from collections import defaultdict
from dataclasses import dataclass, field

from maar.api.kinds import Object
from maar.api.times import format_time, parse_time
from maar.api.views import PodView
from maar.pods.evictions import EvictionReason, eviction_of
from maar.shadow.gangs import Gang, Member
from maar.shadow.tally import Tally

_MOST_NAMES = 10
# A gang that is evicted over and over must get its verdict too.
_LONGEST_SECONDS = 3600


def is_preempted(pod: PodView) -> bool:
    """Evicted to make room, unlike in a drain or in Volcano's shuffle."""
    if mark := eviction_of(pod):
        return mark.reason is EvictionReason.PREEMPTED
    ready, target = pod.status.condition("Ready"), pod.status.condition("DisruptionTarget")
    if ready and ready.reason == "Evict":
        return not ready.message.endswith("shuffle")
    return bool(target and (target.status, target.reason) == ("True", "PreemptionByScheduler"))


@dataclass(slots=True, eq=False)
class _Eviction:
    """A gang's victims count as one, as room for one pod may cost the whole gang."""

    at: float
    name: str
    until: float
    victims: list[Member] = field(default_factory=list)
    lost_seconds: float = 0
    takers: set[Gang | None] = field(default_factory=set)
    """The gangs of pods that were waiting, and then got a victim's node."""
    has_gap: bool = False


class Evictions:
    def __init__(self, window_seconds: float) -> None:
        """Something must start within that long after the last victim has left."""
        self._window_seconds = window_seconds
        self._open: dict[Gang | Member, _Eviction] = {}
        self._by_node: defaultdict[str, dict[_Eviction, float]] = defaultdict(dict)
        """Each with when its last victim there was evicted."""
        self._tally = Tally("lostPodSeconds")
        self._useful = self._unknown = 0

    def on_ended(self, victim: Member) -> None:
        if victim.bound is None or victim.ended is None or not is_preempted(victim.view):
            return
        at, gang = victim.ended, victim.gang
        name = gang.name if gang else victim.view.metadata.key
        eviction = self._open.setdefault(gang or victim, _Eviction(at, name, at))
        eviction.until = at + self._window_seconds
        eviction.victims.append(victim)
        since = victim.view.status.start_time
        eviction.lost_seconds += max(at - (parse_time(since) if since else victim.bound), 0)
        self._by_node[victim.view.spec.node_name][eviction] = at

    def on_bound(self, pod: Member) -> None:
        for eviction, at in self._by_node.get(pod.view.spec.node_name, {}).items():
            # A victim's own replacement came later.
            if pod.arrived < at:
                eviction.takers.add(pod.gang)

    def on_gap(self) -> None:
        for each in self._open.values():
            each.has_gap = True

    def look(self, now: float) -> None:
        for key, each in list(self._open.items()):
            if any(not (pod.is_gone or pod.view.finished) for pod in each.victims):
                each.until = now + self._window_seconds
            if any(gang is None or gang.ran_after(each.at) for gang in each.takers):
                self._useful += 1
            elif now < each.until and now < each.at + _LONGEST_SECONDS:
                continue
            elif each.has_gap:
                self._unknown += 1
            else:
                self._tally.add(_row(each))
            del self._open[key]
            for node in _nodes(each):
                del self._by_node[node][each]
                if not self._by_node[node]:
                    del self._by_node[node]

    def report(self) -> Object:
        others = {"useful": self._useful, "undecided": self._unknown + len(self._open)}
        return others | self._tally.report()


def _nodes(eviction: _Eviction) -> list[str]:
    return sorted({each.view.spec.node_name for each in eviction.victims})


def _row(eviction: _Eviction) -> Object:
    return {
        "name": eviction.name,
        "at": format_time(eviction.at),
        "pods": len(eviction.victims),
        "nodes": _nodes(eviction)[:_MOST_NAMES],
        "lostPodSeconds": round(eviction.lost_seconds, 1),
    }
