"""Reads the flight recorder through the log socket."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from maar.api.times import format_time
from maar.scheduler.recorder import Decision
from maar.scheduler.settings.sockets import connect_to

ROUTE = "/decisions"
ROLE_HEADER = "Maar-Role"

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Dump:
    from_leader: bool
    lines: list[bytes]


def fetch_dump(socket: Path, *, job: str) -> Dump:
    """Raises OSError unless a Maar scheduler answers there."""
    with closing(HTTPConnection("localhost")) as connection:
        connection.sock = connect_to(socket, timeout=_TIMEOUT_SECONDS)
        try:
            connection.request("GET", f"{ROUTE}?{urlencode({'job': job})}")
            response = connection.getresponse()
            lines = response.read().splitlines()
        except HTTPException as error:
            raise OSError(f"the reply broke off ({type(error).__name__})") from error
    if (role := response.getheader(ROLE_HEADER)) is None:
        raise OSError(f"HTTP {response.status}, and not from Maar's flight recorder")
    return Dump(from_leader=role == "leader", lines=lines)


def as_text(line: bytes) -> str:
    record = msgspec.json.decode(line, type=Decision)
    fields = {"gang": record.gang, **({"job": record.job} if record.job else {}), **record.details}
    # Quoted as in the log, so that users' text cannot pass for a line or steer the terminal.
    pairs = " ".join(f"{name}={json.dumps(value)}" for name, value in fields.items())
    return f"{format_time(record.time.timestamp(), micros=True)} {record.decision:<9} {pairs}"
