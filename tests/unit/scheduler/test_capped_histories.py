"""Whatever happens, no cap of a node group or of a NamespaceQueue is exceeded."""

import os

import pytest

from tests.support.capped_histories import CappedDeviceHistory, CappedNetworkHistory
from tests.support.world import World
from tests.unit.scheduler.test_restart import restart

HISTORIES = int(os.environ.get("MAAR_HISTORIES", 2))


@pytest.mark.parametrize("seed", range(13, 13 + HISTORIES))
def test_caps_hold_with_topologies_and_evictions_and_a_restart_changes_nothing(seed):
    steady, restarted = CappedNetworkHistory(seed), CappedNetworkHistory(seed)
    steady.play(at_rest=World.write_status)
    restarted.play(at_rest=restart)
    # The interval between rounds of rescheduling starts anew with each leader.
    assert steady.reschedules or restarted.world.log == steady.world.log


@pytest.mark.parametrize("seed", range(7, 7 + HISTORIES))
def test_caps_hold_with_claims_and_cards(seed):
    CappedDeviceHistory(seed).play()
