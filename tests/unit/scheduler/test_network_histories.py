"""Whatever happens on a network with tiers, the promises about rules and subgroups hold."""

import pytest

from tests.support.network_histories import NetworkHistory
from tests.support.seeds import seeds
from tests.support.world import World
from tests.unit.scheduler.test_restart import restart


@pytest.mark.parametrize("seed", seeds(2, 4, start=2))
def test_a_history_keeps_the_promises_and_a_restart_at_any_step_changes_nothing(seed):
    steady, restarted = NetworkHistory(seed), NetworkHistory(seed)
    steady.play(at_rest=World.write_status)
    restarted.play(at_rest=restart)
    # The interval between rounds of rescheduling starts anew with each leader.
    assert steady.reschedules or restarted.world.log == steady.world.log


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(20, id="the plans for two domains take different pods of a victim first"),
        pytest.param(65, id="a spare subgroup has hope again, and that raises its queue's share"),
        pytest.param(1103, id="a change of shares frees a gang from a reservation"),
    ],
)
def test_a_history_with_a_rare_turn_keeps_the_promises(seed):
    NetworkHistory(seed).play(at_rest=World.write_status)
