"""Findings, in bounded memory."""

from collections import Counter

from maar.api.kinds import Object

MOST_LISTED = 500


class Tally:
    """It keeps the rows with the most of `rank`. Its totals cover all rows."""

    def __init__(self, rank: str) -> None:
        self._rank = rank
        self._rows: list[Object] = []
        self._totals: Counter[str] = Counter()

    def add(self, row: Object) -> None:
        self._totals.update({"count": 1, self._rank: row[self._rank]})
        self._rows.append(row)
        if len(self._rows) > 2 * MOST_LISTED:
            self._rows = self._first(self._rows)

    def report(self, still_open: list[Object] | None = None) -> Object:
        more, rank = still_open or [], self._rank
        return {
            "count": self._totals["count"] + len(more),
            rank: round(self._totals[rank] + sum(row[rank] for row in more), 1),
            "items": self._first(self._rows + more),
        }

    def _first(self, rows: list[Object]) -> list[Object]:
        return sorted(rows, key=lambda row: -row[self._rank])[:MOST_LISTED]
