"""All devices that can be allocated, as arrays. A change of slices or classes makes a new table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from maar.api.kinds import Object
from maar.api.views import Taint
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.counters import NO_COUNTER
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.devices.cel.selector import Selector, SelectorError
from maar.scheduler.devices.claims.equalities import Strings, named_strings
from maar.scheduler.devices.claims.objects import DeviceClass, expressions_of
from maar.scheduler.devices.claims.pools import Device, Pool

T = TypeVar("T", bound=Hashable)

_CACHED_SELECTORS = 512
_KNOWN_SELECTORS = 4096
_FEW_GROUPS = 16
_MOST_RESULTS = 65_536
# Nothing else is scheduled meanwhile. A request's selectors get about 0.1 s, and more for each
# device that they tell apart, up to 2 s.
_LEAST_WORK = 10_000_000
_WORK_PER_DEVICE = 20_000
_MOST_WORK = 200_000_000


class Selection(NamedTuple):
    """Each mask has an entry for each device."""

    passed: Mask
    failed: Mask
    """A selector could not be evaluated."""
    error: str = ""
    culprit: str = ""
    """The first selector that turned down any device, or failed."""


class Selectors:
    """The results of CEL expressions, which outlive a table."""

    def __init__(self) -> None:
        self.compiled = lru_cache(_CACHED_SELECTORS)(Selector)
        self.reads_and_work = lru_cache(_KNOWN_SELECTORS)(self._reads_and_work)
        self._results: dict[tuple[str, bytes], bool | str] = {}

    def _reads_and_work(self, expression: str) -> tuple[frozenset[str] | None, int]:
        """A selector's `reads` and `work`. With them, known results need no compiling."""
        selector = self.compiled(expression)
        return selector.reads, selector.work

    def result(self, expression: str, fingerprint: bytes, device: Device) -> bool | str:
        """A string is an error."""
        if (result := self._results.get((expression, fingerprint))) is None:
            if len(self._results) >= _MOST_RESULTS:
                self._results.clear()
            selector = self.compiled(expression)
            try:
                result = selector.matches(device.facts(selector.reads))
            except SelectorError as error:
                result = str(error)
            self._results[expression, fingerprint] = result
        return result


class Table:
    """Devices are numbered in the order in which they are tried."""

    def __init__(
        self,
        nodes: Nodes,
        pools: Sequence[Pool],
        classes: Mapping[str, DeviceClass],
        taint_rules: Iterable[Object],
        selectors: Selectors,
    ) -> None:
        self.nodes = nodes
        self.classes = dict(classes)
        self.selectors = selectors
        self._faulty = sorted((each for each in pools if each.fault), key=lambda p: p.id)
        self._pools = sorted((each for each in pools if not each.fault), key=lambda p: p.rank)
        self.devices = [device for pool in self._pools for device in pool.devices]
        self.size_codes, self.sizes = _coded(each.size for each in self.devices)
        self.users: Ints = np.array([each.users.index for each in self.devices], np.int64)
        self._taint_rules = list(taint_rules)
        self._place_codes, self._places = _places(self.devices)
        self._groups = lru_cache(_CACHED_SELECTORS)(self._group)
        self._strings = lru_cache(_CACHED_SELECTORS)(self._strings_of)
        self._in_known_class = cache(self._in_class)
        self.locate()

    def locate(self) -> None:
        """Works out which nodes reach which devices. What selectors say of devices stands."""
        named = (self.nodes.by_name.get(each.get("nodeName", "")) for each in self._places)
        homes = np.array([node.index if node and node.view else -1 for node in named], np.int64)
        self.homes: Ints = homes[self._place_codes]
        self._remote = [
            (self._reach(place), np.flatnonzero(self._place_codes == code))
            for code, place in enumerate(self._places)
            if not place.get("nodeName")
        ]
        for name in ("faults", "near_faulty", "_by_home"):
            self.__dict__.pop(name, None)

    def in_class(self, name: str) -> Selection:
        return self._in_known_class(name if name in self.classes else "")

    def offers(self, device: str, class_name: str, node: int) -> bool:
        """Whether the node reaches the device of this id, as one of the class."""
        number = self._numbers.get(device)
        if number is None or not self.in_class(class_name).passed[number]:
            return False
        return bool(self.homes[number] == node or number in self.on(node))

    def per_node(self, amounts: Mask | Ints | Floats) -> Ints:
        """For each node, the sum over the devices that it reaches."""
        sums = np.bincount(self.homes + 1, amounts, self.nodes.size + 1)[1:]
        for reach, devices in self._remote:
            sums = sums + reach * amounts[devices].sum(dtype=np.float64)
        return sums.astype(np.int64)

    def total(self, amounts: Ints | Floats) -> int:
        """Over the devices that any node reaches."""
        total = amounts.sum(where=self.homes >= 0, dtype=np.float64)
        return int(total + sum(amounts[at].sum() for reach, at in self._remote if reach.any()))

    def on(self, node: int) -> Ints:
        """The devices that the node reaches, in order."""
        order, starts = self._by_home
        own = order[starts[node] : starts[node + 1]]
        remote = [devices for reach, devices in self._remote if reach[node]]
        return np.sort(np.concatenate([own, *remote])) if remote else own

    def reached_by(self, nodes: Mask) -> Mask:
        """The devices that any of these nodes reaches."""
        reached: Mask = nodes[self.homes] & (self.homes >= 0)
        for reach, devices in self._remote:
            reached[devices] = (reach & nodes).any()
        return reached

    def samples(self, names: frozenset[str] | None, among: Mask) -> list[Device]:
        """One for each set of values that those devices have under these names, if they are few."""
        codes, _, samples = self._groups(names)
        distinct = np.bincount(codes[among]).nonzero()[0]
        return [samples[each] for each in distinct] if len(distinct) <= _FEW_GROUPS else []

    @cached_property
    def faults(self) -> dict[str, tuple[Mask, str]]:
        """By what is wrong with some pools, the nodes that they reach and the first one's name."""
        faults: dict[str, tuple[Mask, str]] = {}
        for pool in self._faulty:
            reach, first = faults.get(pool.fault, (np.zeros(self.nodes.size, np.bool_), pool.id))
            for place in {id(each): each for each in pool.places}.values():
                reach |= self._reach(place)
            faults[pool.fault] = reach, first
        return faults

    @cached_property
    def near_faulty(self) -> Mask:
        reaches = (reach for reach, _ in self.faults.values())
        return np.asarray(np.logical_or.reduce([np.zeros(self.nodes.size, np.bool_), *reaches]))

    def select(self, expressions: Iterable[str], among: Mask) -> Selection:
        """A selector is evaluated only on the devices that have passed the ones before."""
        passed, failed, error, culprit = among, np.zeros_like(among), "", ""
        work, most = 0, 0
        for expression in expressions if among.any() else ():
            reads, cost = self.selectors.reads_and_work(expression)
            codes, prints, samples = self._groups(reads)
            if len(prints) > _FEW_GROUPS and reads and (named := named_strings(expression)):
                codes = _merged(codes, [self._strings(each).codes(named) for each in reads])
            passes, fails = np.zeros((2, len(prints)), np.bool_)
            distinct = np.bincount(codes[passed]).nonzero()[0].tolist()
            work += cost * len(distinct)
            most = max(most, min(_LEAST_WORK + _WORK_PER_DEVICE * len(distinct), _MOST_WORK))
            for code in distinct:
                result: bool | str = f"it is too costly for {len(distinct)} different devices"
                if work <= most:
                    result = self.selectors.result(expression, prints[code], samples[code])
                passes[code], fails[code] = result is True, isinstance(result, str)
                if isinstance(result, str) and not error:
                    error, culprit = result, expression
            culprit = culprit or (expression if (passed & ~passes[codes]).any() else "")
            passed, failed = passed & passes[codes], failed | (passed & fails[codes])
        return Selection(passed, failed, error, culprit)

    @cached_property
    def taints(self) -> dict[Taint, Mask]:
        """Those that keep requests away, each with the devices that have it."""
        tainted: dict[Taint, Mask] = {}
        for number, device in enumerate(self.devices):
            for taint in device.taints:
                tainted.setdefault(taint, np.zeros(len(self.devices), np.bool_))[number] = True
        for rule in self._taint_rules:
            if (selector := rule["spec"].get("deviceSelector")) is not None:
                taint = msgspec.convert(rule["spec"]["taint"], Taint)
                tainted[taint] = tainted.get(taint, False) | self._ruled_by(selector)
        return {t: mask for t, mask in tainted.items() if t.effect in ("NoSchedule", "NoExecute")}

    @cached_property
    def capacities(self) -> Ints:
        """A row for each device, with the counters of its capacities in its size's order."""
        width = max(
            (len(each.capacities) for each in self.sizes if each.allows_multiple), default=0
        )
        counters = np.full((len(self.devices), width), NO_COUNTER)
        for row, device in enumerate(self.devices if width else ()):
            counters[row, : len(device.capacities)] = [c.index for c in device.capacities.values()]
        return counters

    @cached_property
    def are_partitions(self) -> Mask:
        return np.array([bool(each.consumes) for each in self.devices], np.bool_)

    def _in_class(self, name: str) -> Selection:
        known = self.classes.get(name)
        everything = np.full(len(self.devices), known is not None)
        return self.select(known.selectors if known else (), everything)

    def _ruled_by(self, selector: Object) -> Mask:
        wanted = [selector.get(each) for each in ("driver", "pool", "device")]
        named = [
            all(w in (None, part) for w, part in zip(wanted, split_id(each.id), strict=True))
            for each in self.devices
        ]
        among = np.array(named, np.bool_)
        if class_name := selector.get("deviceClassName"):
            among &= self.in_class(class_name).passed
        return self.select(expressions_of(selector.get("selectors")), among).passed

    def _reach(self, place: Object) -> Mask:
        if selector := place.get("nodeSelector"):
            return self.nodes.matching_any(selector.get("nodeSelectorTerms") or ())
        reach = self.nodes.present & bool(place.get("allNodes"))
        if node := self.nodes.by_name.get(place.get("nodeName", "")):
            reach[node.index] = node.view is not None
        return reach

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {each.id: number for number, each in enumerate(self.devices)}

    @cached_property
    def _by_home(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.homes, kind="stable")
        return order, np.searchsorted(self.homes[order], np.arange(self.nodes.size + 1))

    def _strings_of(self, name: str) -> Strings:
        codes, _, samples = self._groups(names := frozenset([name]))
        return Strings(codes, [each.facts(names) for each in samples])

    def _group(self, names: frozenset[str] | None) -> tuple[Ints, list[bytes], list[Device]]:
        """The devices that a selector cannot tell apart get one code, fingerprint and sample."""
        codes, prints = _coded(each for pool in self._pools for each in pool.fingerprints(names))
        firsts = np.unique(codes, return_index=True)[1]
        return codes, prints, [self.devices[each] for each in firsts.tolist()]


def split_id(device: str) -> tuple[str, str, str]:
    """The driver, the pool and the name."""
    driver, _, rest = device.partition("/")
    pool, _, name = rest.rpartition("/")
    return driver, pool, name


def _merged(codes: Ints, columns: list[Ints]) -> Ints:
    """Devices that are equal in every column get the code of the first of them."""
    firsts = np.zeros_like(codes)
    for column in columns:
        pairs = firsts * (column.max() + 1) + column
        _, at, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        firsts = at[inverse]
    return codes[firsts]


def _places(devices: Sequence[Device]) -> tuple[Ints, list[Object]]:
    """Each device's index into the distinct places."""
    codes, _ = _coded(
        each.place.get("nodeName") or msgspec.json.encode(each.place.get("nodeSelector"))
        for each in devices
    )
    return codes, [devices[each].place for each in np.unique(codes, return_index=True)[1].tolist()]


def _coded(items: Iterable[T]) -> tuple[Ints, list[T]]:
    known: dict[T, int] = {}
    return np.array([known.setdefault(each, len(known)) for each in items], np.int64), list(known)
