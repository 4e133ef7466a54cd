"""Of as many spines, those in which a gang takes the fewest racks: and so for any two tiers."""

import numpy as np

from maar.scheduler.cache.arrays import Floats, Ints

# Bound the table, and the passes over it, to a few milliseconds.
_MOST_CELLS = 4_000_000
_MOST_PASSES = 1024


def with_fewest_children(
    chosen: Ints, domains: Ints, parents: Ints, sizes: Floats, need: float
) -> Ints:
    """As many of the `domains` as were `chosen`: those, unless others need fewer children.

    The roomiest spines may have many small racks. `parents` and `sizes` are by child.
    """

    def children_taken(of: Ints) -> int:
        sums = np.cumsum(-np.sort(-sizes[np.isin(parents, of)]))
        return int(np.searchsorted(sums, need)) + 1

    count = len(chosen)
    if count == 1 or (most := children_taken(chosen) - 1) < max(children_taken(domains), count):
        return chosen
    sums = _sums_of_roomiest(domains, parents, sizes, most)
    # For any number of children, no domain is needed that `count` others beat.
    rows = np.unique(np.argsort(-sums, axis=0, kind="stable")[:count])
    passes = len(rows) * sums.shape[1]
    if passes > _MOST_PASSES or passes * count * most > _MOST_CELLS:
        return chosen
    # After each domain: the most room in up to so many domains, and up to so many children.
    tables = [np.zeros((count + 1, most + 1))]
    for row in rows:
        old, new = tables[-1], tables[-1].copy()
        for taken, room in enumerate(sums[row], 1):
            np.maximum(new[1:, taken:], old[:-1, :-taken] + room, out=new[1:, taken:])
        tables.append(new)
    if (children := int(np.searchsorted(tables[-1][count], need))) > most:
        return chosen
    better = []
    for row, old, new in reversed(list(zip(rows, tables, tables[1:], strict=False))):
        if new[count, children] > old[count, children]:
            rooms = sums[row, :children]
            totals = old[count - 1, :children][::-1][: len(rooms)] + rooms
            count, children = count - 1, children - int(totals.argmax()) - 1
            better.append(row)
    return domains[better]


def _sums_of_roomiest(domains: Ints, parents: Ints, sizes: Floats, most: int) -> Floats:
    """A row for each domain: the room in its roomiest child, in two, and so on up to `most`."""
    rows = np.full(max(parents.max(), domains.max()) + 1, -1)
    rows[domains] = np.arange(len(domains))
    own = np.flatnonzero((rows[parents] >= 0) & (sizes > 0))
    own = own[np.lexsort((-sizes[own], parents[own]))]
    columns = np.arange(len(own)) - np.searchsorted(parents[own], parents[own])
    own, columns = own[columns < most], columns[columns < most]
    table = np.zeros((len(domains), columns.max() + 1))
    table[rows[parents[own]], columns] = sizes[own]
    return np.cumsum(table, axis=1)
