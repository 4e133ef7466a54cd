"""Whatever happens on a network with tiers, the promises about rules and subgroups hold."""

import os

import pytest

from tests.support.network_histories import NetworkHistory
from tests.support.world import World
from tests.unit.scheduler.test_restart import restart

HISTORIES = int(os.environ.get("MAAR_HISTORIES", 6))


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_history_keeps_the_promises_and_a_restart_at_any_step_changes_nothing(seed):
    steady, restarted = NetworkHistory(seed), NetworkHistory(seed)
    steady.play(at_rest=World.write_status)
    restarted.play(at_rest=restart)
    assert restarted.world.log == steady.world.log
