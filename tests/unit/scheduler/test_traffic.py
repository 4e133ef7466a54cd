"""When Events and statuses may follow the binds."""

import asyncio

import pytest

from maar.scheduler.runtime.binding.traffic import Traffic
from tests.support.virtual_time import run_virtually


@pytest.mark.parametrize(
    ("binds", "per_second", "lull_at"),
    [
        pytest.param(0, 1, 0, id="at once on an idle cluster"),
        pytest.param(8, 1000, 0.03, id="after the last bind of a gang"),
        pytest.param(100, 10, 0.02, id="between the binds of a trickle"),
        pytest.param(1000, 200, 5.25, id="soon after a burst"),
        pytest.param(20_000, 200, 30.3, id="now and then in an endless burst"),
        pytest.param(5000, 49, 30.4, id="and in a trickle that is just too fast for one"),
    ],
)
def test_the_lull_comes(binds, per_second, lull_at):
    async def bind(traffic):
        for _ in range(binds):
            traffic.note(1)
            await asyncio.sleep(1 / per_second)

    async def wait():
        traffic = Traffic()
        binding = asyncio.create_task(bind(traffic))
        await asyncio.sleep(0)
        await traffic.lull()
        binding.cancel()
        return asyncio.get_running_loop().time()

    assert run_virtually(wait()) == pytest.approx(lull_at, rel=0.02, abs=0.005)
