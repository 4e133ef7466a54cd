"""Makes many similar writes, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def try_each(
    items: Sequence[T], write: Callable[[T], Awaitable[None]], *, lanes: int
) -> None:
    """A write that fails holds up no other. At the end, the earliest item's failure is raised."""
    waiting = enumerate(items)
    failures: dict[int, Exception] = {}

    async def lane() -> None:
        for position, item in waiting:
            try:
                await write(item)
            except Exception as error:
                failures[position] = error

    async with asyncio.TaskGroup() as tasks:
        for _ in range(min(lanes, len(items))):
            tasks.create_task(lane())
    if failures:
        raise failures[min(failures)]
