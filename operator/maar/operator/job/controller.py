"""Follows Jobs, and makes the writes that their plans call for."""

import asyncio

from maar.operator.caches import Caches
from maar.runtime.client import Client
from maar.runtime.events import EventRecorder


class JobController:
    def __init__(self, client: Client, caches: Caches, events: EventRecorder) -> None:
        pass

    async def run(self) -> None:
        await asyncio.Future()
