"""Which domains of a tier suit a demand best."""

from collections.abc import Iterator, Sequence

import numpy as np

from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.placement.bounds import Demand, could_hold, measure
from maar.scheduler.placement.placer import Placer, Search

# Domains that had room by the numbers may not fit after all. So many are tried, then so many
# of the roomiest.
_TRIES = 8


def tightest_first(
    placer: Placer,
    tier: Tier,
    demand: Demand,
    search: Search,
    ties: Sequence[Floats] = (),
    excluded: Mask | None = None,
) -> Iterator[Mask]:
    """The domains that are worth a try. Those that hold all the pods go before the rest.

    The first of the `ties` counts less than tightness, and the others ever more. Lower is better.
    """
    tier, inventory = tier.within(search.within), placer.nodes.inventory.after(search.releasing)
    room = forecast = measure(placer, demand, inventory, tier)
    fits = room.fits if excluded is None else room.fits & ~excluded
    if not fits.any():
        return
    constrained = any(placer.constraints(pod_set[0]) for pod_set in demand.pod_sets)
    if constrained:
        forecast = measure(placer, demand, inventory, tier, as_is=True)
    keys = [*ties[:1], np.abs(forecast.copies - 1), *ties[1:], forecast.copies < 1, -forecast.pods]
    if search.releasing is not None:
        # A reservation goes where the least must still end, and so it stays there.
        now = measure(placer, demand, placer.nodes.inventory, tier)
        keys += [-np.minimum(now.copies, 1), -now.pods]
    order = np.lexsort([*keys, ~forecast.fits])
    order = order[fits[order]]
    yield from map(tier.mask, order[:_TRIES])
    # The numbers promise too much for this gang, so the roomiest are its best chance.
    rest, size = order[_TRIES:], forecast.nodes if constrained else forecast.copies
    roomiest = rest[np.lexsort([-size[rest], ~forecast.fits[rest]])]
    yield from map(tier.mask, roomiest[:_TRIES])


def any_possible(placer: Placer, tier: Tier, demand: Demand, empty: Inventory) -> bool:
    """Whether a domain of the `empty` nodes could hold the demand."""
    if len(tier.paths) == 1:
        return could_hold(placer, demand, empty, tier.codes >= 0)
    return bool(measure(placer, demand, empty, tier).fits.any())


def nearest_first(placer: Placer, tier: Tier, demand: Demand) -> tuple[Ints, Mask]:
    """The domains that have nodes, and whether each is possible: those first, then by what fits."""
    inventory = placer.nodes.inventory
    now = measure(placer, demand, inventory, tier, as_is=True)
    empty = measure(placer, demand, inventory.when_empty(), tier, as_is=True)
    possible = measure(placer, demand, inventory.when_empty(), tier).fits
    order = np.lexsort([-empty.pods, -np.minimum(now.copies, 1), -now.pods, ~empty.fits, ~possible])
    order = order[np.isin(order, tier.codes)]
    return order, possible[order]
