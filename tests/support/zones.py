"""Settings and scenes for the tests of revocable zones."""

from maar.api import keys
from tests.support.objects import node
from tests.support.world import START, policy

HOUR = 3600
MIDNIGHT = START - START % (24 * HOUR)
"""START is at 01:46:40 UTC."""
ACTIONS = "enqueue, allocate, backfill, shuffle"
REVOCABLE = {"annotations": {keys.PREEMPTABLE: "true"}}


def zoned(window="01:00-02:00", actions=ACTIONS, *, arguments=None, switches=None, **options):
    given = {"tdm.revocable-zone.night": window} | (arguments or {})
    return policy(actions, add=["tdm"], tdm={"arguments": given} | (switches or {}), **options)


def lent(name, zone="night", **options):
    return node(name, labels={keys.REVOCABLE_ZONE: zone}, **options)


def advance_to(world, hours, *, seconds=0):
    world.advance(MIDNIGHT + hours * HOUR + seconds - world.now)
