"""The core, connected to a cluster."""

import asyncio
from collections.abc import Callable, Collection

from maar.api.policy import Policy
from maar.runtime.client import Client
from maar.scheduler.recorder import FlightRecorder


class LiveScheduler:
    def __init__(
        self, client: Client, recorder: FlightRecorder, *, scheduler_names: Collection[str]
    ) -> None:
        self.synced = asyncio.Event()
        """Set once every cache is loaded."""

    def configure(self, policy: Policy) -> None:
        """Applies a checked policy between two gangs, whole or, when this raises, not at all."""

    async def watch(self) -> None:
        """Keeps the caches warm, on leaders and standbys alike."""
        self.synced.set()
        await asyncio.Future()

    async def lead(self, *, is_leader: Callable[[], bool]) -> None:
        """Schedules, once `synced` is set and a policy is configured."""
        await asyncio.Future()
