"""The two plugins that share the cluster among queues, for tests that hold under both."""

import pytest

from tests.support.world import policy

CAPACITY = policy(swap={"proportion": "capacity"}, capacity={"enableHierarchy": True})
either_plugin = pytest.mark.parametrize("shares", [policy(), CAPACITY], ids=["weights", "tree"])
