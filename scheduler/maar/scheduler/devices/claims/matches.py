"""Which devices meet a request's criteria, how many of them are free, and why none does."""

from functools import cached_property

import numpy as np

from maar.api.quantity import Amounts, format_amount
from maar.api.selectors import tolerates
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.devices import PLENTY
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.devices.claims.charges import charge_for
from maar.scheduler.devices.claims.objects import Criteria
from maar.scheduler.devices.claims.pools import SHARES, Consumed
from maar.scheduler.devices.claims.table import Selection, Table

_LONGEST_QUOTE = 160
_MOST_VALUES = 3


class Match:
    """Its masks have an entry for each device of the table, and each lies within the one before."""

    def __init__(self, table: Table, criteria: Criteria) -> None:
        self.table = table
        self.criteria = criteria
        self.in_class = table.in_class(criteria.class_name)
        self.consumed: list[Consumed | None] = [s.consumed(criteria.capacity) for s in table.sizes]
        """By the device's size."""

    @cached_property
    def selected(self) -> Selection:
        return self.table.select(self.criteria.selectors, self.in_class.passed)

    @cached_property
    def large(self) -> Mask:
        is_large = np.array([each is not None for each in self.consumed], np.bool_)
        large: Mask = self.selected.passed & is_large[self.table.size_codes]
        return large

    @cached_property
    def usable(self) -> Mask:
        usable = self.large.copy()
        for taint, devices in self.table.taints.items():
            if not tolerates(self.criteria.tolerations, taint):
                usable &= ~devices
        return usable

    @property
    def counts(self) -> Ints:
        """Of usable devices, by node."""
        return self.table.per_node(self.usable)

    @cached_property
    def is_shared(self) -> Mask:
        multiple = np.array([each.allows_multiple for each in self.table.sizes], np.bool_)
        shared: Mask = multiple[self.table.size_codes] & self.usable
        return shared

    @cached_property
    def least(self) -> Amounts:
        """What the cheapest device costs, but for the extended resource."""
        name, amounts = self.criteria.class_name, self._consumed_by(self.in_class.passed)
        # Mostly all of a class cost the same, and then no selector need be evaluated.
        if len(amounts) > 1:
            amounts = self._consumed_by(self.selected.passed)
        # A charge is rounded up, so fractions would fill a node's column before its devices.
        wholes = [tuple((capacity, n) for capacity, n in each if not n % 1000) for each in amounts]
        first, *others = (charge_for(name, each) for each in wholes or [()])
        least = {key: min([n, *(each.get(key, 0) for each in others)]) for key, n in first.items()}
        return {key: amount for key, amount in least.items() if amount}

    def _consumed_by(self, devices: Mask) -> list[Consumed]:
        """The distinct amounts, of those that are large enough."""
        codes = np.bincount(self.table.size_codes[devices]).nonzero()[0].tolist()
        return list(dict.fromkeys(n for code in codes if (n := self.consumed[code]) is not None))

    def times(self, inventory: Inventory) -> Ints:
        """By device, how many more such allocations it has room for, whatever its counter sets."""
        table = self.table
        users = inventory.spare(table.users)
        times: Ints = ((users >= SHARES) & self.usable).astype(np.int64)
        if len(at := self.is_shared.nonzero()[0]):
            amounts = self.amounts[table.size_codes[at]]
            fits = inventory.spare(table.capacities[at]) // np.maximum(amounts, 1)
            most = np.where(amounts > 0, fits, PLENTY).min(axis=1, initial=PLENTY)
            times[at] = np.maximum(np.minimum(users[at], most), 0)
        return times

    @cached_property
    def amounts(self) -> Ints:
        """A row for each size: what an allocation takes of the counters in `Table.capacities`."""
        amounts = np.zeros((len(self.consumed), self.table.capacities.shape[1]), np.int64)
        for row, size, consumed in zip(amounts, self.table.sizes, self.consumed, strict=True):
            if size.allows_multiple and consumed:
                row[: len(consumed)] = [amount for _, amount in consumed]
        return amounts

    @property
    def failure(self) -> tuple[Mask, str] | None:
        """The devices on which a selector fails, and what it says."""
        for whose, selection in (
            (f'the selector of DeviceClass "{self.criteria.class_name}"', self.in_class),
            (f"the selector {_quoted(self.selected.culprit)}", self.selected),
        ):
            if selection.error:
                return (
                    self.in_class.failed | self.selected.failed,
                    f"{whose} fails: {selection.error}",
                )
        return None

    def explain(self, count: int, nodes: Mask) -> str:
        """Why these nodes have fewer than `count` usable devices each."""
        table, name = self.table, self.criteria.class_name
        reached = table.reached_by(nodes)
        if not (members := int((self.in_class.passed & reached).sum())):
            return f'no device is of the class "{name}"'
        start = f"{members} {'device matches' if members == 1 else 'devices match'} the class"
        if not (selected := self.selected.passed & reached).any():
            return f"{start}; {self._unselected(self.in_class.passed & reached, self.selected)}"
        if not (large := self.large & reached).any():
            asked = (f"{format_thousandths(each, n)} {each}" for each, n in self.criteria.capacity)
            return f"{start}; none has {' and '.join(asked)}{self._largest(selected)}"
        tainted = (t.key for t, at in table.taints.items() if (at & large & ~self.usable).any())
        most = int(self.counts.max(where=nodes, initial=0))
        aside = (
            f", and others have the untolerated taint {key}"
            if (key := min(tainted, default=""))
            else ""
        )
        return f"{start}; it needs {count}, and a node has {most} that suit it at most{aside}"

    def _unselected(self, among: Mask, selection: Selection) -> str:
        names = self.table.selectors.reads_and_work(selection.culprit)[0]
        values: dict[str, dict[str, None]] = {}
        for device in self.table.samples(names, among) if names else ():
            facts = device.facts(names)
            found = {name: each.value for name, each in facts.attributes.items()}
            for name, value in (found | dict(facts.capacity)).items():
                values.setdefault(name.rpartition("/")[2], {})[str(value)] = None
        told = [
            f"{name} {' or '.join(each)}"
            for name, each in values.items()
            if len(each) <= _MOST_VALUES
        ]
        has = f", with {' and '.join(told[:_MOST_VALUES])}" if told else ""
        return f"none passes the selector {_quoted(selection.culprit)}{has}"

    def _largest(self, among: Mask) -> str:
        sizes = [
            dict(self.table.sizes[each].whole) for each in np.unique(self.table.size_codes[among])
        ]
        for name, amount in self.criteria.capacity:
            if (most := max(each.get(name, 0) for each in sizes)) < amount:
                return f", and the largest has {format_thousandths(name, most)}"
        return " within its request policy"


def format_thousandths(capacity: str, thousandths: int) -> str:
    return (
        f"{thousandths}m"
        if thousandths % 1000
        else format_amount(f"{capacity}.", thousandths // 1000)
    )


def _quoted(expression: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in expression).split())
    return f"`{line[:_LONGEST_QUOTE]}{'…' if len(line) > _LONGEST_QUOTE else ''}`"
