"""Reads a container's log line by line, across streams that break."""

import re
from collections.abc import Iterator

from maar.frontend.text import log_lines

_STAMP = re.compile(r"([0-9]{4}-[0-9-]{5}T[0-9:.]+(?:Z|[+-][0-9:]{5})) ")
_LONGEST_LINE_BYTES = 1 << 20


class Cursor:
    """Splits a log with the kubelet's timestamps into lines, and passes over those seen before."""

    def __init__(self) -> None:
        self.stamp = ""
        """That of the last line."""
        self._partial = b""
        self._is_repeating = False

    def rewind(self) -> None:
        """The next bytes start at a line no later than the last one."""
        self._partial, self._is_repeating = b"", bool(self.stamp)

    def lines(self, chunk: bytes) -> Iterator[tuple[str, str]]:
        """Each with its timestamp. An empty chunk ends the log."""
        *whole, self._partial = (self._partial + chunk).split(b"\n")
        if self._partial and (not chunk or len(self._partial) > _LONGEST_LINE_BYTES):
            whole, self._partial = [*whole, self._partial], b""
        for raw in whole:
            text = raw.decode(errors="replace")
            match = _STAMP.match(text)
            if self._is_repeating and (not match or match[1] <= self.stamp):
                continue
            self._is_repeating = False
            self.stamp = match[1] if match else self.stamp
            yield from (
                (self.stamp, line) for line in log_lines(text[match.end() if match else 0 :])
            )
