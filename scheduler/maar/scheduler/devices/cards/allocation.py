"""A pod's cards, as the cache counts them and as the device plugin is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from maar.api import cards as api
from maar.api.quantity import Amounts, add_to
from maar.api.views import PodView
from maar.scheduler.cache.admission import record_of
from maar.scheduler.cache.counters import Allocation, Hold
from maar.scheduler.devices.cards.asks import Asks
from maar.scheduler.devices.cards.cards import Card, Plugin

Shares = tuple[tuple[api.CardShare, ...], ...]
"""By container."""


@dataclass(frozen=True, kw_only=True)
class CardAllocation(Allocation):
    plugin: Plugin
    node: str
    shares: Shares
    spread: tuple[str, ...] = ()
    is_unknown: bool = False
    """The pod is bound, and does not tell which cards it has."""

    @property
    def record(self) -> dict[str, str]:
        if self.plugin is Plugin.VGPU:
            return {api.IDS: api.format_shares(self.shares)}
        return {api.GPU_INDEX: ",".join(each.uuid for each in self.shares[0])}

    def bind_annotations(self, now: float) -> dict[str, str]:
        if self.plugin is Plugin.GPU_SHARE:
            return self.record | {api.PREDICATE_TIME: str(int(now * 1e9))}
        return self.record | {
            api.TO_ALLOCATE: self.record[api.IDS],
            api.NODE: self.node,
            api.TIME: str(int(now)),
            api.BIND_TIME: str(int(now)),
            api.BIND_PHASE: api.ALLOCATING,
        }


def allocation_of(
    pod: str, node: str, asks: Asks, shares: Shares, cards: Sequence[Card]
) -> CardAllocation:
    """A share of a card that the node does not register holds nothing, and is charged."""
    by_uuid, amounts, charge = {each.spec.uuid: each for each in cards}, [], Amounts()
    for uuid, memory, cores in (each for container in shares for each in container):
        amounts += by_uuid[uuid].takes(memory, cores) if uuid in by_uuid else []
        add_to(charge, asks.charge(memory, cores))
    return CardAllocation(
        holder=pod,
        holds=(Hold(pod, tuple(amounts)),),
        charge=charge,
        plugin=asks.plugin,
        node=node,
        shares=shares,
        spread=asks.spread,
    )


def stored_shares(view: PodView, asks: Asks, cards: Sequence[Card]) -> Shares | None:
    """Of a bound pod. Its tenant can edit the annotations, but not the record of its admission."""
    record = record_of(view)
    told: Mapping[str, str] = (
        record.devices if record and record.devices else view.metadata.annotations
    )
    if asks.plugin is Plugin.VGPU:
        try:
            shares = tuple(map(tuple, api.parse_shares(told.get(api.IDS, ""))))
        except ValueError:
            return None
    else:
        ask, sizes = asks.by_container[0], {c.spec.uuid: c.spec.memory_mib for c in cards}
        ids = told.get(api.GPU_INDEX, "").replace(",", " ").split()
        if not all(each.isdecimal() for each in ids):
            return None
        shares = (tuple(api.CardShare(n, ask.memory_of(sizes.get(n, 0)), ask.cores) for n in ids),)
    return shares if any(shares) else None
