"""The domain tree: the nodes, divided ever more finely, as into zones and then racks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from maar.scheduler.cache.arrays import Ints, LabelValues, Mask


@dataclass(frozen=True, slots=True, eq=False)
class Tier:
    """One partition of the nodes."""

    codes: Ints
    """Each node's index into `paths`, or -1 when it is in no domain."""
    paths: list[tuple[str, ...]]
    """Sorted. A domain is its whole path, so two zones can each have a rack of one name."""
    name: str = ""
    """What one of its domains is called, such as "rack". Empty if one domain has every node."""
    label: str = ""
    """The node label that tells its domains apart, if there is one."""

    @classmethod
    def of(cls, values: LabelValues, name: str, label: str = "") -> Tier:
        order = sorted(range(len(values.values)), key=values.values.__getitem__)
        codes = np.append(np.argsort(order), -1).astype(np.int64)[values.codes]
        return cls(codes, [(values.values[each],) for each in order], name, label)

    def divided(self, other: Tier) -> Tier:
        """Into the parts that lie in one domain of the other. They go by its name."""
        inside, codes = (self.codes >= 0) & (other.codes >= 0), np.full(len(self.codes), -1)
        pairs = self.codes[inside] * len(other.paths) + other.codes[inside]
        distinct, codes[inside] = np.unique(pairs, return_inverse=True)
        parts = (divmod(pair, len(other.paths)) for pair in distinct.tolist())
        paths = [(*self.paths[up], *other.paths[own]) for up, own in parts]
        return replace(other, codes=codes, paths=paths)

    def within(self, nodes: Mask | None) -> Tier:
        return self if nodes is None else replace(self, codes=np.where(nodes, self.codes, -1))

    def mask(self, code: int) -> Mask:
        mask: Mask = self.codes == code
        return mask

    def domains_of(self, nodes: Sequence[int] | Ints) -> Ints:
        """Those that these nodes are in, the one with the most of them first."""
        codes = self.codes[np.asarray(nodes, np.int64)]
        domains, counts = np.unique(codes[codes >= 0], return_counts=True)
        return domains[np.argsort(-counts, kind="stable")]
