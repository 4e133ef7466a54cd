"""Keeps a process's logging in line with the SchedulerConfig."""

import asyncio
from typing import Literal

from maar.runtime.client import Client
from maar.runtime.logs import LogFormat


async def follow_log_settings(
    client: Client,
    component: Literal["operator", "webhook"],
    *,
    verbosity_flag: int | None,
    format_flag: LogFormat | None,
) -> None:
    """Runs until cancelled. A flag is None when it was not given."""
    await asyncio.Future()
