"""The scheduler's promises hold for devices, whatever happens. `MAAR_HISTORIES` plays more."""

import os

import pytest

from tests.support.device_histories import DeviceHistory
from tests.support.histories import restart
from tests.support.world import World

HISTORIES = int(os.environ.get("MAAR_HISTORIES", 4))


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_the_promises_hold(seed):
    DeviceHistory(seed).play()


@pytest.mark.parametrize("seed", range(HISTORIES // 4))
def test_a_restart_changes_no_decision_and_causes_no_write(seed):
    steady, restarted = DeviceHistory(seed, restarts=False), DeviceHistory(seed, restarts=False)
    steady.play(at_rest=World.write_status)
    restarted.play(at_rest=restart)
    assert restarted.world.log == steady.world.log
