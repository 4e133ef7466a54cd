"""A container's log, as `maar job logs -f` reads it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from maar.frontend.log_cursor import Cursor
from maar.kube.client import Client
from maar.ui.request import Request

_LAST_LINES = 500
_LONGEST_LINE = 4000


async def log_lines(client: Client, request: Request) -> AsyncGenerator[list[str]]:
    """Its last lines, and then new ones until the container ends."""
    cursor = Cursor()
    query = {"container": request["container"], "timestamps": "true", "follow": "true"}
    async with aclosing(client.pod_log(request.key, tailLines=str(_LAST_LINES), **query)) as chunks:
        async for chunk in chunks:
            yield [line[:_LONGEST_LINE] for _, line in cursor.lines(chunk)]
    yield [line[:_LONGEST_LINE] for _, line in cursor.lines(b"")]
